"""What every simulated task offers."""

from typing import Protocol

from robot.interfaces import Predictor
from surgical3d.simulator import Simulator

EXPERT_RATE_HZ = 10.0


class Task(Protocol):
    """One episode: a scene drawn at random, and its score so far."""

    simulator: Simulator
    time_limit_s: float
    success: bool

    def expert(self) -> Predictor:
        """A scripted demonstrator, for `EXPERT_RATE_HZ` without blending. It reads the simulator's true state."""
