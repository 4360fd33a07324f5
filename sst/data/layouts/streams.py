"""Separately stamped streams, as in a bag, to one episode with a step for each frame of the left eye."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from robot import episode_notices as kinds
from robot.episode import CameraTrack, Episode, FrameSelection, spanned
from robot.episode_notices import Notice, RecordingError
from robot.frames import interpolate
from robot.observation import LEFT, RIGHT, Commander
from robot.timing import SAME_TIME_S, locate, mix, nearest
from sst.data.layouts.assembly import About, ArmColumns, chosen_arms, make_episode, usual_period
from sst.data.reading import ReadSettings

MAX_STEP_BACK_S = 0.25
_GAP_PERIODS = 2.5
_MAX_WRIST_AGE_S, _MIN_WRIST_SHARE = 0.5, 0.9  # A wrist camera needs a frame this near to this share of the steps.


@dataclass(frozen=True)
class Stream:
    """N samples in the order recorded. Stamps may repeat, step back, or be zero, which marks a sample invalid."""

    name: str  # As the user knows it, such as a topic.
    stamps_ns: np.ndarray  # (N,) int64
    values: Any  # Poses (N, 4, 4), jaws (N,) or joints (N, 6), in metres and radians; or a lazy Sequence[bytes].


@dataclass(frozen=True)
class ArmStreams:
    measured_pose: Stream
    setpoint_pose: Stream | None = None
    measured_jaw: Stream | None = None
    setpoint_jaw: Stream | None = None
    joints: Stream | None = None


def episode_from_streams(
    about: About,
    settings: ReadSettings,
    arms: Mapping[str, ArmStreams],
    cameras: Mapping[str, Stream],
    endoscope_pose: Stream | None = None,
) -> Episode:
    """Motion is interpolated to each left frame's capture, and other cameras give their nearest frame.

    Without a left eye, the steps are the first arm's samples. They span the time in which the eyes, poses and jaws
    all ran. A stream with under two valid samples counts as absent. Every repair becomes a notice.
    """
    source, notices = about.source, list(about.notices)
    ordered = {
        name: {part: found for part, stream in vars(arm).items() if (found := _ordered(source, stream, notices))}
        for name, arm in chosen_arms(source, arms, settings).items()
    }
    for name in [name for name, parts in ordered.items() if "measured_pose" not in parts]:
        notices.append(Notice(kinds.ARM_LEFT_OUT, f"Leaving out {name}: it has no valid poses."))
        del ordered[name]
    ordered = chosen_arms(source, ordered, settings)
    videos = {name: found for name, stream in cameras.items() if (found := _ordered(source, stream, notices))}
    needed = [videos[eye] for eye in (LEFT, RIGHT) if eye in videos]
    motion = [stream for parts in ordered.values() for part, stream in parts.items() if part != "joints"]
    stamps = _steps(source, videos.get(LEFT, motion[0]), needed, motion, notices)
    start_ns = int(stamps[0])
    time = (stamps - start_ns) / 1e9
    period = usual_period(source, time)

    commander = np.full(len(time), Commander.DEMONSTRATOR, np.uint8)
    for stream in needed + motion:
        commander[_paused(stream, start_ns, time, period, notices)] = Commander.HOLD
    tracks = {name: _camera(video, start_ns, time) for name, video in videos.items()}
    for name in sorted(cameras.keys() - {LEFT, RIGHT}):
        if name not in tracks or np.mean(np.abs(tracks[name].time - time) < _MAX_WRIST_AGE_S) < _MIN_WRIST_SHARE:
            message = f"{cameras[name].name} has {len(cameras[name].stamps_ns)} images, which miss much of the episode."
            notices.append(Notice(kinds.CAMERA_LEFT_OUT, f"Leaving out a wrist camera. {message}"))
            tracks.pop(name, None)
    columns = {
        name: ArmColumns(**{part: _at(stream, start_ns, time) for part, stream in parts.items()}, commander=commander)
        for name, parts in ordered.items()
    }
    endoscope = _ordered(source, endoscope_pose, notices)
    return make_episode(
        replace(about, notices=tuple(dict.fromkeys(notices))),
        settings,
        time,
        columns,
        tracks,
        start_ns=start_ns,
        endoscope_pose=_at(endoscope, start_ns, time) if endoscope else None,
    )


def _ordered(source: Path, stream: Stream | None, notices: list[Notice]) -> Stream | None:
    """Its valid samples by increasing stamp, with the last of those that share one."""
    if stream is None:
        return None
    valid = np.flatnonzero(stream.stamps_ns > 0)
    stamps = stream.stamps_ns[valid]
    behind = np.maximum.accumulate(stamps) - stamps
    if behind.max(initial=0) > MAX_STEP_BACK_S * 1e9:
        raise RecordingError(
            f"{source}: the stamps of {stream.name} step back by {behind.max() / 1e9:.3g} s at sample "
            f"{valid[behind.argmax()]}, as when a clock is reset. Cut the recording there.",
            kinds.STAMPS_STEP_BACK,
        )
    distinct, from_end = np.unique(stamps[::-1], return_index=True)
    for kind, count, what in (
        (kinds.INVALID_SAMPLES, len(stream.stamps_ns) - len(valid), "are stamped zero, and are left out"),
        (kinds.STAMPS_STEP_BACK, np.count_nonzero(behind), "have stamps that step back, and are put in order"),
        (kinds.STAMPS_REPEAT, len(valid) - len(distinct), "repeat a stamp, and replace the sample that had it"),
    ):
        if count:
            notices.append(Notice(kind, f"{count} of {len(stream.stamps_ns)} samples of {stream.name} {what}."))
    if len(distinct) < 2:
        return None
    kept = valid[::-1][from_end]
    values = stream.values[kept] if isinstance(stream.values, np.ndarray) else FrameSelection(stream.values, kept)
    return Stream(stream.name, distinct, values)


def _steps(
    source: Path, clock: Stream, eyes: Sequence[Stream], motion: Sequence[Stream], notices: list[Notice]
) -> np.ndarray:
    """The stamps of `clock` at which every stream has begun, and none has ended. An eye may be half a frame off."""
    streams = [*eyes, *motion]
    slack = [int(np.median(np.diff(eye.stamps_ns)) / 2) for eye in eyes] + [int(SAME_TIME_S * 1e9)] * len(motion)
    starts = np.array([stream.stamps_ns[0] for stream in streams]) - slack
    ends = np.array([stream.stamps_ns[-1] for stream in streams]) + slack
    stamps = clock.stamps_ns[(clock.stamps_ns >= starts.max()) & (clock.stamps_ns <= ends.min())]
    last_in, first_out = streams[starts.argmax()].name, streams[ends.argmin()].name
    if len(stamps) < 2:
        raise RecordingError(
            f"{source}: {first_out} ends before {last_in} is under way ({(starts.max() - ends.min()) / 1e9:.3g} s "
            "apart). Check that they were stamped by one clock.",
            kinds.STAMPS,
        )
    if lost := len(clock.stamps_ns) - len(stamps):
        message = f"Leaving out {lost} of {len(clock.stamps_ns)} samples of {clock.name}"
        notices.append(Notice(kinds.TRIMMED, f"{message}, from before {last_in} began or after {first_out} ended."))
    first, margin = motion[0], int(np.median(np.diff(stamps)))
    if lost := int(np.sum((first.stamps_ns <= stamps[0] - margin) | (first.stamps_ns >= stamps[-1] + margin))):
        message = f"Leaving out {lost} of {len(first.stamps_ns)} samples of {first.name}"
        notices += [] if first is clock else [Notice(kinds.TRIMMED, f"{message}, from before or after the video.")]
    return stamps


def _paused(stream: Stream, start_ns: int, time: np.ndarray, period: float, notices: list[Notice]) -> np.ndarray:
    """Whether the motion up to each step crosses a gap in this stream."""
    times = (stream.stamps_ns - start_ns) / 1e9
    periods = np.diff(times, prepend=times[0])
    gaps = periods > _GAP_PERIODS * max(float(np.median(periods[1:])), period)
    gaps &= (times > time[0]) & (times - periods < time[-1])
    if gaps.any():
        longest = np.where(gaps, periods, 0).argmax()
        message = (
            f"the longest of {periods[longest]:.2f} s, up to {times[longest]:.2f} s. No motion in them is imitated."
        )
        notices.append(Notice(kinds.GAP, f"{stream.name} has {gaps.sum()} gaps, {message}"))
    return spanned(gaps, times, time)


def _at(stream: Stream, start_ns: int, time: np.ndarray) -> np.ndarray:
    before, after, fraction = locate((stream.stamps_ns - start_ns) / 1e9, time)
    if stream.values.ndim == 3:
        return interpolate(stream.values[before], stream.values[after], fraction)
    return mix(stream.values[before].T, stream.values[after].T, fraction).T


def _camera(stream: Stream, start_ns: int, time: np.ndarray) -> CameraTrack:
    times = (stream.stamps_ns - start_ns) / 1e9
    chosen = nearest(times, time)
    return CameraTrack(FrameSelection(stream.values, chosen), times[chosen])
