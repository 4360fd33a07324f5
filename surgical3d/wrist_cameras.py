"""A camera on each arm's wrist, looking along its jaws. It has no body and no light of its own."""

from collections.abc import Sequence

import numpy as np

from robot.camera import StereoCalibration
from robot.frames import look_at
from surgical3d.arm import Arm
from surgical3d.endoscope import Endoscope, Sensor
from surgical3d.renderer import MovingCameras
from surgical3d.surfaces import Surface

# An upright tool's x points down, so this is above the wrist, with the jaws in the lower half of the picture.
_TOOL_FROM_CAMERA = look_at((-0.009, 0, -0.006), (0, 0, 0.017), up=(-1, 0, 0))
_FOCAL_PER_WIDTH = 0.5  # 90 degrees across.


def wrist_name(arm: str) -> str:
    return f"wrist_{arm.lower()}"


class WristCameras:
    """For two arms. The frames have the size of the endoscope's."""

    def __init__(
        self, rng: np.random.Generator, endoscope: Endoscope, arms: Sequence[Arm], still: Sequence[Surface]
    ) -> None:
        size = endoscope.calibration.size
        lens = StereoCalibration.rectified(size, _FOCAL_PER_WIDTH * size[1], 0.0).left
        self._arms, self._sensor = arms, Sensor(rng)
        self._renderer = MovingCameras(endoscope, lens.matrix, still)

    def look(self, qpos: np.ndarray, moving: Sequence[Surface]) -> dict[str, np.ndarray]:
        poses = np.stack([arm.world_from_tool(qpos) @ _TOOL_FROM_CAMERA for arm in self._arms])
        frames = self._sensor.expose(self._renderer.render(poses, moving))
        return {wrist_name(arm.name): frame for arm, frame in zip(self._arms, frames, strict=True)}
