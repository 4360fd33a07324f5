"""A stereo pair with its labels."""

from dataclasses import dataclass

import numpy as np

from robot.camera import StereoCalibration


@dataclass(frozen=True)
class ToolLabel:
    kind: str
    names: tuple[str, ...]  # Of its K keypoints.
    points: np.ndarray  # (K, 3) metres in the left eye's frame
    pixels: np.ndarray  # (2, K, 2): each eye's (x, y)
    visibility: np.ndarray  # (2, K) values of `robot.keypoints.Visibility`


@dataclass(frozen=True)
class StoredPair:
    """The eyes are parallel and undistorted, and differ only in their centres' x, which is how they converge."""

    images: np.ndarray  # (2, H, W, 3) uint8 RGB
    depths: np.ndarray  # (2, H, W) metres, NaN where unknown
    calibration: StereoCalibration
    metric: bool = True  # If not, the calibration is nominal, and only the disparities that it gives are true.
    masks: np.ndarray | None = None  # (2, H, W) values of `Surface.label`
    tools: tuple[ToolLabel, ...] | None = None  # In the order of their numbers in the masks.
