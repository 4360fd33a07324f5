"""What the robot's side needs to know of a policy, without loading it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from robot.camera import Size, same_aspect, size_text
from robot.errors import InputError
from robot.inference import RECENT_OBSERVATIONS
from robot.safety import Limits


@dataclass(frozen=True, kw_only=True)
class PolicyDescription:
    name: str  # Its folder.
    arms: tuple[str, ...]  # Those that it commands.
    idle_arms: tuple[str, ...]  # Those that stood still in the demonstrations.
    pose_frame: str
    cameras: tuple[str, ...]  # Those that it reads.
    input_size: Size  # Of the demonstrations' images.
    rate_hz: float
    horizon_s: float
    limits: Limits
    start_images: Mapping[str, np.ndarray]  # By eye, the RGB images with which one training demonstration begins.
    gives_keypoints: bool = False
    frames: int = 1  # The recent observations that it reads.

    def __post_init__(self) -> None:
        if not (self.arms and all(0 < x < math.inf for x in (self.rate_hz, self.horizon_s, *self.input_size))):
            raise ValueError("a policy needs an arm, and a positive rate, horizon and image size")
        if not 1 <= self.frames <= RECENT_OBSERVATIONS:
            raise ValueError(f"a policy reads 1 to {RECENT_OBSERVATIONS} frames")

    def check_fits(self, source: object, arms: Collection[str], pose_frame: str, image_size: Size) -> None:
        """`source` names the robot or recording. It may have further arms, and images of any size of the same shape."""
        if not set(self.arms) <= set(arms):
            trained, found = f"moves {', '.join(self.arms)}", f"has {', '.join(arms)}"
        elif pose_frame != self.pose_frame:
            trained, found = f"learned poses in the frame {self.pose_frame}", f"reports them in {pose_frame}"
        elif not same_aspect(image_size, self.input_size):
            trained = f"learned from {size_text(self.input_size)} images"
            found = f"has {size_text(image_size)}, another shape"
        else:
            return
        raise InputError(
            f"The policy in {self.name} does not fit {source}: it {trained}, but that {found}. "
            "Use the set-up that it was trained on, or train a policy on this one."
        )
