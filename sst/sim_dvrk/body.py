"""What stands behind the topics, and the plainest such thing: arms that only follow, in front of a textured wall."""

from collections.abc import Mapping
from typing import Protocol

import cv2
import numpy as np

from robot.frames import ENDOSCOPE_FROM_OPENCV, invert, make_pose, rotation_from_vector
from robot.kinematics import forward_kinematics

_LAG_S = 0.02
_START = np.array([0.0, 0.0, 0.12, 0.0, 0.0, 0.0, 0.5])
_WALL_M, _BASELINE_M = 0.12, 0.005


class Body(Protocol):
    """Joint vectors have seven entries: the PSM's six, then the jaw's opening."""

    frame_from_base: Mapping[str, np.ndarray]  # By arm. The frame is the endoscope's.

    @property
    def success(self) -> bool | None:
        """None where there is no task."""

    def load_scene(self, index: int) -> None: ...

    def measured(self, arm: str) -> np.ndarray: ...

    def advance(self, seconds: float, setpoints: Mapping[str, np.ndarray]) -> None: ...

    def look(self) -> tuple[np.ndarray, np.ndarray]:
        """The left and right RGB pictures. Another thread may call this during `advance`."""


def _base(side: int) -> np.ndarray:
    """The base that puts a tool at its start 8 cm in front of the endoscope, coming in from one side."""
    turned = make_pose(rotation=rotation_from_vector((0, np.pi + side * 0.8, 0)))
    return make_pose((-side * 0.02, 0, 0.08) - (turned @ forward_kinematics(_START[:6]))[:3, 3]) @ turned


class KinematicBody:
    """Each tool shows as a dot. Every scene is the same."""

    success: bool | None = None

    def __init__(self, size: tuple[int, int] = (144, 256)) -> None:
        self.frame_from_base: Mapping[str, np.ndarray] = {"PSM1": _base(1), "PSM2": _base(-1)}
        self._rng = np.random.default_rng(0)
        height, width = size
        self._focal_px = 0.9 * width
        disparity = round(self._focal_px * _BASELINE_M / _WALL_M)
        blotches = self._rng.integers((120, 30, 30), (230, 130, 120), (36, 64, 3), np.uint8)
        wall = cv2.resize(blotches, (width + disparity, height), interpolation=cv2.INTER_CUBIC)
        self._walls = wall[:, :width].copy(), wall[:, disparity:].copy()
        self._grain = self._rng.integers(0, 6, 2 * height * width * 3, np.uint8)
        self.load_scene(0)

    def load_scene(self, index: int) -> None:
        self._joints = dict.fromkeys(self.frame_from_base, _START)

    def measured(self, arm: str) -> np.ndarray:
        return self._joints[arm]

    def advance(self, seconds: float, setpoints: Mapping[str, np.ndarray]) -> None:
        for arm, setpoint in setpoints.items():
            joints = setpoint + (self._joints[arm] - setpoint) * np.exp(-seconds / _LAG_S)
            joints[6] = max(joints[6], 0.0)  # Closed jaws only squeeze.
            self._joints[arm] = joints

    def look(self) -> tuple[np.ndarray, np.ndarray]:
        tools = [
            (invert(ENDOSCOPE_FROM_OPENCV) @ base @ forward_kinematics(self._joints[arm][:6]))[:3, 3]
            for arm, base in self.frame_from_base.items()
        ]
        return self._picture(self._walls[0], tools, 0.0), self._picture(self._walls[1], tools, _BASELINE_M)

    def _picture(self, wall: np.ndarray, tools: list[np.ndarray], eye_x: float) -> np.ndarray:
        picture = cv2.add(wall, self._grain[self._rng.integers(wall.size) :][: wall.size].reshape(wall.shape))
        height, width = wall.shape[:2]
        for x, y, z in tools:
            scale = self._focal_px / max(z, 0.01)
            centre = round(width / 2 + scale * (x - eye_x)), round(height / 2 + scale * y)
            cv2.circle(picture, centre, round(scale * 0.003), (200, 200, 210), cv2.FILLED)
        return picture
