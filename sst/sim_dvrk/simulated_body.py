"""The simulator as the node's body."""

from collections.abc import Mapping

import cv2
import numpy as np

from robot.interfaces import ArmGoal
from robot.kinematics import forward_kinematics
from robot.observation import LEFT, RIGHT
from sst.rollouts import Purpose, Scene


class SimulatedBody:
    """Its scenes are those of `sst-deploy --robot sim` with the same task and seed. `size` rescales the pictures."""

    def __init__(self, task: str, seed: int, size: tuple[int, int] | None) -> None:
        self._task_name, self._seed, self._size = task, seed, size
        self.load_scene(0)

    @property
    def success(self) -> bool | None:
        return self.task.success

    def load_scene(self, index: int) -> None:
        task = Scene(self._task_name, Purpose.TRIAL, self._seed, index).build()
        task.simulator.observe()  # The first picture is slow to make.
        self.frame_from_base: Mapping[str, np.ndarray] = {
            name: arm.reported_from_world @ arm.world_from_base for name, arm in task.simulator.arms.items()
        }
        self.task, self._time = task, 0.0
        self._sent: dict[str, np.ndarray] = {}

    def measured(self, arm: str) -> np.ndarray:
        state = self.task.simulator.arms[arm].state()
        assert state.joints is not None
        return np.append(state.joints, state.measured_jaw)

    def advance(self, seconds: float, setpoints: Mapping[str, np.ndarray]) -> None:
        self._time += seconds
        goals = {
            arm: ArmGoal(self.frame_from_base[arm] @ forward_kinematics(joints[:6]), float(joints[6]))
            for arm, joints in setpoints.items()
            if joints is not self._sent.get(arm)
        }
        self._sent = dict(setpoints)
        self.task.simulator.command(goals, self._time)
        self.task.simulator.sleep_until(self._time)

    def look(self) -> tuple[np.ndarray, np.ndarray]:
        images = self.task.simulator.observe().images
        left, right = images[LEFT].rgb, images[RIGHT].rgb
        if self._size is None:
            return left, right
        return cv2.resize(left, self._size[::-1]), cv2.resize(right, self._size[::-1])
