"""One recording, in memory. Every reader gives this, whatever the layout on disk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from robot.camera import StereoCalibration
from robot.episode_notices import NO_JAW, STAMPS_STEP_BACK, UNREADABLE, Notice, RecordingError
from robot.errors import InputError
from robot.frames import interpolate
from robot.images import decode_image
from robot.observation import LEFT, ArmState, Commander, Image, Observation
from robot.timing import SAME_TIME_S, locate, mix, nearest

MAX_STEPS = 1_000_000  # Nine hours at 30 Hz.
_GAP_PERIODS, _GAP_S = 2.5, 0.5  # Samples further apart than either have a gap between them.


@dataclass(frozen=True)
class Hold:
    """A real robot was stopped, and waited for a new enable."""

    time: float
    reason: str


@dataclass(frozen=True)
class EpisodeInfo:
    task: str
    pose_frame: str  # The frame that the poses are reported in, such as "ECM".
    rate_hz: float
    calibration: StereoCalibration | None = None
    has_setpoints: bool = True  # Without them, the measured values stand in.
    start_ns: int = 0  # Since the epoch; the episode's times are seconds after this.
    success: bool | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()  # What its reader repaired or found missing.


@dataclass(frozen=True)
class ArmTrack:
    """`ArmState` over T steps. `commander[t]` made the motion from step t - 1 to step t."""

    measured_pose: np.ndarray  # (T, 4, 4)
    setpoint_pose: np.ndarray
    measured_jaw: np.ndarray  # (T,)
    setpoint_jaw: np.ndarray
    commander: np.ndarray
    joints: np.ndarray | None = None  # (T, 6)

    def state(self, step: int) -> ArmState:
        return ArmState(
            self.measured_pose[step],
            self.setpoint_pose[step],
            float(self.measured_jaw[step]),
            float(self.setpoint_jaw[step]),
            None if self.joints is None else self.joints[step],
            Commander(self.commander[step]),
        )


@dataclass(frozen=True)
class CameraTrack:
    """`frames[t]` is the newest image at step t, still compressed, read only when asked for."""

    frames: Sequence[bytes]
    time: np.ndarray  # (T,) of capture


@dataclass(frozen=True)
class Episode:
    source: Path
    info: EpisodeInfo
    time: np.ndarray  # (T,) increasing
    arms: Mapping[str, ArmTrack]
    cameras: Mapping[str, CameraTrack]
    endoscope_pose: np.ndarray | None = None  # (T, 4, 4)
    holds: tuple[Hold, ...] = ()

    def __len__(self) -> int:
        return len(self.time)

    def rgb(self, camera: str, step: int) -> np.ndarray:
        return decode_image(self.cameras[camera].frames[step], f"{self.source}: the {camera} frame at step {step}")

    def observation(self, step: int) -> Observation:
        return Observation(
            float(self.time[step]),
            {name: Image(self.rgb(name, step), float(track.time[step])) for name, track in self.cameras.items()},
            {name: track.state(step) for name, track in self.arms.items()},
            None if self.endoscope_pose is None else self.endoscope_pose[step],
        )


def check_episode(episode: Episode) -> None:
    """Raise an `InputError` for the first wrong shape, non-finite number or time out of order. Reads no frame."""
    steps = len(episode)

    def refuse(cause: str, kind: str = UNREADABLE) -> RecordingError:
        return RecordingError(f"{episode.source}: {cause}. Repair this episode, or move it out of the dataset.", kind)

    def require(good: np.ndarray, what: str, fault: str, kind: str = UNREADABLE) -> None:
        if not good.all():
            raise refuse(f"{what} {fault} at step {np.argwhere(~good)[0, 0]}", kind)

    def check(values: np.ndarray | None, what: str, *shape: int) -> None:
        if values is None:
            return
        if values.shape != (steps, *shape):
            raise refuse(f"{what} has shape {values.shape}, not {(steps, *shape)}")
        require(np.isfinite(values), what, "is NaN, infinite or invalid")

    if not 0 < steps <= MAX_STEPS:
        raise refuse(f"it has {steps:,} steps, and an episode needs from 1 to {MAX_STEPS:,}")
    if not episode.arms:
        raise refuse("it has no arm")
    if not 0 < episode.info.rate_hz < np.inf:
        raise refuse(f"its rate is {episode.info.rate_hz} Hz")
    check(episode.time, "the time")
    require(np.diff(episode.time, prepend=-np.inf) > 0, "the time", "does not increase", STAMPS_STEP_BACK)
    check(episode.endoscope_pose, "the endoscope's pose", 4, 4)
    for name, arm in episode.arms.items():
        check(arm.measured_pose, f"{name}'s measured pose", 4, 4)
        check(arm.setpoint_pose, f"{name}'s setpoint pose", 4, 4)
        if not any(notice.kind == NO_JAW for notice in episode.info.notices):
            check(arm.measured_jaw, f"{name}'s measured jaw")
            check(arm.setpoint_jaw, f"{name}'s setpoint jaw")
        check(arm.joints, f"{name}'s joint vector", 6)
        check(arm.commander, f"{name}'s commander")
        require(np.isin(arm.commander, list(Commander)), f"{name}'s commander", "is unknown")
    for name, camera in episode.cameras.items():
        check(camera.time, f"the {name} camera's time")
        require(np.diff(camera.time, prepend=-np.inf) >= 0, f"the {name} camera's time", "steps back", STAMPS_STEP_BACK)
        if len(camera.frames) != steps:
            raise refuse(f"the {name} camera has {len(camera.frames)} frames for {steps} steps")


def resample(episode: Episode, rate_hz: float | None) -> Episode:
    """The episode on a uniform grid, or for None at the left frames' own times, with no camera delay.

    Each step has the left frame captured nearest to it, and everything else as it was at that capture.
    Motion across a gap in the arms' samples or in the video is marked `HOLD`, so that nothing imitates it.
    """
    captures = np.unique(episode.cameras[LEFT].time) if LEFT in episode.cameras else episode.time
    captures = captures[(captures > episode.time[0] - SAME_TIME_S) & (captures < episode.time[-1] + SAME_TIME_S)]
    if not len(captures):
        raise InputError(f"{episode.source}: no frame was captured while the arms were recorded. Check their clocks.")
    duration, uniform, rate_hz = captures[-1] - captures[0], rate_hz is not None, rate_hz or episode.info.rate_hz
    if duration * rate_hz >= MAX_STEPS:
        raise InputError(
            f"{episode.source}: {duration:g} s at {rate_hz:g} Hz is over {MAX_STEPS:,} steps. "
            "Check the unit of its times, or split it."
        )
    grid = captures[0] + np.arange(int((duration + SAME_TIME_S) * rate_hz) + 1) / rate_hz if uniform else captures
    at = captures[nearest(captures, grid)] if LEFT in episode.cameras else grid
    grid = np.where(np.abs(at - grid) < SAME_TIME_S, at, grid)
    before, after, fraction = locate(episode.time, at)

    arm_gaps, video_gaps = follows_gap(episode.time, rate_hz), follows_gap(captures, rate_hz)
    in_gap = spanned(arm_gaps, episode.time, at) | spanned(video_gaps, captures, at)
    in_gap |= spanned(video_gaps, captures, grid)

    def poses(values: np.ndarray) -> np.ndarray:
        return interpolate(values[before], values[after], fraction)

    def numbers(values: np.ndarray) -> np.ndarray:
        return mix(values[before].T, values[after].T, fraction).T

    def arm(track: ArmTrack) -> ArmTrack:
        commander = spanned(track.commander, episode.time, at)
        commander[in_gap] = Commander.HOLD
        return ArmTrack(
            poses(track.measured_pose),
            poses(track.setpoint_pose),
            numbers(track.measured_jaw),
            numbers(track.setpoint_jaw),
            commander,
            None if track.joints is None else numbers(track.joints),
        )

    return Episode(
        episode.source,
        replace(episode.info, rate_hz=rate_hz),
        grid,
        {name: arm(track) for name, track in episode.arms.items()},
        {
            name: CameraTrack(FrameSelection(track.frames, nearest(track.time, at)), grid)
            for name, track in episode.cameras.items()
        },
        None if episode.endoscope_pose is None else poses(episode.endoscope_pose),
        episode.holds,
    )


def follows_gap(times: np.ndarray, rate_hz: float) -> np.ndarray:
    """Whether each sample follows a gap. A pause within one period of the new grid is none."""
    periods = np.diff(times)
    usual = np.median(periods) if len(periods) else 0.0
    return np.append(False, periods > max(min(_GAP_PERIODS * usual, _GAP_S), 1 / rate_hz) + SAME_TIME_S)


def spanned(marks: np.ndarray, times: np.ndarray, at: np.ndarray) -> np.ndarray:
    """For the interval that ends at each of `at`, the last non-zero mark of the samples that it spans, else zero.

    A sample's mark covers the time since the sample before it.
    """
    before, last, _ = locate(times, at)
    first = np.minimum(np.append(last[0], before[:-1] + 1), last)
    marked = np.maximum.accumulate(np.where(marks, np.arange(len(marks)), -1))[last]
    return marks[np.where(marked >= first, marked, last)]


@dataclass(frozen=True)
class FrameSelection(Sequence[bytes]):
    """`frames[steps]`, read only when asked for."""

    frames: Sequence[bytes]
    steps: np.ndarray

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, steps=self.steps[index])
        return self.frames[int(self.steps[index])]
