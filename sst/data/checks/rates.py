"""The true rates of the arms' samples and of each camera, and the gaps in them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from robot.episode import Episode, follows_gap
from robot.episode_notices import GAP
from sst.data.checks.film import Film
from sst.data.checks.findings import RATE, Finding

ARMS = "arms"
RATE_TOLERANCE = 0.1
_DROPPED_PERIODS, _MAX_DROPPED = 1.7, 0.05
_MOVING_M_S = 0.003
_LONGEST_STUTTER_S = 0.45  # A picture that stays for longer is a freeze.


@dataclass(frozen=True)
class Timing:
    """Of one stream."""

    time: np.ndarray  # (N,) increasing
    gaps: np.ndarray  # (N,) whether a sample follows a gap
    stale: float  # The share of its frames that are copies of the one before, under a new stamp.

    @property
    def periods(self) -> np.ndarray:
        """Without the gaps."""
        return np.diff(self.time)[~self.gaps[1:]]

    @property
    def rate_hz(self) -> float:
        return float((1 - self.stale) / self.periods.mean()) if len(self.periods) else 0.0


def measure_timings(episode: Episode, films: Mapping[str, Film]) -> dict[str, Timing]:
    streams = {ARMS: (episode.time, 0.0)} | {name: (film.time, _stale(episode, film)) for name, film in films.items()}
    return {
        name: Timing(time, follows_gap(time, episode.info.rate_hz), stale) for name, (time, stale) in streams.items()
    }


def _stale(episode: Episode, film: Film) -> float:
    """Judged only while an arm moves: a codec repeats the frames of a still scene."""
    steps = [np.linalg.norm(np.diff(arm.measured_pose[:, :3, 3], axis=0), axis=1) for arm in episode.arms.values()]
    path = np.interp(film.time, episode.time, np.append(0, np.sum(steps, axis=0).cumsum()))
    picture = np.cumsum(~film.repeats) - 1
    shown_s = np.diff(film.time[~film.repeats], append=film.time[-1])[picture]
    judged = (np.diff(path) > _MOVING_M_S * np.diff(film.time)) & (shown_s[1:] < _LONGEST_STUTTER_S)
    return float(film.repeats[1:][judged].mean()) if judged.sum() >= 10 else 0.0


def timing_findings(episode: Episode, timings: Mapping[str, Timing]) -> Iterator[Finding]:
    """A camera that shares the arms' stamps shares their faults, which are reported once."""
    reader_saw_gaps = any(notice.kind == GAP for notice in episode.info.notices)
    for name, timing in timings.items():
        own_stamps = name == ARMS or not np.array_equal(timing.time, episode.time)
        what = "The recording" if name == ARMS else f"The {name} camera"
        if own_stamps and not reader_saw_gaps and (gaps := _unexplained_gaps(episode, timing)):
            start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
            count = "a gap" if len(gaps) == 1 else f"{len(gaps)} gaps, the longest"
            message = (
                f"{what} has {count} of {end - start:.2f} s, from {start:.2f} s. Training skips the motion across a "
                "gap. Record to a faster disk, or with less else running."
            )
            yield Finding(GAP, message, subject=name)
        if (own_stamps or timing.stale) and (fault := _rate_fault(timing, episode.info.rate_hz, name == ARMS)):
            message = f"{what}'s true rate is {timing.rate_hz:.1f} Hz: {fault}. Train at no more than that rate."
            yield Finding(RATE, message, subject=name)


def _unexplained_gaps(episode: Episode, timing: Timing) -> list[tuple[float, float]]:
    """With a stream's late start or early end, but without the waits of a robot that was held."""
    time, span = timing.time, episode.time[[0, -1]]
    gaps = [(time[index - 1], time[index]) for index in np.flatnonzero(timing.gaps)]
    gaps += [(a, b) for a, b in ((span[0], time[0]), (time[-1], span[1])) if b - a > max(1, 3 / episode.info.rate_hz)]
    slack = 1 / episode.info.rate_hz
    return [(a, b) for a, b in gaps if not any(a - slack <= hold.time <= b + slack for hold in episode.holds)]


def _rate_fault(timing: Timing, stated_hz: float, either_way: bool) -> str | None:
    if not len(timing.periods):
        return None
    if timing.stale > RATE_TOLERANCE:
        return f"{timing.stale:.0%} of its frames are copies of the one before"
    error = timing.rate_hz / stated_hz - 1
    if error < -RATE_TOLERANCE or (either_way and error > RATE_TOLERANCE):
        return f"the episode states {stated_hz:g} Hz"
    usual = np.median(timing.periods)
    if (late := np.mean(timing.periods > _DROPPED_PERIODS * usual)) > _MAX_DROPPED:
        return f"it runs at {1 / usual:.1f} Hz, but drops a sample after {late:.0%} of them"
    return None
