"""What a trial is measured by, besides its outcome."""

from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import binomtest

from robot.episode import Episode
from robot.interfaces import ActionChunk, Predictor
from robot.observation import Observation

if TYPE_CHECKING:
    import torch

_JERK_STEP_S = 0.1  # The same whatever the policy's rate, since differences over shorter steps see more noise.


def wilson_interval(successes: int, trials: int) -> list[float]:
    return [float(end) for end in binomtest(successes, trials).proportion_ci(0.95, "wilson")]


def rms_jerk(time: np.ndarray, positions: np.ndarray) -> float | None:
    """Of (T, arms, 3) positions, in m/s³. An arm that stands still adds nothing. None for under four samples."""
    even = np.arange(time[0], time[-1] + 1e-6, _JERK_STEP_S)
    if len(even) < 4:
        return None
    paths = np.array([np.interp(even, time, path) for path in positions.reshape(len(time), -1).T])
    return float(np.sqrt(np.square(np.diff(paths, 3)).sum(0).mean()) / _JERK_STEP_S**3)


def tool_jerk(episode: Episode) -> float | None:
    return rms_jerk(episode.time, np.stack([arm.measured_pose[:, :3, 3] for arm in episode.arms.values()], 1))


def describe_device(device: "torch.device") -> str:
    import torch  # The expert's trials need none.

    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return "one CPU thread" if threads == 1 else f"{threads} CPU threads"


class Timed:
    """A predictor that keeps the real time that each prediction took."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.seconds: list[float] = []

    def reset(self) -> None:
        self._predictor.reset()

    def predict(self, observations: Sequence[Observation]) -> ActionChunk:
        start = perf_counter()
        chunk = self._predictor.predict(observations)
        self.seconds.append(perf_counter() - start)
        return chunk
