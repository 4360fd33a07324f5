"""What a network sees of a stereo pair: the one preprocessing for training, deployment and depth."""

import math
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from robot.camera import Camera, Size, StereoCalibration, pixel_scaling, same_aspect, size_text
from robot.errors import InputError
from robot.frames import make_pose

# A typical endoscope, which sets the scale of normalised space.
_FOCAL_WIDTHS, _BASELINE_M, _DISTANCE_M = 0.9, 0.005, 0.07


def fitted_size(input_size: Size, width: int, multiple: int, calibration: StereoCalibration | None = None) -> Size:
    """The size of this `width`, with a height that `multiple` divides, that crops or stretches the input least.

    It has about the input's aspect or, with a calibration, that of the rectified area which both eyes see.
    """
    across, down = np.ptp(_common_box(calibration), axis=0) if calibration else input_size[::-1]
    return max(1, round(width * down / across / multiple)) * multiple, width


class StereoView:
    """Turns frames of `input_size`, or of its aspect, into frames of `size`.

    With a calibration, the view is the widest undistorted and rectified one that both eyes fill: square pixels, and
    zero disparity at infinity. Without one, it is the whole frame, stretched.

    `pixel_to_point` maps the view's (column, row, disparity, 1) to a homogeneous point. Calibrated, the point is in
    the left camera's frame, and the last row gives the view's inverse depth in 1/metres. Otherwise the map is affine,
    and its differences are about metres for a typical endoscope at a typical distance.
    """

    def __init__(self, input_size: Size, size: Size, calibration: StereoCalibration | None = None) -> None:
        self.input_size: Size = (int(input_size[0]), int(input_size[1]))
        self.size: Size = (int(size[0]), int(size[1]))
        self.calibration = calibration
        self._rectifier = None
        if calibration is None:
            self.pixel_to_point = _normalised_space(self.input_size, self.size).astype(np.float32)
            return
        if not same_aspect(calibration.size, self.input_size):
            raise InputError(
                f"The calibration is for {size_text(calibration.size)} images, but these are "
                f"{size_text(self.input_size)}, another shape. Use a calibration made for these images."
            )
        rectifier = _Rectifier(calibration.resized(self.input_size), self.size)
        self.pixel_to_point = rectifier.pixel_to_point().astype(np.float32)
        self._rectifier = None if rectifier.only_resizes() else rectifier

    def __call__(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A frame that needs no change is returned itself, not copied."""
        return self._see(left, 0), self._see(right, 1)

    def _see(self, frame: np.ndarray, eye: int) -> np.ndarray:
        if not same_aspect(frame.shape[:2], self.input_size):
            raise InputError(
                f"The {('left', 'right')[eye]} image is {size_text(frame.shape[:2])}, but images of the shape of "
                f"{size_text(self.input_size)} are expected. Use the same camera format throughout."
            )
        if self._rectifier:
            frame = self._rectifier.rectify(frame, eye)
        if frame.shape[:2] == self.size:
            return frame
        shrinks = frame.shape[0] > self.size[0] or frame.shape[1] > self.size[1]
        return cv2.resize(frame, self.size[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)

    def locate(self, pixels: np.ndarray) -> np.ndarray:
        """Where (N, 2) pixels of the left input lie in the view, which may not reach them."""
        if self._rectifier:
            return self._rectifier.locate(pixels)
        scaling = pixel_scaling(self.input_size, self.size)
        return pixels @ scaling[:2, :2] + scaling[:2, 2]

    def to_json(self) -> dict[str, Any]:
        calibration = self.calibration.to_json() if self.calibration else None
        return {"input_size": list(self.input_size), "size": list(self.size), "calibration": calibration}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "StereoView":
        calibration = StereoCalibration.from_json(data["calibration"]) if data["calibration"] else None
        return cls(data["input_size"], data["size"], calibration)


class _Rectifier:
    """Two parallel pinhole eyes that share `matrix`, at the real eyes' positions."""

    def __init__(self, calibration: StereoCalibration, size: Size) -> None:
        self.calibration, self.size = calibration, size
        self.turns = calibration.rectifying_turns()
        self.matrix = self._widest_matrix()
        self._maps: dict[tuple[Size, int], tuple[np.ndarray, np.ndarray]] = {}

    def _widest_matrix(self) -> np.ndarray:
        low, high = _common_box(self.calibration)
        sides = np.array(self.size[::-1])
        focal = (sides / (high - low)).max()
        x, y = (sides - 1) / 2 - focal * (low + high) / 2
        return np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])

    def only_resizes(self) -> bool:
        resized = self.calibration.resized(self.size)
        return all(
            np.allclose(turn, np.eye(3)) and np.allclose(eye.matrix, self.matrix) and not eye.distortion.any()
            for eye, turn in zip((resized.left, resized.right), self.turns, strict=True)
        )

    def pixel_to_point(self) -> np.ndarray:
        (focal, _, x), (_, _, y), _ = self.matrix
        rows = [[1, 0, 0, -x], [0, 1, 0, -y], [0, 0, 0, focal], [0, 0, 1 / self.calibration.baseline_m, 0]]
        return make_pose(rotation=self.turns[0].T) @ np.array(rows) / focal

    def rectify(self, frame: np.ndarray, eye: int) -> np.ndarray:
        """At a whole multiple of the view's size that skips no input pixel, so that shrinking it does not alias."""
        key = (frame.shape[:2], eye)
        if key not in self._maps:
            calibration = self.calibration.resized(frame.shape[:2])
            camera = (calibration.left, calibration.right)[eye]
            factor = math.ceil(camera.matrix[:2, :2].max() / self.matrix[0, 0])
            height, width = self.size[0] * factor, self.size[1] * factor
            matrix = pixel_scaling(self.size, (height, width)) @ self.matrix
            self._maps[key] = cv2.initUndistortRectifyMap(
                camera.matrix, camera.distortion, self.turns[eye], matrix, (width, height), cv2.CV_32FC1
            )
        return cv2.remap(frame, *self._maps[key], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def locate(self, pixels: np.ndarray) -> np.ndarray:
        located = self.calibration.left.rays(pixels) @ (self.matrix @ self.turns[0]).T
        return located[:, :2] / located[:, 2:]


def _common_box(calibration: StereoCalibration) -> np.ndarray:
    eyes = zip((calibration.left, calibration.right), calibration.rectifying_turns(), strict=True)
    boxes = np.array([_inner_box(eye, turn, calibration.size) for eye, turn in eyes])
    low, high = boxes[:, 0].max(0), boxes[:, 1].min(0)
    if not (high - low > np.ptp(boxes, axis=1).max(0) / 4).all():
        raise InputError("By this calibration the two eyes see little in common. Calibrate the endoscope again.")
    return np.array([low, high])


def _inner_box(camera: Camera, turn: np.ndarray, size: Size) -> np.ndarray:
    """The low and high (x, y) corners of the upright box that the image fills, on the turned frame's z = 1 plane."""
    along = np.linspace(0, 1, 65)
    edges = np.array([(0 * along, along), (along, 0 * along), (0 * along + 1, along), (along, 0 * along + 1)])
    rays = camera.rays(edges.swapaxes(1, 2).reshape(-1, 2) * size[::-1] - 0.5) @ turn.T
    left, top, right, bottom = (rays[:, :2] / rays[:, 2:]).reshape(4, -1, 2)
    return np.array([[left[:, 0].max(), top[:, 1].max()], [right[:, 0].min(), bottom[:, 1].min()]])


def _normalised_space(input_size: Size, size: Size) -> np.ndarray:
    """The typical endoscope's unprojection, linearised about the middle of the image and the typical distance."""
    height, width = size
    field_m = _DISTANCE_M / _FOCAL_WIDTHS
    x, y = field_m / width, field_m * input_size[0] / input_size[1] / height
    z = x * _DISTANCE_M / _BASELINE_M
    return np.array(
        [[x, 0, 0, -x * (width - 1) / 2], [0, y, 0, -y * (height - 1) / 2], [0, 0, -z, 2 * _DISTANCE_M], [0, 0, 0, 1]]
    )
