"""`sst-predict keypoints`."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from sst.cli.common import Json, show_result
from sst.files import check_empty
from sst.pose_settings import SHIPPED, THRESHOLD, check_threshold


@dataclass(frozen=True)
class Command:
    """Find instruments and their keypoints. Writes each image or video with them drawn on, and a JSON file for it."""

    input: tyro.conf.Positional[Path]
    """An image, a video, or a folder of either."""
    out: Path
    """A new or empty folder for the results."""
    model: str = SHIPPED
    """A run of `sst-train pose`, or the weights that come with SST."""
    threshold: float = THRESHOLD
    """The least score of a detection."""
    json: Json = False

    def run(self) -> None:
        check_empty(self.out)
        check_threshold(self.threshold)
        from sst.detector import load_detector
        from sst.keypoint_files import find_inputs, write_keypoints

        inputs = find_inputs(self.input)
        result = write_keypoints(load_detector(self.model), inputs, self.out, self.threshold)
        summary = (
            f"Found {result['detections']} instruments in {result['frames']} frames. The results are in {self.out}."
        )
        show_result(result, summary, self.json)
