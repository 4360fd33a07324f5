"""What the two-handed demonstrators share: shaky hands that keep their tools upright, and marked mistakes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from robot.actions import CODECS
from robot.frames import make_pose, rotation_from_vector, vector_from_rotation
from robot.interfaces import ActionChunk
from robot.observation import ArmState, Commander, Observation
from surgical3d.arm import Arm
from surgical3d.tasks.base import EXPERT_RATE_HZ

GAIN, _TURN_GAIN = 3.0, 0.4  # 1/s
_TREMOR = 0.0005  # m/s
_CODEC = "step-delta"

Move = tuple[np.ndarray, float]  # A velocity in the world's frame, and a goal for the jaw.
Moves = dict[str, Move]  # By arm.


def towards(error: np.ndarray, speed: float) -> np.ndarray:
    """The velocity that closes a gap, at no more than `speed`."""
    return GAIN * error * speed / max(GAIN * float(np.linalg.norm(error)), speed)


class TwoHandedExpert(ABC):
    def __init__(
        self, rng: np.random.Generator, arms: Mapping[str, Arm], upright: Mapping[str, np.ndarray], jaw_speed: float
    ) -> None:
        """`upright` is the orientation that each tool turns to, in the world's frame."""
        self._rng, self._arms, self._upright, self._jaw_speed = rng, arms, upright, jaw_speed

    def reset(self) -> None:
        self._mistakes: list[Moves] = []

    def predict(self, observations: Sequence[Observation]) -> ActionChunk:
        """One step. The expert does not look at the images, so it is meant to run without delays."""
        states = observations[-1].arms
        moves = self._decide(states)
        self._mistakes = self._mistakes or self._draw_mistake(moves)
        mistake = self._mistakes.pop(0) if self._mistakes else {}
        actions = {name: self._action(name, states[name], *move) for name, move in (moves | mistake).items()}
        commander = Commander.DISTURBANCE if mistake else Commander.DEMONSTRATOR
        return ActionChunk(actions, _CODEC, EXPERT_RATE_HZ, commander)

    @abstractmethod
    def _decide(self, states: Mapping[str, ArmState]) -> Moves: ...

    @abstractmethod
    def _draw_mistake(self, moves: Moves) -> list[Moves]:
        """What takes the place of an arm's move, for each of the next steps. Usually nothing."""

    def _action(self, name: str, state: ArmState, velocity: np.ndarray, jaw_goal: float) -> np.ndarray:
        arm, step_s = self._arms[name], 1 / EXPERT_RATE_HZ
        travel = arm.reported_from_world[:3, :3] @ (velocity + self._rng.normal(0, _TREMOR, 3)) * step_s
        askew = vector_from_rotation(arm.world_from_tool()[:3, :3].T @ self._upright[name])
        turned = state.setpoint_pose[:3, :3] @ rotation_from_vector(askew * _TURN_GAIN * step_s)
        pose = make_pose(state.setpoint_pose[:3, 3] + travel, turned)
        reach = self._jaw_speed * step_s
        jaw = np.clip(jaw_goal, state.setpoint_jaw - reach, state.setpoint_jaw + reach)
        return CODECS[_CODEC].encode(state.setpoint_pose, pose[None], np.array([jaw]))
