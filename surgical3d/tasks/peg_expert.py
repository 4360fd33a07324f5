"""A scripted demonstrator for peg pickup, with a shaky hand and mistakes to recover from.

What it does next depends on where things are and on the jaw, never on a hidden phase, so that a policy that sees one
picture can learn it.
"""

from collections.abc import Callable, Sequence

import numpy as np

from robot.actions import CODECS
from robot.frames import make_pose, rotation_from_vector, transform_points, vector_from_rotation
from robot.interfaces import ActionChunk
from robot.observation import ArmState, Commander, Observation
from surgical3d.arm import Arm
from surgical3d.tasks.base import EXPERT_RATE_HZ

OPEN_JAW, SQUEEZING_JAW = 1.25, -0.35
_GRIP = np.array([0.0, 0.0, 0.007])  # Where the peg belongs, in the tool's frame.
_ABOVE_CENTRE = np.array([0.0, 0.0, 0.001])
_LIFT, _STAND_OFF = 0.012, 0.009
_GAIN, _SPEED, _JAW_SPEED = 3.0, 0.025, 5.0  # 1/s, m/s, rad/s
_TREMOR = 0.0005  # m/s
_SLIPS_PER_S, _MISS_CHANCE = 0.5, 0.3
_CODEC = "step-delta"


def _capped(vector: np.ndarray, longest: float) -> np.ndarray:
    return vector * longest / max(float(np.linalg.norm(vector)), longest)


class PegExpert:
    def __init__(
        self, rng: np.random.Generator, arm: Arm, peg_position: Callable[[], np.ndarray], upright: np.ndarray
    ) -> None:
        """`upright` is the tool's orientation for the grasp. It and the peg's position are in the world's frame."""
        self._rng, self._arm, self._peg_position, self._upright = rng, arm, peg_position, upright

    def reset(self) -> None:
        self._lifted_height = self._peg_position()[2] + _LIFT
        self._will_miss = self._rng.random() < _MISS_CHANCE
        self._mistakes: list[tuple[np.ndarray, float]] = []  # Each a step's velocity and jaw goal.

    def predict(self, observations: Sequence[Observation]) -> ActionChunk:
        """One step. The expert does not look at the images, so it is meant to run without delays."""
        state, tool = observations[-1].arms[self._arm.name], self._arm.world_from_tool()
        error = self._peg_position() + _ABOVE_CENTRE - transform_points(tool, _GRIP)
        if not self._mistakes and state.setpoint_jaw > OPEN_JAW - 0.01:
            self._mistakes = self._draw_mistake(error)
        commander = Commander.DISTURBANCE if self._mistakes else Commander.DEMONSTRATOR
        velocity, jaw_goal = self._mistakes.pop(0) if self._mistakes else self._decide(state, error)

        step_s = 1 / EXPERT_RATE_HZ
        travel = self._arm.reported_from_world[:3, :3] @ (velocity + self._rng.normal(0, _TREMOR, 3)) * step_s
        turn = rotation_from_vector(vector_from_rotation(tool[:3, :3].T @ self._upright) * 0.4 * step_s)
        pose = make_pose(state.setpoint_pose[:3, 3] + travel, state.setpoint_pose[:3, :3] @ turn)
        jaw = np.clip(jaw_goal, state.setpoint_jaw - _JAW_SPEED * step_s, state.setpoint_jaw + _JAW_SPEED * step_s)
        actions = CODECS[_CODEC].encode(state.setpoint_pose, pose[None], np.array([jaw]))
        return ActionChunk({self._arm.name: actions}, _CODEC, EXPERT_RATE_HZ, commander)

    def _decide(self, state: ArmState, error: np.ndarray) -> tuple[np.ndarray, float]:
        """The velocity and jaw goal, from the offset between the grip and the peg."""
        distance = np.linalg.norm(error)
        if (
            state.setpoint_jaw < 0 and state.measured_jaw > 0.2 and distance < 0.005
        ):  # The jaws have stopped on the peg.
            rise = self._lifted_height - self._peg_position()[2]
            return _capped(_GAIN * np.array([0, 0, rise]), _SPEED), SQUEEZING_JAW
        closing = state.setpoint_jaw < OPEN_JAW - 0.2
        if distance < (0.0025 if closing else 0.001):
            return _GAIN * error, SQUEEZING_JAW
        # Keep back along the tool's axis until the peg is in line with the open jaws.
        axis = self._upright[:, 2]
        aside = np.linalg.norm(error - (error @ axis) * axis)
        back = _STAND_OFF if closing else np.clip(3 * (aside - 0.0008), 0, _STAND_OFF)
        return _capped(_GAIN * (error - back * axis), _SPEED), OPEN_JAW

    def _draw_mistake(self, error: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """Usually none; sometimes a slip of the hand; at most once, a grasp that closes short or high."""
        rng, axis, distance = self._rng, self._upright[:, 2], float(np.linalg.norm(error))
        if self._will_miss and distance < 0.004:
            self._will_miss = False
            up, high = np.array([0, 0, 0.02]), rng.uniform(0, 1.5)
            away = rng.normal(0, 0.005, 3) + high * up - 0.02 * (1 - high) * axis
            miss = [(away, OPEN_JAW)] * 3 + [(np.zeros(3), SQUEEZING_JAW)] * 4
            return miss + [(up, SQUEEZING_JAW)] * int(rng.integers(4))
        if rng.random() < _SLIPS_PER_S / EXPERT_RATE_HZ:
            velocity = rng.normal(0, np.clip(1.5 * distance, 0.004, 0.014), 3)
            # Away from the peg rather than into it.
            return [(velocity - max(velocity @ axis, 0) * axis, OPEN_JAW)] * 2
        return []
