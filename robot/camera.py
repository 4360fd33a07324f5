"""A stereo endoscope's calibration, in OpenCV's conventions: x right, y down, pixel centres at whole numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from robot.frames import make_pose

Size = tuple[int, int]  # (height, width) in pixels
CONFIRMED_BASELINE = "confirmed_baseline_mm"  # The entry of a calibration file that vouches for an unusual one.


def same_aspect(a: Size, b: Size) -> bool:
    """To within the rounding of a side, as in 854x480 for 16:9."""
    return abs(a[0] * b[1] / (a[1] * b[0]) - 1) < 0.005


def size_text(size: Size) -> str:
    """Width first, as people write it."""
    return f"{size[1]}x{size[0]}"


def pixel_scaling(source: Size, target: Size) -> np.ndarray:
    """The 3x3 map from an image's pixel coordinates to those of the same image resized."""
    y, x = np.divide(target, source)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def map_pixels(affine: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return pixels @ affine[:2, :2].T + affine[:2, 2]


@dataclass(frozen=True)
class Camera:
    matrix: np.ndarray  # 3x3
    distortion: np.ndarray  # OpenCV's coefficients

    def project(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) points or rays in this camera's frame, to (N, 2) pixels."""
        if not self.distortion.any():
            return points[:, :2] / points[:, 2:] * self.matrix.diagonal()[:2] + self.matrix[:2, 2]
        pixels, _ = cv2.projectPoints(points[:, None], np.zeros(3), np.zeros(3), self.matrix, self.distortion)
        return pixels.reshape(-1, 2)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) pixels, to the (N, 3) points at z = 1 that they see."""
        # The default of five iterations leaves an endoscope's corners pixels out. OpenCV 5 merged the two functions.
        undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
        until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-4)
        xy = undistort(pixels[:, None].astype(float), self.matrix, self.distortion, R=None, P=None, criteria=until)
        return np.column_stack([xy.reshape(-1, 2), np.ones(len(pixels))])


@dataclass(frozen=True)
class StereoCalibration:
    size: Size
    left: Camera
    right: Camera
    right_from_left: np.ndarray  # 4x4, metres
    baseline_confirmed: bool = False  # Whether its owner vouches for the baseline, however unlike an endoscope's.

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

    def resized(self, size: Size) -> "StereoCalibration":
        """The calibration of the same images, stretched to `size`."""
        scaling = pixel_scaling(self.size, size)
        left, right = (replace(eye, matrix=scaling @ eye.matrix) for eye in (self.left, self.right))
        return replace(self, size=size, left=left, right=right)

    def pixel_to_point(self) -> np.ndarray:
        """For rectified eyes: the 4x4 from a left pixel's (x, y, disparity, 1) to its homogeneous point."""
        (fx, _, x), (_, fy, y), _ = self.left.matrix
        inverse_depth = np.array([0, 0, 1, self.right.matrix[0, 2] - x]) / (fx * self.baseline_m)
        return np.array([[1 / fx, 0, 0, -x / fx], [0, 1 / fy, 0, -y / fy], [0, 0, 0, 1], inverse_depth])

    def rectifying_turns(self) -> tuple[np.ndarray, np.ndarray]:
        """Each eye's rotation to the frame whose x runs from left eye to right, and whose z is nearest to theirs."""
        rotation, translation = self.right_from_left[:3, :3], self.right_from_left[:3, 3]
        x = -rotation.T @ translation
        y = np.cross(rotation[2] + (0, 0, 1), x)
        axes = np.stack([x, y, np.cross(x, y)])
        turn = axes / np.linalg.norm(axes, axis=1, keepdims=True)
        return turn, turn @ rotation.T

    def to_json(self) -> dict[str, Any]:
        eyes = {
            name: {"matrix": eye.matrix.tolist(), "distortion": eye.distortion.tolist()}
            for name, eye in (("left", self.left), ("right", self.right))
        }
        height, width = map(int, self.size)
        data = {"width": width, "height": height, **eyes, "right_from_left_m": self.right_from_left.tolist()}
        return data | ({CONFIRMED_BASELINE: 1000 * self.baseline_m} if self.baseline_confirmed else {})

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "StereoCalibration":
        left, right = (
            Camera(np.array(eye["matrix"], float).reshape(3, 3), np.array(eye["distortion"], float).ravel())
            for eye in (data["left"], data["right"])
        )
        right_from_left = np.array(data["right_from_left_m"], float).reshape(4, 4)
        return cls((int(data["height"]), int(data["width"])), left, right, right_from_left, CONFIRMED_BASELINE in data)
