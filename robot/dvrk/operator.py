"""The person at the robot, and how their own motion is recorded."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from robot.frames import displacement
from robot.observation import Commander, Observation
from robot.safety import sizes

OUTCOMES = {"s": True, "success": True, "f": False, "failure": False}
ENDINGS = (*OUTCOMES, "q", "stop")
HOW_TO_END = "To end, enter s (success), f (failure) or q."
_MOVED = (1e-4, 2e-3, 5e-3)  # Metres, radians, and radians of the jaw.


class Operator(Protocol):
    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C or a signal has asked for the end. Read on the servo's thread too."""

    def say(self, message: str) -> None: ...

    def show(self, status: str) -> None:
        """A line that the next replaces."""

    def typed(self) -> list[str]:
        """The lines entered since the last call, stripped and in lower case. Never waits."""

    def ask(self, question: str) -> str | None:
        """Waits for a line. None if there can be no answer."""


def ask_outcome(operator: Operator, ending: str | None) -> bool | None:
    """`ending` is what the operator entered to end the episode, if anything."""
    if ending not in OUTCOMES and not operator.interrupted:
        ending = operator.ask("Outcome? Enter s for success, f for failure, or nothing if unknown.")
    return OUTCOMES.get(ending or "")


class Demonstration:
    """Marks a person's steps, from their first motion on: the wait before it is nothing to imitate."""

    def __init__(self) -> None:
        self._start: Observation | None = None
        self._begun = False

    def mark(self, observation: Observation, in_command: bool) -> Observation:
        """`in_command` is whether the person has the arms now, and the data can be trusted."""
        if not in_command or self._start is None:
            self._start, self._begun = observation if in_command else None, False
            return observation
        for name, arm in observation.arms.items():
            start = self._start.arms[name]
            moved = np.hstack(
                [*displacement(start.setpoint_pose, arm.setpoint_pose), arm.setpoint_jaw - start.setpoint_jaw]
            )
            self._begun |= bool((sizes(moved) > _MOVED).any())
        if not self._begun:
            return observation
        arms = {name: replace(arm, commander=Commander.DEMONSTRATOR) for name, arm in observation.arms.items()}
        return replace(observation, arms=arms)
