"""`sst-eval pose`."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from sst.cli.common import Json, show_result
from sst.pose_settings import SHIPPED, THRESHOLD, check_threshold


@dataclass(frozen=True, kw_only=True)
class Command:
    """Score a keypoint model's detections, positions and visibility, in pixels of the stored images."""

    data: Path
    """Any set that `sst-train pose` reads. Of the model's own training set, only the held-out part is scored."""
    model: str = SHIPPED
    """A run of `sst-train pose`, or the weights that come with SST."""
    threshold: float = THRESHOLD
    """The least score of a detection."""
    zero_is_outside: tyro.conf.FlagCreatePairsOff[bool] = False
    """Read a YOLO or COCO visibility of 0 as outside the image, rather than as unlabelled."""
    json: Json = False

    def run(self) -> None:
        check_threshold(self.threshold)
        from sst.detector import load_detector
        from sst.evaluation.pose import describe_scores, evaluate_pose

        result = evaluate_pose(load_detector(self.model), self.data, self.threshold, self.zero_is_outside)
        show_result(result, describe_scores(result), self.json)
