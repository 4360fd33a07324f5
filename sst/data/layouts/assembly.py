"""The last step of every reader: rows of poses and frames to an `Episode` that says what it lacks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from robot import episode_notices as kinds
from robot.camera import StereoCalibration
from robot.episode import ArmTrack, CameraTrack, Episode, EpisodeInfo
from robot.episode_notices import Notice, RecordingError
from robot.observation import LEFT, RIGHT, Commander
from sst.data.reading import ReadSettings

T = TypeVar("T")
UNKNOWN = "unknown"
MAX_REACH_M = 5.0  # From the origin of any frame in an operating room.


@dataclass(frozen=True)
class ArmColumns:
    """An arm over T steps, in metres and radians, with None for what the recording does not hold."""

    measured_pose: np.ndarray  # (T, 4, 4)
    setpoint_pose: np.ndarray | None = None
    measured_jaw: np.ndarray | None = None  # (T,)
    setpoint_jaw: np.ndarray | None = None
    joints: np.ndarray | None = None  # (T, 6)
    commander: np.ndarray | None = None  # By default, a demonstrator throughout.


@dataclass(frozen=True)
class About:
    """What a recording says about itself."""

    source: Path
    task: str = UNKNOWN
    pose_frame: str | None = None  # `--read.pose-frame` replaces it.
    labels: Mapping[str, str] | None = None  # Such as phase, tissue, and recovery ("true" or "false").
    calibration: StereoCalibration | None = None
    success: bool | None = None
    notices: Sequence[Notice] = ()


def make_episode(
    about: About,
    settings: ReadSettings,
    time: np.ndarray,
    arms: Mapping[str, ArmColumns],
    cameras: Mapping[str, CameraTrack],
    *,
    start_ns: int = 0,
    rate_hz: float | None = None,
    endoscope_pose: np.ndarray | None = None,
) -> Episode:
    """`time` is increasing seconds after `start_ns`, and gives the rate unless one is stated.

    Missing jaws, setpoints, eyes and a missing pose frame become notices. Millimetres and degrees are refused.
    """
    notices = list(about.notices)
    arms = chosen_arms(about.source, arms, settings)
    tracks = {name: _track(about.source, name, arm, notices) for name, arm in arms.items()}
    lacking = [name for name, arm in arms.items() if arm.setpoint_pose is None or arm.setpoint_jaw is None]
    if stand_ins := [x for x in lacking if arms[x].setpoint_pose is None or arms[x].measured_jaw is not None]:
        message = f"Setpoints are missing for {', '.join(stand_ins)}, so measured values stand in."
        notices.append(Notice(kinds.NO_SETPOINTS, message))
    if absent := [eye for eye in (LEFT, RIGHT) if eye not in cameras]:
        kind, what = (
            (kinds.NO_IMAGES, "either eye") if len(absent) == 2 else (kinds.MISSING_EYE, f"the {absent[0]} eye")
        )
        notices.append(Notice(kind, f"It has no images from {what} of the endoscope, and SST needs both."))
    if not (pose_frame := settings.pose_frame or about.pose_frame):
        message = "It does not say which frame its poses are in. To drive a dVRK, name it with --read.pose-frame."
        notices.append(Notice(kinds.NO_POSE_FRAME, message))
    info = EpisodeInfo(
        about.task,
        pose_frame or UNKNOWN,
        rate_hz or round(1 / usual_period(about.source, time), 2),
        about.calibration,
        not lacking,
        start_ns,
        about.success,
        about.labels or {},
        tuple(notices),
    )
    return Episode(about.source, info, time, tracks, cameras, endoscope_pose)


def usual_period(source: Path, time: np.ndarray) -> float:
    """The mean seconds between increasing times, gaps apart."""
    steps = np.diff(time)
    if not len(steps):
        raise RecordingError(f"{source} has {len(time)} steps, too few for an episode. Move it elsewhere.")
    period = float(steps[steps <= 3 * np.median(steps)].mean())
    if not 0.0002 <= period <= 2:
        raise RecordingError(f"{source}: samples are {period:.3g} s apart. Check the unit of its stamps.", kinds.UNITS)
    return period


def chosen_arms(source: Path, arms: Mapping[str, T], settings: ReadSettings) -> dict[str, T]:
    """Those that `--read.arms` names, or all."""
    if not arms:
        raise RecordingError(f"{source} holds no arm's Cartesian poses.", kinds.NO_ARMS)
    wanted = [name.upper() for name in settings.arms] or list(arms)
    if absent := [name for name in wanted if name not in arms]:
        raise RecordingError(f"{source} has no {absent[0]} for --read.arms, only {', '.join(arms)}.", kinds.NO_ARMS)
    return {name: arm for name, arm in arms.items() if name in wanted}


def chosen_cameras(
    source: Path, streams: Collection[str], settings: ReadSettings, known: Mapping[str, str]
) -> tuple[dict[str, str], list[Notice]]:
    """Each camera's stream: by `--read.cameras`, or else by `known`, the layout's own {camera: stream}.

    Streams that go unused become a notice. If there are some and neither eye is settled, the flag is asked for.
    """
    chosen = {camera: stream for camera, stream in known.items() if stream in streams}
    listed = ", ".join(sorted(streams)) or "none"
    if settings.cameras:
        chosen = dict(word.partition("=")[::2] for word in settings.cameras)
        named = all(camera.isidentifier() and stream in streams for camera, stream in chosen.items())
        if not named or len(set(chosen.values())) < len(settings.cameras):
            raise RecordingError(
                f"{source}: --read.cameras must give each camera a stream of its own, as left=NAME right=NAME, "
                f"not {' '.join(settings.cameras)}. The streams are: {listed}.",
                kinds.NEEDS_SETTING,
            )
    unused = sorted(set(streams) - set(chosen.values()))
    if unused and not settings.cameras and not chosen.keys() & {LEFT, RIGHT}:
        raise RecordingError(
            f"{source} does not say which of its images are the endoscope's eyes. "
            f"Name them with --read.cameras left=NAME right=NAME, from: {listed}.",
            kinds.NEEDS_SETTING,
        )
    message = f"Leaving out the images of {', '.join(unused)}. To use them, name every camera with --read.cameras."
    return chosen, [Notice(kinds.CAMERA_LEFT_OUT, message)] if unused else []


def _track(source: Path, name: str, arm: ArmColumns, notices: list[Notice]) -> ArmTrack:
    steps = len(arm.measured_pose)
    poses = [pose for pose in (arm.measured_pose, arm.setpoint_pose) if pose is not None]
    jaws = [jaw for jaw in (arm.measured_jaw, arm.setpoint_jaw) if jaw is not None]
    if any((np.abs(pose[:, :3, 3]) > MAX_REACH_M).any() for pose in poses):
        raise RecordingError(
            f"{source}: {name} is over {MAX_REACH_M:.0f} m away. If that is millimetres, give --read.length-unit mm.",
            kinds.UNITS,
        )
    if any((np.abs(jaw) > np.pi).any() for jaw in jaws):
        raise RecordingError(
            f"{source}: {name}'s jaw is beyond any opening in radians. If that is degrees, give --read.angle-unit deg.",
            kinds.UNITS,
        )
    if not jaws:
        message = f"It has no jaw angle for {name}, and a policy must command one. Record the jaw, or leave the arm out"
        notices.append(Notice(kinds.NO_JAW, f"{message} with --read.arms."))
        jaws = [np.full(steps, np.nan)]
    commander = np.full(steps, Commander.DEMONSTRATOR, np.uint8) if arm.commander is None else arm.commander
    return ArmTrack(poses[0], poses[-1], jaws[0], jaws[-1], commander, arm.joints)
