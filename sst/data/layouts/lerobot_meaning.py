"""Which of a LeRobot dataset's numbers and images are what: by `--read.*`, by their names, or by Open-H's sites."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from robot import episode_notices as kinds
from robot.episode_notices import Notice, RecordingError
from robot.observation import LEFT, RIGHT
from sst.data.layouts.assembly import chosen_cameras
from sst.data.layouts.lerobot_extras import exported_arms
from sst.data.layouts.lerobot_folder import IMAGES, Folder
from sst.data.layouts.lerobot_names import NamedPose, Vectors, jhu_names, named_poses, quaternion_order, split_poses
from sst.data.layouts.open_h import ACTION, JHU_CAMERAS, STATE, Site, find_site, side_by_side
from sst.data.layouts.vectors import arms_from_vectors
from sst.data.reading import ReadSettings


@dataclass(frozen=True)
class Meaning:
    settings: ReadSettings  # With nothing left open.
    keys: dict[str, list[str]]  # Each vector that the settings name, and the features that make it.
    cameras: dict[str, str]  # Each camera's feature.
    pose_frame: str | None
    notices: list[Notice]


def find_meaning(folder: Folder, given: ReadSettings) -> Meaning:
    """One error asks for all that is open."""
    split = split_poses(folder.vectors)
    joined = {stem: [f"{stem}.{name}" for name in names] for stem, names in split.items()}
    parts = {key for keys in joined.values() for key in keys}
    vectors = {key: names for key, names in folder.vectors.items() if key not in parts} | split
    site, own = find_site(vectors, folder.streams), exported_arms(folder)
    is_jhu = any(vectors.get(STATE, [])[:8] == jhu_names(f"psm{number}", False) for number in "123")
    questions: list[str] = []
    if own:
        measured, setpoint = (_words(side_by_side(key, len(own)), own) for key in (STATE, ACTION))
        settings = replace(given, measured=measured, setpoint=setpoint, quaternion="xyzw")
        settings = replace(settings, length_unit="m", angle_unit="rad")
    else:
        settings, questions = _columns(folder, vectors, site, given)
        settings = _conventions(folder, vectors, site, is_jhu, settings, given)
    if settings.arms:  # An arm that is not wanted may hold anything.
        settings = replace(settings, measured=_of(settings.measured, given), setpoint=_of(settings.setpoint, given))
    try:
        if settings.measured or settings.setpoint:
            arms_from_vectors(folder.root, {key: np.ones((1, len(x))) for key, x in vectors.items()}, settings)
    except RecordingError as error:
        if error.kind == kinds.NEEDS_SETTING:  # Any other is about the stand-in row.
            questions.append(str(error))

    given = replace(given, cameras=tuple(word.replace(f"={IMAGES}", "=") for word in given.cameras))
    try:
        known = _known_cameras(folder, site, is_jhu, bool(own))
        cameras, notices = chosen_cameras(folder.root, folder.streams, given, known)
    except RecordingError as error:
        questions.append(f"{error}{_camera_example(folder)}")
    if questions:
        if site and not site.right_eye:
            questions.append(f"{site.name}'s sets have no stereo pair: they can be checked, but not trained on.")
        raise RecordingError("\n".join(questions), kinds.NEEDS_SETTING)
    named = " ".join(settings.measured + settings.setpoint)
    return Meaning(
        settings,
        {key: joined.get(key, [key]) for key in vectors if re.search(f"[=,]{re.escape(key)}:", named)},
        {camera: folder.streams[stream] for camera, stream in cameras.items()},
        "ECM" if is_jhu and not own else None,
        notices,
    )


def _columns(
    folder: Folder, vectors: Vectors, site: Site | None, given: ReadSettings
) -> tuple[ReadSettings, list[str]]:
    """The settings with their columns, and, if those are only an example, the question to ask."""
    if given.measured:
        return given, []
    poses = list(named_poses(vectors))
    states, actions = ([pose for pose in poses if pose.is_action == side] for side in (False, True))
    doubts = []
    if site and not (_are_plain(states) and all(pose.columns.count(",") == 2 for pose in states)):
        measured, setpoint = _words(site.measured), _words(site.setpoint)
        if site.arms:
            doubts.append(f"which PSMs {site.arms} are (the example takes them as PSM1 and PSM2)")
        elif any(pose.arm and f"{pose.arm}={pose.columns}" not in _prefixes(measured + setpoint) for pose in poses):
            doubts.append(f"which numbers are each arm's pose: its names differ from {site.name}'s layout")
    elif states:
        measured, setpoint = _named(states), _named(actions)
        if not _are_plain(states):
            doubts.append("which arm each pose and jaw is of (the example follows their order)")
        if site and not site.setpoint:
            setpoint = ()
        elif not given.setpoint and (actions or any(key.startswith(ACTION) for key in vectors)):
            matched = _are_plain(actions) and {x.arm for x in actions} == {x.arm for x in states}
            if not (matched and (site or all(pose.is_absolute for pose in actions))):
                doubts.append("whether its actions are absolute poses: give --read.setpoint only for those that are")
    elif given.setpoint:
        return given, []
    else:
        return given, [_no_poses(folder, vectors)]
    settings = replace(given, measured=measured, setpoint=given.setpoint or setpoint)
    if not doubts:
        return settings, []
    example = ["--read.measured", *measured, *(["--read.setpoint", *settings.setpoint] if settings.setpoint else [])]
    return settings, [f"{folder.root} does not say {', or '.join(doubts)}. For example:\n  {shlex.join(example)}"]


def _no_poses(folder: Folder, vectors: Vectors) -> str:
    listed = "; ".join(
        f"{key} ({len(names)}{': ' + ', '.join(names[:8]) if names[0] else ''}{', ...' * bool(any(names[8:]))})"
        for key, names in vectors.items()
    )
    message = (
        f"{folder.root} (robot type {folder.info.get('robot_type')}) names no Cartesian pose of an arm, and joint "
        f"angles alone cannot be used. Its vectors are: {listed or 'none'}."
    )
    example = []
    for flag, prefix in (("--read.measured", "observation"), ("--read.setpoint", ACTION)):
        if key := next((key for key, names in vectors.items() if key.startswith(prefix) and len(names) >= 8), None):
            example += [flag, *_words(side_by_side(key, min(2, len(vectors[key]) // 8)))]
    hint = "If some are poses, give the columns of the position, the rotation and the jaw with --read.measured"
    if not example:
        return f"{message} {hint}."
    return f"{message} {hint}, and of absolute actions with --read.setpoint. For example:\n  {shlex.join(example)}"


def _conventions(
    folder: Folder, vectors: Vectors, site: Site | None, is_jhu: bool, settings: ReadSettings, given: ReadSettings
) -> ReadSettings:
    """Names settle the quaternion's order, unless the user gives both it and the columns."""
    orders = set()
    for word in settings.measured + settings.setpoint:
        if match := re.match(r".*?=(.+?):\d+-\d+,(?:([^,]+):)?(\d{1,6})-(\d{1,6})", word):
            names = vectors.get(match[2] or match[1], [])[int(match[3]) : int(match[4]) + 1]
            if len(names) == 4:
                orders.add(quaternion_order(names))
    if len(orders - {None}) > 1:
        raise RecordingError(
            f"{folder.root} has quaternions in both orders. Give --read.measured alone, with columns in one order.",
            kinds.NEEDS_SETTING,
        )
    named = next(iter(orders)) if len(orders) == 1 else None
    quaternion = (given.measured and given.quaternion) or named or given.quaternion
    if not quaternion and site and orders <= {None, site.quaternion}:
        quaternion = site.quaternion
    return replace(
        settings,
        quaternion=quaternion or None,
        length_unit=given.length_unit or ("m" if is_jhu else site.length_unit if site else None),
        angle_unit=given.angle_unit or ("rad" if is_jhu else site.angle_unit if site else None),
    )


