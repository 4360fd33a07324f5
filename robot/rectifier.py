"""Undistorting and rectifying a calibrated pair without losing any of the left picture."""

import math

import cv2
import numpy as np

from robot.camera import Camera, Size, StereoCalibration, pixel_scaling
from robot.errors import InputError
from robot.frames import make_pose

_MAX_FLARE = 0.25  # How far a corner may stretch the field, in sides. A lens's model can run wild in its black corners.


def field_aspect(calibration: StereoCalibration) -> float:
    """The width over the height of the rectified left picture."""
    across, down = np.ptp(_fields(calibration)[0], axis=0)
    return float(across / down)


class Rectifier:
    """Two parallel pinhole eyes at the real eyes' positions. They differ only in cx, which centres each one's field."""

    def __init__(self, calibration: StereoCalibration, size: Size) -> None:
        self._calibration, self._size = calibration, size
        self._cameras, self._turns = (calibration.left, calibration.right), calibration.rectifying_turns()
        fields, sides = _fields(calibration), np.array(size[::-1])
        fx, fy = focal = sides / np.ptp(fields[0], axis=0)
        centres = (sides - 1) / 2 - focal * fields.mean(1)
        self._matrices = [np.array([[fx, 0, cx], [0, fy, centres[0, 1]], [0, 0, 1]]) for cx in centres[:, 0]]
        self._maps: dict[tuple[Size, int], tuple[np.ndarray, np.ndarray]] = {}

    def only_resizes(self) -> bool:
        resized = self._calibration.resized(self._size)
        return all(
            np.allclose(turn, np.eye(3)) and np.allclose(eye.matrix, matrix) and not eye.distortion.any()
            for eye, turn, matrix in zip((resized.left, resized.right), self._turns, self._matrices, strict=True)
        )

    def rectified(self, shift_px: int) -> StereoCalibration:
        """The calibration of the rectified images, once the right one has moved `shift_px` to the right."""
        left, right = (Camera(matrix.copy(), np.zeros(5)) for matrix in self._matrices)
        right.matrix[0, 2] += shift_px
        pose = make_pose((-self._calibration.baseline_m, 0, 0))
        return StereoCalibration(self._size, left, right, pose, self._calibration.baseline_confirmed)

    def pixel_to_point(self, shift_px: int) -> np.ndarray:
        return make_pose(rotation=self._turns[0].T) @ self.rectified(shift_px).pixel_to_point()

    def rectify(self, frame: np.ndarray, eye: int) -> np.ndarray:
        """At a whole multiple of the view's size that skips no input pixel, so that shrinking it does not alias."""
        key = (frame.shape[:2], eye)
        if key not in self._maps:
            calibration = self._calibration.resized(frame.shape[:2])
            camera = (calibration.left, calibration.right)[eye]
            factor = math.ceil((camera.matrix.diagonal() / self._matrices[eye].diagonal())[:2].max())
            height, width = self._size[0] * factor, self._size[1] * factor
            matrix = pixel_scaling(self._size, (height, width)) @ self._matrices[eye]
            self._maps[key] = cv2.initUndistortRectifyMap(
                camera.matrix, camera.distortion, self._turns[eye], matrix, (width, height), cv2.CV_32FC1
            )
        return cv2.remap(frame, *self._maps[key], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def locate(self, pixels: np.ndarray, eye: int) -> np.ndarray:
        """From (N, 2) input pixels to rectified ones."""
        located = self._cameras[eye].rays(pixels) @ (self._matrices[eye] @ self._turns[eye]).T
        return located[:, :2] / located[:, 2:]

    def source(self, pixels: np.ndarray, eye: int) -> np.ndarray:
        """From (N, 2) rectified pixels to the input's."""
        to_ray = np.linalg.inv(self._matrices[eye] @ self._turns[eye])
        return self._cameras[eye].project(pixels @ to_ray[:, :2].T + to_ray[:, 2])


def _fields(calibration: StereoCalibration) -> np.ndarray:
    """For each eye, the low and high (x, y) corners of the box around its picture, on the rectified z = 1 plane."""
    eyes = zip((calibration.left, calibration.right), calibration.rectifying_turns(), strict=True)
    fields = np.array([_field(eye, turn, calibration.size) for eye, turn in eyes])
    shared = fields[:, 1].min(0) - fields[:, 0].max(0)
    if not (shared > np.ptp(fields, axis=1).max(0) / 4).all():
        raise InputError("By this calibration the two eyes see little in common. Calibrate the endoscope again.")
    return fields


def _field(camera: Camera, turn: np.ndarray, size: Size) -> np.ndarray:
    along = np.linspace(0, 1, 65)
    edges = np.array([(0 * along, along), (along, 0 * along), (0 * along + 1, along), (along, 0 * along + 1)])
    rays = camera.rays(edges.swapaxes(1, 2).reshape(-1, 2) * size[::-1] - 0.5) @ turn.T
    outline = rays[:, :2] / rays[:, 2:]
    left, top, right, bottom = np.median(outline.reshape(4, -1, 2), axis=1)
    low, high = np.array([[left[0], top[1]], [right[0], bottom[1]]])
    flare = _MAX_FLARE * (high - low)
    return np.clip([outline.min(0), outline.max(0)], low - flare, high + flare)
