"""The paper's depth and reconstruction metrics, gathered over stereo pairs."""

from collections import defaultdict

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

_QUERIES = 4000  # About this many points of a cloud find their nearest among all those of the other.
_BIN_EDGES_MM = np.geomspace(1e-4, 1e5, 20_000)  # A median to 0.1%, in memory that does not grow with the pairs.
_PER_PAIR = ("abs_rel", "delta_1.25", "rmse_mm", "accuracy_mm", "completeness_mm", "overall_mm")


def fill_gaps(depth: np.ndarray) -> np.ndarray:
    """Each pixel without an estimate takes the nearest one, or zero if there is none."""
    missing = ~np.isfinite(depth)
    if missing.all():
        return np.zeros_like(depth)
    return depth[tuple(distance_transform_edt(missing, return_distances=False, return_indices=True))]


def _mean_distance(points: np.ndarray, cloud: np.ndarray) -> float:
    if len(points) > _QUERIES:
        points = points[np.random.default_rng(0).choice(len(points), _QUERIES, replace=False)]
    return float(KDTree(cloud, 64, balanced_tree=False, compact_nodes=False).query(points)[0].mean())


class DepthScores:
    """Each metric is a mean over the pairs, as in the paper. The instruments' errors are over all of their pixels."""

    def __init__(self) -> None:
        self._pairs: dict[str, list[float]] = defaultdict(list)
        self._instrument_counts = np.zeros(len(_BIN_EDGES_MM) + 1, np.int64)
        self._instrument_sum_mm = 0.0

    def add(self, depth: np.ndarray, truth: np.ndarray, rays: np.ndarray, on_instrument: np.ndarray) -> None:
        """One pair's N pixels: finite depths in metres, and the (N, 3) points at z = 1 that they see."""
        if not len(truth):
            return
        error_mm = 1000 * np.abs(depth - truth)
        cloud, true_cloud = (1000 * rays * z[:, None] for z in (depth, truth))
        accuracy, completeness = _mean_distance(cloud, true_cloud), _mean_distance(true_cloud, cloud)
        values = (
            np.mean(np.abs(depth - truth) / truth),
            np.mean((depth < 1.25 * truth) & (truth < 1.25 * depth)),
            np.sqrt(np.mean(error_mm**2)),
            accuracy,
            completeness,
            (accuracy + completeness) / 2,
        )
        for name, value in zip(_PER_PAIR, values, strict=True):
            self._pairs[name].append(float(value))
        bins = np.searchsorted(_BIN_EDGES_MM, error_mm[on_instrument])
        self._instrument_counts += np.bincount(bins, minlength=len(self._instrument_counts))
        self._instrument_sum_mm += float(error_mm[on_instrument].sum())

    def summary(self, metric: bool) -> dict[str, float | None]:
        """None where there was no pixel to score, and for lengths that are not `metric`."""
        scores = {name: float(np.mean(self._pairs[name])) if self._pairs[name] else None for name in _PER_PAIR}
        below = self._instrument_counts.cumsum()
        median = float(_BIN_EDGES_MM.take(np.searchsorted(below, below[-1] / 2), mode="clip"))
        scores["instrument_mean_mm"] = self._instrument_sum_mm / int(below[-1]) if below[-1] else None
        scores["instrument_median_mm"] = median if below[-1] else None
        return {name: value if metric or not name.endswith("_mm") else None for name, value in scores.items()}