def _known_cameras(folder: Folder, site: Site | None, is_jhu: bool, own: bool) -> dict[str, str]:
    """Labs differ on which arm the left wrist is, so only JHU's wrists are named after their arms."""
    known = {stream.replace(".", "_"): stream for stream in folder.streams if own or stream.startswith("wrist")}
    known |= {x[1]: x[0] for stream in folder.streams if (x := re.fullmatch("endoscope[._](left|right)", stream))}
    if site and not own:
        known |= {LEFT: site.streams[0], RIGHT: site.right_eye or ""}
    if is_jhu or own:
        known |= {camera: stream for camera, stream in JHU_CAMERAS.items() if stream in folder.streams}
    return {camera: stream for stream, camera in {stream: camera for camera, stream in known.items()}.items()}


def _camera_example(folder: Folder) -> str:
    with suppress(StopIteration):
        words = [f"{eye}={next(x for x in folder.streams if eye in x and 'wrist' not in x)}" for eye in (LEFT, RIGHT)]
        return f" For example:\n  {shlex.join(['--read.cameras', *words])}"
    return ""


def _are_plain(poses: Sequence[NamedPose]) -> bool:
    """Whether each is the only pose of a PSM."""
    return 0 < len(poses) == len({pose.arm for pose in poses if pose.arm and pose.is_plain})


def _named(poses: Sequence[NamedPose]) -> tuple[str, ...]:
    by_arm = {pose.arm or f"PSM{number}": pose.columns for number, pose in reversed(list(enumerate(poses, 1)))}
    return tuple(f"{arm}={columns}" for arm, columns in sorted(by_arm.items()))


def _words(columns: Sequence[str], arms: Sequence[str] = ("PSM1", "PSM2")) -> tuple[str, ...]:
    return tuple(f"{arm}={part}" for arm, part in zip(arms, columns, strict=False))


def _prefixes(words: Sequence[str]) -> set[str]:
    """The words with and without their jaws."""
    return {*words, *(",".join(word.split(",")[:2]) for word in words)}


def _of(words: tuple[str, ...], settings: ReadSettings) -> tuple[str, ...]:
    """Those of the arms that `--read.arms` names. If it names one that is absent, all stay, for the error to list."""
    wanted = {arm.upper() for arm in settings.arms}
    kept = tuple(word for word in words if word.partition("=")[0].upper() in wanted)
    return kept if len(kept) == len(wanted) else words
