"""Finding instants among increasing sample times."""

import numpy as np
from numpy.typing import ArrayLike

SAME_TIME_S = 1e-6  # Times this close are one instant, so that rounding never moves an event by a whole tick.


def locate(times: np.ndarray, at: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The samples before and after each instant, and the fraction of the way between them.

    On a sample, or beyond either end, both indices are that sample's and the fraction is 0.
    """
    at = np.asarray(at, float)
    before = np.maximum(np.searchsorted(times, at + SAME_TIME_S) - 1, 0)
    elapsed = at - times[before]
    between = (elapsed > SAME_TIME_S) & (before < len(times) - 1)
    after = before + between
    return before, after, between * elapsed / np.where(between, times[after] - times[before], 1.0)


def nearest(times: np.ndarray, at: ArrayLike) -> np.ndarray:
    before, after, fraction = locate(times, at)
    return np.where(fraction > 0.5, after, before)


def mix(start: ArrayLike, end: ArrayLike, fraction: ArrayLike) -> np.ndarray:
    return np.add(start, np.multiply(fraction, np.subtract(end, start)))
