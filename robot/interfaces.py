"""The three things that the control loop joins: a robot, a clock and a predictor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from robot.keypoints import Keypoints
from robot.observation import Commander, Observation


@dataclass(frozen=True)
class ArmGoal:
    pose: np.ndarray  # 4x4, absolute, in the robot's pose frame
    jaw: float
    commander: Commander = Commander.POLICY


@dataclass(frozen=True)
class ActionChunk:
    """Future setpoints, encoded relative to the setpoints at the time of the image that they were predicted from."""

    actions: Mapping[str, np.ndarray]  # By arm, (steps, codec width). Row i is reached (i + 1) / rate_hz later.
    codec: str  # A key of `robot.actions.CODECS`.
    rate_hz: float
    commander: Commander = Commander.POLICY
    keypoints: Keypoints | None = None  # In that image. None from a predictor that does not look for any.


class Robot(Protocol):
    def observe(self) -> Observation: ...

    def command(self, goals: Mapping[str, ArmGoal], arrive_at: float) -> None:
        """Move the named arms' setpoints steadily, so that they reach their goals at the given time."""

    def hold(self) -> None:
        """Keep every setpoint where it is, the jaws' too."""


class Clock(Protocol):
    def now(self) -> float: ...

    def sleep_until(self, time: float) -> None: ...


class Predictor(Protocol):
    def reset(self) -> None:
        """Forget the previous episode."""

    def predict(self, observations: Sequence[Observation]) -> ActionChunk:
        """`observations` are the recent ones, oldest first, each with its arms as they were at its images' time."""
