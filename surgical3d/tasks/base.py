"""What every simulated task offers."""

from typing import Protocol

from robot.interfaces import Predictor
from surgical3d.simulator import Simulator

EXPERT_RATE_HZ = 10.0


class Task(Protocol):
    """One episode: a scene drawn at random, and its score so far.

    The docstring of a task's module says what the task is and, after its first paragraph, what its physics simplifies.
    Reports print it beside the results.
    """

    simulator: Simulator
    time_limit_s: float

    @property
    def success(self) -> bool: ...

    @property
    def stages(self) -> dict[str, bool]:
        """Whether each stage has been reached, in order. The last is "whole", which equals `success`."""

    @property
    def failure(self) -> str | None:
        """What went wrong for good, in a few words, such as "cut the liver". It ends the episode."""

    def expert(self) -> Predictor:
        """A scripted demonstrator, for `EXPERT_RATE_HZ` without blending. It reads the simulator's true state."""


def has_ended(task: Task) -> bool:
    return task.success or task.failure is not None
