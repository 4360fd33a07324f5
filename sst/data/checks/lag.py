"""How late the video is, from when the picture moves and when the arms do.

A lag of L means that the frame stamped t shows the arms as they were at t - L.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import nnls

from robot.episode import Episode
from robot.frames import displacement
from robot.observation import LEFT
from sst.data.checks.film import optical_flow
from sst.data.checks.findings import LAG, NOT_CHECKED, Finding

LAGS_S = np.arange(-300, 301) / 100
_INTERVAL_S = 0.06  # Between compared frames, at least. Nearer ones differ by little but noise.
_MIN_INTERVALS, _MIN_FIT = 15, 0.3
_RIVAL_S = 0.5  # A lag this far from the best is another explanation, rather than the same one.
_INDEPENDENT_HZ = 3.0  # Motion is smooth, so it gives only about this many separate measurements a second.
_CLEAR, _LIKELY = 6.0, 2.0  # Twice the logarithm of a ratio of likelihoods.
_NEGLIGIBLE_FRAMES, _NEGLIGIBLE_S = 0.55, 0.03  # The play in an arm's cables alone makes it look some 20 ms late.


class PictureMotion:
    """Watches the left eye. `amounts[i]` is the mean motion in pixels from `steps[i]` to `steps[i + 1]`."""

    def __init__(self, episode: Episode) -> None:
        self._time = episode.cameras[LEFT].time
        self.steps: list[int] = []
        self.amounts: list[float] = []

    def __call__(self, step: int, grey: np.ndarray) -> None:
        if self.steps and self._time[step] - self._time[self.steps[-1]] < _INTERVAL_S:
            return
        if self.steps:
            flow = optical_flow(self._last, grey).reshape(-1, 2) if grey.shape == self._last.shape else np.zeros((1, 2))
            # What the whole picture does is the endoscope's motion, and not the arms'.
            self.amounts.append(float(np.linalg.norm(flow - np.median(flow[::7], axis=0), axis=1).mean()))
        self._last: np.ndarray = grey
        self.steps.append(step)

    @property
    def time(self) -> np.ndarray:
        return self._time[self.steps]

    @property
    def speeds(self) -> np.ndarray:
        return np.array(self.amounts) / np.diff(self.time)


@dataclass(frozen=True)
class LagFit:
    # At each of `LAGS_S`, the share of the picture's motion that the arms explain.
    fits: np.ndarray = field(default_factory=lambda: np.zeros(len(LAGS_S)))
    lag_s: float | None = None  # None unless one lag is clearly the best.
    matters: bool = False  # Whether it is clearly not zero.


def fit_lag(episode: Episode, motion: PictureMotion, rate_hz: float) -> LagFit:
    """At each lag, fits the picture's speed as a sum of the arms' speeds, which needs no calibration.

    `rate_hz` is the video's true rate.
    """
    lags, fits, paths = LAGS_S, np.zeros(len(LAGS_S)), _paths(episode)
    if len(motion.amounts) < _MIN_INTERVALS or not len(paths):
        return LagFit(fits)
    # Square roots let starts and stops count for as much as the fastest stretch.
    time, seen = motion.time, np.sqrt(motion.speeds)
    for index, lag in enumerate(lags):
        at = time - lag
        inside = (at[:-1] >= episode.time[0]) & (at[1:] <= episode.time[-1])
        if inside.sum() >= max(_MIN_INTERVALS, len(inside) / 2):
            speeds = np.diff([np.interp(at, episode.time, path) for path in paths]) / np.diff(at)
            fits[index] = _explained(np.sqrt(speeds.clip(0).T[inside]), seen[inside])
    best = fits.argmax()

    def evidence(rival: float) -> float:
        return _INDEPENDENT_HZ * (time[-1] - time[0]) * np.log((1.001 - rival) / (1.001 - fits[best]))

    at_limit = best in (0, len(lags) - 1) or not fits[best - 1 : best + 2].all()
    if at_limit or fits[best] < _MIN_FIT or evidence(fits[np.abs(lags - lags[best]) > _RIVAL_S].max()) < _CLEAR:
        return LagFit(fits)
    negligible = max(_NEGLIGIBLE_S, _NEGLIGIBLE_FRAMES / rate_hz)
    matters = abs(lags[best]) > negligible and evidence(fits[len(lags) // 2]) > _LIKELY
    return LagFit(fits, float(lags[best]), bool(matters))


def _paths(episode: Episode) -> np.ndarray:
    """(parts, T): how far each arm has travelled, turned, and worked its jaw by each step, for those that do."""
    steps = []
    for arm in episode.arms.values():
        steps += [np.linalg.norm(x, axis=1) for x in displacement(arm.measured_pose[:-1], arm.measured_pose[1:])]
        steps.append(np.abs(np.diff(arm.measured_jaw)))
    paths = np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0)))
    return paths[paths[:, -1] > 1e-4]


def _explained(causes: np.ndarray, effect: np.ndarray) -> float:
    """Never quite zero, which stands for a lag that was not tried."""
    effect = effect - effect.mean()
    residual = nnls(causes - causes.mean(axis=0), effect)[1]
    return max(1e-9, 1 - (residual**2 + 1e-12) / (effect @ effect + 1e-12))


def lag_findings(fit: LagFit) -> Iterator[Finding]:
    if fit.lag_s is None:
        message = "The video's lag is unmeasured. That needs some seconds of a tool starting and stopping in view."
        yield Finding(NOT_CHECKED, message, "note", "lag")
    elif fit.matters:
        ms = round(1000 * fit.lag_s)
        message = (
            f"The video {'lags behind' if ms > 0 else 'runs ahead of'} the arms' motion by {abs(ms)} ms. "
            f"`sst-data import --lag-ms {ms}` corrects that lag."
        )
        yield Finding(LAG, message)
