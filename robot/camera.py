"""A stereo endoscope's calibration, in OpenCV's conventions: x right, y down, pixel centres at whole numbers."""

from dataclasses import dataclass

import numpy as np

from robot.frames import make_pose

Size = tuple[int, int]  # (height, width) in pixels


@dataclass(frozen=True)
class Camera:
    matrix: np.ndarray  # 3x3
    distortion: np.ndarray  # OpenCV's coefficients


@dataclass(frozen=True)
class StereoCalibration:
    size: Size
    left: Camera
    right: Camera
    right_from_left: np.ndarray  # 4x4, metres

    @classmethod
    def rectified(
        cls, size: Size, focal_px: float, baseline_m: float, centre_px: tuple[float, float] | None = None
    ) -> "StereoCalibration":
        """Two equal, parallel, undistorted eyes. `centre_px` is (x, y), by default the middle of the image."""
        x, y = centre_px or ((size[1] - 1) / 2, (size[0] - 1) / 2)
        camera = Camera(np.array([[focal_px, 0, x], [0, focal_px, y], [0, 0, 1.0]]), np.zeros(5))
        return cls(size, camera, camera, make_pose((-baseline_m, 0, 0)))

    @property
    def baseline_m(self) -> float:
        return float(np.linalg.norm(self.right_from_left[:3, 3]))
