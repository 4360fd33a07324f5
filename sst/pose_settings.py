"""The settings of `sst-train pose`."""

import re
from dataclasses import asdict, dataclass, field

from policies.settings import PoseLosses, PoseSettings
from robot.errors import InputError
from sst.settings import RunSettings, require, require_positive

THRESHOLD = 0.25
SHIPPED = "shipped"  # The name of the weights that come with SST.


def check_threshold(threshold: float) -> None:
    if not 0 < threshold <= 1:
        raise InputError(f"--threshold must be above 0 and at most 1, not {threshold}.")


@dataclass(frozen=True)
class SplitSettings:
    hold_out: float = 0.1
    """The share of the videos, patients or rendered pairs to validate on, unless the set has a split of its own."""
    group: str | None = None
    """A regular expression that finds the patient in an image's path, such as 'patient[0-9]+'. None splits by video."""

    def __post_init__(self) -> None:
        require(self, "hold_out", 0 <= self.hold_out < 1, "at least 0 and under 1")
        try:
            re.compile(self.group or "")
        except re.error as error:
            require(self, "group", False, f"a regular expression ({error})")


@dataclass(frozen=True)
class Augmentation:
    mosaic: float = 1.0
    """The share of samples that are tiled from four images."""
    mixup: float = 0.1
    """The share that are blended with another."""
    plain_end: float = 0.1
    """The share of the steps, at the end, with neither."""
    scale: float = 0.5
    """The most by which an image is enlarged or shrunk."""
    shift: float = 0.1
    """The most by which it is moved, as a share of its size."""
    flip: float = 0.5
    """The share that are mirrored, if the labels say what becomes of each keypoint."""
    upend: float = 0.0
    """The share that are turned by half a turn."""
    hsv: tuple[float, float, float] = (0.015, 0.7, 0.4)
    """The most by which hue, saturation and value change."""
    occluders: float = 0.0
    """The share of keypoints to paste a patch over. In a set without visibility labels, the rest count as visible."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            require(self, name, all(0 <= x <= 1 for x in (value if name == "hsv" else [value])), "from 0 to 1")
        require(self, "scale", self.scale <= 0.9, "at most 0.9")


@dataclass(frozen=True, kw_only=True)
class PoseTraining(RunSettings):
    """Train instrument keypoints on Surgical3D, YOLO-pose, COCO keypoints, SurgPose or EndoVis 2015 labels."""

    trains = "pose"
    default_preset = "pose"

    pose: str | None = None
    """A pose run of the same network to start from, or `shipped`. Its keypoints and classes may differ."""
    zero_is_outside: bool = False
    """Read a YOLO or COCO visibility of 0 as outside the image, as the paper labels, rather than as unlabelled."""
    twins: tuple[str, str] | None = None
    """Two keypoints that look alike, so that either order is right. Surgical3D's tips always are."""
    split: SplitSettings = field(default_factory=SplitSettings)
    model: PoseSettings = field(default_factory=PoseSettings)
    loss: PoseLosses = field(default_factory=PoseLosses)
    augment: Augmentation = field(default_factory=Augmentation)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "size", all(side % 32 == 0 and side >= 64 for side in self.size), "multiples of 32 from 64")
        require(self.model, "strides", self.model.strides in ((8, 16, 32), (16, 32)), "8 16 32, or 16 32")
        require_positive(self.model, "keypoint_width")
        require(self.model, "rounds", 0 <= self.model.rounds <= 10, "from 0 to 10")
        for name, weight in asdict(self.loss).items():
            require(self.loss, name, 0 <= weight < float("inf"), "finite and not negative")
