"""Which arm holds which instrument. Each passes through a fixed port, so its shaft enters the view from one side."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from robot.camera import Size
from sst.instruments.stereo import in_view

_CANDIDATES = np.radians(np.arange(-180, 180, 5))
_SPREAD = np.radians(20)  # Of one arm's bearings as it works.
_LEAST_SHARE = 0.1  # Of the commonest bearing's count.
_APART = 3  # The steps over which motion is compared, which is more than a camera lags.
_LEAST_AGREEMENT = 0.2


def tip_pixels(tools: np.ndarray, tips: list[int]) -> np.ndarray:
    return tools["pixel"][..., tips, :].mean(-2)


def bearings_of(tools: np.ndarray, tips: list[int], size: Size) -> np.ndarray:
    """From (..., K) sightings, the angle in the image from each tool towards its shaft. NaN where there is no tool.

    One that shows nothing but its tips comes from the side that they are on.
    """
    tip, shown = tip_pixels(tools, tips), in_view(tools)
    offsets = np.where(shown[..., None], tools["pixel"] - tip[..., None, :], 0)
    offsets[..., tips, :] = 0
    farthest = np.take_along_axis(offsets, np.linalg.norm(offsets, axis=-1).argmax(-1)[..., None, None], -2)[..., 0, :]
    middle = offsets.sum(-2) / np.maximum(shown.sum(-1, keepdims=True), 1)
    towards = np.where(farthest.any(-1, keepdims=True), farthest - middle, tip - np.divide(size[::-1], 2))
    return np.arctan2(towards[..., 1], towards[..., 0])


def angle_between(a: np.ndarray, b: np.ndarray | float) -> np.ndarray:
    return abs((a - b + np.pi) % (2 * np.pi) - np.pi)


def fit_bearings(
    sightings: Sequence[np.ndarray],
    positions: Mapping[str, Sequence[np.ndarray]],
    idle: Sequence[str],
    tips: list[int],
    size: Size,
) -> dict[str, float]:
    """Each arm's usual bearing: that of the instrument which moves when the arm does. An arm without one is left out.

    Each episode has (steps, tools, K) `sightings`, and each moving arm its (steps, 3) `positions`. The `idle` arms take
    the instruments that follow no arm, so that those are not mistaken for a moving one's.
    """
    seen = bearings_of(np.concatenate(sightings), tips, size)
    seen = seen[np.isfinite(seen)]
    counts = np.array([np.exp(-0.5 * (angle_between(seen, angle) / _SPREAD) ** 2).sum() for angle in _CANDIDATES])
    peaks = _CANDIDATES[
        (counts > np.roll(counts, 1)) & (counts >= np.roll(counts, -1)) & (counts > _LEAST_SHARE * counts.max())
    ]
    arms = [*positions, *idle]
    agreement = np.full((len(arms), len(peaks)), _LEAST_AGREEMENT)
    for column, peak in enumerate(peaks):
        moved = _travel([_path(tools, tips, size, peak) for tools in sightings])
        agreement[: len(positions), column] = [_correlation(moved, _travel(paths)) for paths in positions.values()]
    pairs = zip(*linear_sum_assignment(agreement, maximize=True), strict=True)
    return {arms[arm]: float(peaks[peak]) for arm, peak in pairs if agreement[arm, peak] >= _LEAST_AGREEMENT}


def _path(tools: np.ndarray, tips: list[int], size: Size, bearing: float) -> np.ndarray:
    """(steps, 2): the tip of the instrument that comes from about there."""
    off = np.nan_to_num(angle_between(bearings_of(tools, tips, size), bearing), nan=np.pi)
    nearest = tip_pixels(tools[np.arange(len(tools)), off.argmin(1)], tips)
    return np.where(off.min(1, keepdims=True) < 2 * _SPREAD, nearest, np.nan)


def _travel(paths: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.linalg.norm(path[_APART:] - path[:-_APART], axis=1) for path in paths])


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Of their ranks, where `a` is known."""
    a, b = (rankdata(x[np.isfinite(a)]) - (np.isfinite(a).sum() + 1) / 2 for x in (a, b))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))
