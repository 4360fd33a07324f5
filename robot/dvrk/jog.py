"""A small, slow motion in place of a policy, to see whether the robot's frame is the one that the rig names."""

from collections.abc import Iterator, Sequence

import numpy as np

from robot.dvrk.rig import Rig
from robot.frames import ENDOSCOPE_FROM_OPENCV
from robot.interfaces import ActionChunk
from robot.observation import Observation
from robot.safety import Limits

RATE_HZ = 10.0
DISTANCE_M = 0.005
_TICKS = 10  # Out, and as many back.
_RESTING_TICKS = 3
_DIRECTIONS = {"right in the image": (1, 0, 0), "up in the image": (0, -1, 0), "towards the endoscope": (0, 0, -1)}


class Jog:
    """Each arm in turn goes out and back in three directions. After a hold it goes on from where it was."""

    failure: str | None = None

    def __init__(self, rig: Rig) -> None:
        frame_from_image = ENDOSCOPE_FROM_OPENCV[:3, :3] if rig.camera.frame == "dvrk" else np.eye(3)
        self._legs = [(arm, words) for arm in rig.arms for words in _DIRECTIONS]
        self._actions = {arm: np.zeros((2 * _TICKS * len(self._legs) + 2 * _TICKS, 7)) for arm in rig.arms}
        for leg, (arm, words) in enumerate(self._legs):
            step = frame_from_image @ _DIRECTIONS[words] * DISTANCE_M / _TICKS
            self._actions[arm][2 * _TICKS * leg :][: 2 * _TICKS, :3] = np.repeat([step, -step], _TICKS, axis=0)
        box = (-2 * DISTANCE_M,) * 3, (2 * DISTANCE_M,) * 3
        self.limits = Limits(speed_m_s=0.01, workspace_m=dict.fromkeys(rig.arms, box))
        self._tick = 0
        self._answers: list[tuple[ActionChunk, Observation]] = []

    def narration(self) -> str | None:
        """What the operator should be seeing. None when the jog is over."""
        if self._tick >= 2 * _TICKS * len(self._legs) + _RESTING_TICKS:
            return None
        arm, words = self._legs[min(self._tick // (2 * _TICKS), len(self._legs) - 1)]
        return f"{arm} should move {1000 * DISTANCE_M:g} mm {words}, and back."

    def reset(self) -> None:
        self._answers = []

    def predict(self, observations: Sequence[Observation]) -> ActionChunk:
        actions = {arm: steps[self._tick :][:_TICKS].copy() for arm, steps in self._actions.items()}
        for arm, steps in actions.items():
            steps[:, 6] = observations[-1].arms[arm].setpoint_jaw
        return ActionChunk(actions, "step-delta", RATE_HZ)

    def submit(self, observations: Sequence[Observation], now: float) -> None:
        self._answers.append((self.predict(observations), observations[-1]))
        self._tick += 1

    def unread(self) -> Sequence[ActionChunk]:
        return [chunk for chunk, _ in self._answers]

    def poll(self, now: float) -> Iterator[tuple[ActionChunk, Observation]]:
        while self._answers:
            yield self._answers.pop(0)
