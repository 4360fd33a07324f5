"""The means and scales that turn physical states and actions into a policy's numbers, and back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sst.data.samples import Samples

_BLOCK_ACTIONS = 100_000


@dataclass(frozen=True)
class Scaling:
    mean: np.ndarray
    scale: np.ndarray

    def normalise(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.mean) / self.scale).astype(np.float32)

    def restore(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.mean

    def to_json(self) -> dict[str, list[float]]:
        return {"mean": self.mean.tolist(), "scale": self.scale.tolist()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any], width: int) -> "Scaling":
        mean, scale = values = np.array([data["mean"], data["scale"]], float).reshape(2, width)
        if not np.isfinite(values).all() or (scale <= 0).any():
            raise ValueError("statistics must be finite, and their scales positive")
        return cls(mean, scale)


def state_scaling(samples: Samples) -> Scaling:
    jaw_floor = samples.codec.scale_floor[-1]
    return Scaling(samples.states.mean(0), np.maximum(samples.states.std(0), jaw_floor))


def action_scaling(samples: Samples) -> Scaling:
    """Over the valid actions of every chunk. The floors keep a nearly constant column from being magnified."""
    totals = [[(valid * actions**power).sum((0, 1)) for power in (0, 1, 2)] for actions, valid in _blocks(samples)]
    count, total, squares = np.sum(totals, 0)
    mean = total / count
    floor = np.resize(samples.codec.scale_floor, mean.shape)
    return Scaling(mean, np.sqrt(np.maximum(squares / count - mean**2, floor**2)))


def bounded_action_scaling(samples: Samples) -> Scaling:
    """Puts every valid action within [-1, 1], with the same floors."""
    ends = [
        [np.where(valid, x, -np.inf).max((0, 1)) for x in (actions, -actions)] for actions, valid in _blocks(samples)
    ]
    greatest, least = np.max(ends, 0) * [[1], [-1]]
    floor = np.resize(samples.codec.scale_floor, least.shape)
    return Scaling((greatest + least) / 2, np.maximum((greatest - least) / 2, floor))


def _blocks(samples: Samples) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    block = _BLOCK_ACTIONS // samples.steps
    for first in range(0, len(samples), block):
        yield samples.actions(np.arange(first, min(first + block, len(samples))))
