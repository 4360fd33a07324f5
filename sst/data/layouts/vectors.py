"""State and action vectors to arms, by what `--read.*` says that their numbers mean."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from robot import episode_notices as kinds
from robot.episode_notices import RecordingError
from robot.frames import make_pose, pose_from_xyz_xyzw
from sst.data.layouts.assembly import ArmColumns
from sst.data.reading import ReadSettings

_EXAMPLE = "PSM1=KEY:0-2,3-6,7"
_PART = re.compile(r"(?:(.+):)?(\d{1,6})(?:-(\d{1,6}))?")


class _Part(NamedTuple):
    key: str
    columns: range


def arms_from_vectors(source: Path, vectors: Mapping[str, np.ndarray], settings: ReadSettings) -> dict[str, ArmColumns]:
    """`vectors` are (T, N) or (T,) by key. The result goes to `assembly.make_episode`.

    Each of `settings.measured` and `settings.setpoint` is ARM=KEY:POSITION,ROTATION[,JAW], in inclusive ranges of
    columns. A later part may name another key: `PSM1=pose:0-2,3-6,jaw:0`. A rotation is a quaternion (4 columns),
    Euler angles (3) or a matrix row by row (9). An arm with only setpoints takes them as measured too.

    Nothing is assumed: a layout fills in what its files settle, with `dataclasses.replace(settings, ...)`, and one
    error names every flag that is still missing.
    """
    shapes = ", ".join(f"{key} ({int(np.prod(values.shape[1:]))})" for key, values in vectors.items())
    if not (settings.measured or settings.setpoint):
        raise RecordingError(
            f"{source} does not say which numbers are each arm's pose. Give --read.measured {_EXAMPLE} (the columns "
            f"of the position, the rotation and the jaw), and --read.setpoint likewise. Its vectors are: {shapes}.",
            kinds.NEEDS_SETTING,
        )
    measured, setpoint = _parse(source, "measured", settings.measured), _parse(source, "setpoint", settings.setpoint)
    arms = [*measured.values(), *setpoint.values()]
    for key, columns in (part for parts in arms for part in parts):
        if key not in vectors or columns[-1] >= np.prod(vectors[key].shape[1:]):
            raise RecordingError(
                f"{source} has no column {columns[-1]} in '{key}'. Columns count from 0. Its vectors are: {shapes}.",
                kinds.NEEDS_SETTING,
            )
    if len({len(vectors[part.key]) for parts in arms for part in parts}) > 1:
        raise RecordingError(f"{source}: its vectors differ in their number of rows. Copy it again.", kinds.UNPAIRED)
    _require_settled(source, arms, settings)

    def read(name: str, parts: list[_Part] | None) -> tuple[np.ndarray, np.ndarray | None] | None:
        if parts is None:
            return None
        position, rotation, *jaw = (_numbers(source, vectors[key], key, columns) for key, columns in parts)
        pose = make_pose(metres(position, settings), _rotations(source, name, rotation, settings))
        return pose, radians(jaw[0][:, 0], settings) if jaw else None

    found = {}
    for name in sorted(measured | setpoint):
        state, goal = read(name, measured.get(name) or setpoint[name]), read(name, setpoint.get(name))
        assert state is not None
        found[name] = ArmColumns(state[0], goal[0] if goal else None, state[1], goal[1] if goal else None)
    return found


def metres(lengths: np.ndarray, settings: ReadSettings) -> np.ndarray:
    return lengths / 1000 if settings.length_unit == "mm" else lengths


def radians(angles: np.ndarray, settings: ReadSettings) -> np.ndarray:
    return np.radians(angles) if settings.angle_unit == "deg" else angles


def _parse(source: Path, flag: str, words: tuple[str, ...]) -> dict[str, list[_Part]]:
    arms = {}
    for word in words:
        name, _, rest = word.partition("=")
        parts, key = [], ""
        for match in map(_PART.fullmatch, rest.split(",")):
            key = (match and match[1]) or key
            parts.append(_Part(key, range(int(match[2]), int(match[3] or match[2]) + 1) if match and key else range(0)))
        sizes = [len(part.columns) for part in parts]
        fits = sizes[:2] in ([3, 3], [3, 4], [3, 9]) and sizes[2:] in ([], [1])
        if not (fits and name.isidentifier()) or name.upper() in arms:
            raise RecordingError(
                f"{source}: --read.{flag} {word} is not understood. Name each arm once, as {_EXAMPLE}: three columns "
                "of position; four of a quaternion, three of Euler angles or nine of a matrix; and one of the jaw.",
                kinds.NEEDS_SETTING,
            )
        arms[name.upper()] = parts
    return arms


def _require_settled(source: Path, arms: list[list[_Part]], settings: ReadSettings) -> None:
    sizes = {len(parts[1].columns) for parts in arms}
    has_angles = 3 in sizes or any(len(parts) == 3 for parts in arms)
    open_questions = {
        "--read.quaternion xyzw or wxyz": 4 in sizes and not settings.quaternion,
        "--read.euler with the axes, such as xyz": 3 in sizes and not settings.euler,
        "--read.length-unit m or mm": not settings.length_unit,
        "--read.angle-unit rad or deg": has_angles and not settings.angle_unit,
    }
    if flags := [flag for flag, is_open in open_questions.items() if is_open]:
        raise RecordingError(
            f"{source} does not say how its poses are written. Give {'; '.join(flags)}.", kinds.NEEDS_SETTING
        )


def _numbers(source: Path, vector: np.ndarray, key: str, columns: range) -> np.ndarray:
    values = vector.reshape(len(vector), int(np.prod(vector.shape[1:])))[:, columns].astype(float)
    if len(bad := np.argwhere(~np.isfinite(values))):
        raise RecordingError(
            f"{source}: column {columns[bad[0, 1]]} of '{key}' is NaN or infinite in row {bad[0, 0]}. "
            "Repair this episode, or move it elsewhere."
        )
    return values


def _rotations(source: Path, name: str, values: np.ndarray, settings: ReadSettings) -> np.ndarray:
    if values.shape[1] == 3:
        try:
            return Rotation.from_euler(settings.euler, radians(values, settings)).as_matrix()
        except ValueError as error:
            raise RecordingError(f"{source}: --read.euler {settings.euler}: {error}", kinds.NEEDS_SETTING) from None
    if values.shape[1] == 4:
        what, good = "unit quaternion", np.abs(np.linalg.norm(values, axis=1) - 1) < 0.02
    else:
        values = values.reshape(-1, 3, 3)
        upright = np.abs(values @ values.swapaxes(1, 2) - np.eye(3)).max(axis=(1, 2), initial=0) < 0.02
        what, good = "rotation matrix", upright & (np.linalg.det(values) > 0)
    if not good.all():
        raise RecordingError(
            f"{source}: {name}'s rotation is not a {what} in row {good.argmin()}. Either no pose was being reported, "
            "or --read.measured or --read.setpoint names the wrong columns."
        )
    if values.ndim == 3:
        return Rotation.from_matrix(values).as_matrix()
    xyzw = np.roll(values, -1, axis=1) if settings.quaternion == "wxyz" else values
    return pose_from_xyz_xyzw(np.pad(xyzw, ((0, 0), (3, 0))))[:, :3, :3]
