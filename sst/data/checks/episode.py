"""Every check of one episode."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from robot import episode_notices as kinds
from robot.episode import Episode
from robot.episode_notices import Notice
from robot.errors import InputError
from robot.observation import LEFT, RIGHT
from robot.timing import nearest
from sst.data.checks.arms import activity_findings, unit_findings
from sst.data.checks.cameras import BOTH_EYES, camera_findings
from sst.data.checks.endoscope import PictureShift, endoscope_findings
from sst.data.checks.film import Film, read_film
from sst.data.checks.findings import FROZEN, MOVING_ENDOSCOPE, RATE, Finding, Severity
from sst.data.checks.lag import LagFit, PictureMotion, fit_lag, lag_findings
from sst.data.checks.rates import measure_timings, timing_findings
from sst.data.checks.stereo import stereo_findings
from sst.data.checks.traces import Traces, episode_traces
from sst.evaluation.errors import moving_arms

_MOMENTS, _LATER_S = 8, 0.1
_MAX_TRIMMED = 0.2
_HARMLESS = (kinds.TRIMMED, kinds.NO_POSE_FRAME, kinds.ROWS_WITHOUT_IMAGES)


@dataclass(frozen=True)
class Measures:
    """What is compared between episodes, and tabulated."""

    task: str
    steps: int
    duration_s: float
    rates_hz: Mapping[str, float]  # Of the arms' samples, and of each camera.
    lag_ms: int | None
    moving_arms: Sequence[str]
    idle_arms: Sequence[str]


@dataclass(frozen=True)
class Checked:
    """An episode, a folder of stereo pairs, or something that could not be read."""

    source: Path
    findings: Sequence[Finding]
    measures: Measures | None = None
    traces: Traces = field(default_factory=Traces)


def check_one(episode: Episode, calibration_files: Sequence[Path] = ()) -> Checked:
    findings = [_from_notice(notice) for notice in episode.info.notices]
    findings += [*unit_findings(episode), *activity_findings(episode)]
    watchers = (PictureMotion(episode), PictureShift(episode)) if LEFT in episode.cameras else None
    films: dict[str, Film] = {}
    for name in episode.cameras:
        try:
            films[name] = read_film(episode, name, watchers=watchers if watchers and name == LEFT else ())
        except (InputError, OSError) as error:
            findings.append(Finding(kinds.UNREADABLE, str(error), "blocking", name))
    motion, shift = watchers if watchers and LEFT in films else (None, None)
    timings = measure_timings(episode, films)
    findings += [*timing_findings(episode, timings), *endoscope_findings(episode, shift)]
    lag = fit_lag(episode, motion, timings[LEFT].rate_hz) if motion else LagFit()

    found = {finding.kind for finding in findings}
    if not found & {kinds.UNREADABLE, kinds.MISSING_EYE, kinds.NO_IMAGES}:
        findings += (faults := camera_findings(episode, films, lag.lag_s or 0.0))
        frozen = {fault.subject for fault in faults if fault.kind == FROZEN}
        findings = [x for x in findings if not (x.kind in (RATE, kinds.GAP) and x.subject in frozen)]
        if frozen & {LEFT, BOTH_EYES}:
            lag = replace(lag, lag_s=None)  # A picture that stalls and then catches up looks late.
        if motion and not any(fault.severity == "blocking" for fault in faults):
            findings += _stereo(episode, motion, calibration_files, MOVING_ENDOSCOPE not in found)
    findings += lag_findings(lag) if motion else ()

    moving = moving_arms(episode)
    measures = Measures(
        episode.info.task,
        len(episode),
        round(float(episode.time[-1] - episode.time[0]), 3),
        {name: round(timing.rate_hz, 2) for name, timing in timings.items()},
        None if lag.lag_s is None else round(1000 * lag.lag_s),
        moving,
        [name for name in episode.arms if name not in moving],
    )
    traces = episode_traces(episode, timings, motion, lag, shift)
    return Checked(episode.source, [replace(x, episode=str(episode.source)) for x in findings], measures, traces)


def _from_notice(notice: Notice) -> Finding:
    """Every bag loses a few samples at its ends. Losing many means that a stream began late or died."""
    lost = re.match(r"Leaving out (\d+) of (\d+) samples", notice.message)
    harmless = notice.kind in _HARMLESS and not (lost and int(lost[1]) > _MAX_TRIMMED * int(lost[2]))
    severity: Severity = "note" if harmless else "warning"
    return Finding(notice.kind, notice.message, "blocking" if notice.kind in kinds.BLOCKING else severity)


def _stereo(episode: Episode, motion: PictureMotion, calibration_files: Sequence[Path], still: bool) -> list[Finding]:
    """At moments that share the picture's motion evenly, so that a long pause does not take them all."""
    moved = np.append(0, np.cumsum(motion.amounts))
    at = np.searchsorted(moved, (np.arange(_MOMENTS) + 0.5) / _MOMENTS * moved[-1]) - 1
    steps = np.unique(np.array(motion.steps)[at.clip(0)])
    time = episode.cameras[LEFT].time
    after = np.maximum(nearest(time, time[steps] + _LATER_S), np.minimum(steps + 1, len(episode) - 1))
    pairs = [(episode.rgb(LEFT, step), episode.rgb(RIGHT, step)) for step in steps]
    wanted = still and not episode.info.calibration and not calibration_files
    later = [episode.rgb(LEFT, step) for step in after] if wanted else []
    return stereo_findings(pairs, episode.info.calibration, calibration_files, later)
