"""The curves behind an episode's findings, thinned to what a plot can show."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import cv2
import numpy as np

from robot.episode import Episode
from robot.errors import InputError
from robot.observation import LEFT, RIGHT
from sst.data.checks.endoscope import PictureShift
from sst.data.checks.lag import LAGS_S, LagFit, PictureMotion
from sst.data.checks.rates import Timing

_POINTS, _EYE_WIDTH = 600, 320
Curves = Mapping[str, np.ndarray]  # By label, (2, N): x, then y.


@dataclass(frozen=True)
class Traces:
    eyes: np.ndarray | None = None  # RGB, side by side.
    periods_ms: Curves = field(default_factory=dict)
    speeds: Curves = field(default_factory=dict)  # The arms' in mm/s, and the picture's scaled to theirs.
    lag_fits: Curves = field(default_factory=dict)  # Against milliseconds; the others are against seconds.
    jaws_deg: Curves = field(default_factory=dict)
    shifts_percent: Curves = field(default_factory=dict)


def episode_traces(
    episode: Episode,
    timings: Mapping[str, Timing],
    motion: PictureMotion | None,
    lag: LagFit,
    shift: PictureShift | None,
) -> Traces:
    time, eyes = episode.time, None
    with suppress(InputError, OSError):  # A damaged frame is a finding already.
        eyes = side_by_side([episode.rgb(eye, len(episode) // 2) for eye in (LEFT, RIGHT) if eye in episode.cameras])
    speeds = {
        name: _curve(
            _middles(time), 1000 * np.linalg.norm(np.diff(arm.measured_pose[:, :3, 3], axis=0), axis=1) / np.diff(time)
        )
        for name, arm in episode.arms.items()
    }
    if motion and any(motion.amounts):
        scale = max(1.0, *(curve[1].max() for curve in speeds.values())) / motion.speeds.max()
        speeds["picture"] = _curve(_middles(motion.time), scale * motion.speeds)
    tried = lag.fits > 0
    return Traces(
        eyes,
        {name: _curve(x.time[1:], 1000 * np.diff(x.time)) for name, x in timings.items()},
        speeds,
        {"fit": _curve(1000 * LAGS_S[tried], lag.fits[tried])} if tried.any() else {},
        {
            k: _curve(time, np.degrees(x.setpoint_jaw))
            for k, x in episode.arms.items()
            if np.isfinite(x.setpoint_jaw[0])
        },
        {LEFT: _curve(np.array(shift.time), 100 * np.array(shift.shifts))} if shift else {},
    )


def side_by_side(images: list[np.ndarray]) -> np.ndarray | None:
    if not images:
        return None
    size = (_EYE_WIDTH, int(np.clip(_EYE_WIDTH * images[0].shape[0] / images[0].shape[1], 1, 2 * _EYE_WIDTH)))
    return np.hstack([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images])


def _middles(times: np.ndarray) -> np.ndarray:
    return (times[:-1] + times[1:]) / 2


def _curve(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Keeps each stretch's lowest and highest point, so that one gap among thousands of frames still shows."""
    if len(x) > _POINTS:
        parts = np.array_split(np.arange(len(x)), _POINTS // 2)
        kept = np.unique([part[pick(y[part])] for part in parts for pick in (np.argmin, np.argmax)])
        x, y = x[kept], y[kept]
    return np.array([x, y])
