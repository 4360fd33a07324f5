"""The statistics by which LeRobot normalises a feature, in memory that does not grow with the dataset."""

import numpy as np

_PERCENTS = (1, 10, 50, 90, 99)
_MOST_KEPT = 100_000


class Statistics:
    """Of each column of all the rows added. Past `_MOST_KEPT` rows, the quantiles are those of a random sample."""

    def __init__(self, rows: np.ndarray) -> None:
        rows = rows.astype(float).reshape(len(rows), -1)
        self._count = len(rows)
        self._min, self._max, self._mean = rows.min(0), rows.max(0), rows.mean(0)
        self._squares = rows.var(0) * len(rows)  # Summed about the mean.
        self._kept, self._share = rows, 1.0

    def add(self, other: "Statistics") -> None:
        """`other` is one that nothing was added to."""
        count, shift = self._count + other._count, other._mean - self._mean
        self._squares = self._squares + other._squares + shift**2 * self._count * other._count / count
        self._mean = self._mean + shift * other._count / count
        self._min, self._max = np.minimum(self._min, other._min), np.maximum(self._max, other._max)
        self._count = count
        random = np.random.default_rng(count)
        self._kept = np.concatenate([self._kept, other._kept[random.random(other._count) < self._share]])
        while len(self._kept) > _MOST_KEPT:
            self._kept, self._share = self._kept[random.random(len(self._kept)) < 0.5], self._share / 2

    def described(self, frames: int, is_image: bool) -> dict[str, list]:
        """As LeRobot stores them: an image's have the shape (3, 1, 1)."""
        quantiles = np.percentile(self._kept, _PERCENTS, axis=0)
        values = {"min": self._min, "max": self._max, "mean": self._mean, "std": np.sqrt(self._squares / self._count)}
        values |= {f"q{percent:02d}": row for percent, row in zip(_PERCENTS, quantiles, strict=True)}
        shape = (-1, 1, 1) if is_image else (-1,)
        return {name: row.reshape(shape).tolist() for name, row in values.items()} | {"count": [frames]}
