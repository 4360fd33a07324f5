"""JHU's SRT and SutureBot episode folders, read in place: row i of `ee_csv.csv` belongs to frame i."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robot.episode import ArmTrack, CameraTrack, Episode, EpisodeInfo
from robot.errors import InputError
from robot.frames import pose_from_xyz_xyzw
from robot.observation import LEFT, RIGHT, Commander
from sst.data.layouts import Layout
from sst.data.table import Table
from sst.progress import note

TABLE = "ee_csv.csv"
EYE_FOLDERS = {LEFT: "left_img_dir", RIGHT: "right_img_dir"}
WRIST_FOLDERS = {"wrist_psm1": "endo_psm1", "wrist_psm2": "endo_psm2"}
ARMS = ("psm1", "psm2", "psm3")

_COLUMNS = r"(psm\d|ecm)_(pose|sp|jaw|js)|camera_source"
_SUPPORTED = "Only the layout with one row for each numbered frame (frame000000_left.jpg, ...) can be read."
_CUTTING_ROWS = 10  # SRT-H appends this many jaw-closing rows, without images, that repeat the last stamp.
_MAX_STALL_ROWS, _MAX_STEP_BACK_S, _MAX_PAUSE_S = 15, 0.25, 60.0
_MAX_REACH_M = 5.0


def is_jhu_episode(path: Path) -> bool:
    """Also true of incomplete episodes and of the recorder's other layouts, so that they are refused, not missed."""
    return path.is_dir() and ((path / EYE_FOLDERS[LEFT]).is_dir() or any(path.glob("ee_csv*.csv")))


def read_jhu_episode(folder: Path) -> Episode:
    if not (folder / TABLE).is_file():
        if any(folder.glob("*.mp4")):
            raise InputError(f"{folder} holds a long recording as video files. {_SUPPORTED}")
        raise InputError(f"{folder} has no {TABLE}. Restore it, or move this episode elsewhere.")
    table = Table(folder / TABLE, "timestamp", _COLUMNS)
    if "camera_source" in table:
        raise InputError(f"{table.path} has a row for each camera's image (a camera_source column). {_SUPPORTED}")
    if len(table) < 2:
        raise InputError(f"{table.path} has {len(table)} rows, too few for an episode. Move this episode elsewhere.")
    stamps = table.integers("timestamp")
    images = _paired_images(folder, table, stamps)
    time, rate_hz = _times(table, stamps, len(images[LEFT]))
    arms = _present_arms(table)
    has_setpoints = all(table.filled(_pose_columns(f"{arm}_sp")) and f"{arm}_jaw_sp" in table for arm in arms)
    labels = _labels(folder)
    task = re.sub(r"^\d+_|_recovery$", "", labels.get("phase", "unknown"))
    return Episode(
        source=folder,
        info=EpisodeInfo(task, "ECM", rate_hz, has_setpoints=has_setpoints, start_ns=int(stamps[0]), labels=labels),
        time=time,
        arms={arm.upper(): _arm_track(table, arm) for arm in arms},
        cameras={
            name: CameraTrack(_ImageFiles(paths + paths[-1:] * (len(table) - len(paths))), time)
            for name, paths in images.items()
        },
        endoscope_pose=_poses(table, "ecm_pose") if table.filled(_pose_columns("ecm_pose")) else None,
    )


class _ImageFiles(Sequence[bytes]):
    def __init__(self, paths: list[str]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        return _ImageFiles(self.paths[index]) if isinstance(index, slice) else Path(self.paths[index]).read_bytes()


def _numbered_images(folder: Path) -> list[str]:
    matches = (re.fullmatch(r"(?:frame)?(\d+)_\w+\.(?:jpe?g|png)", path.name, re.I) for path in folder.glob("*"))
    images = sorted((int(match[1]), match[0]) for match in matches if match)
    for expected, (number, name) in enumerate(images):
        if number >= 10**9:
            raise InputError(f"{folder / name} is named by its time stamp. {_SUPPORTED}")
        if number != expected:
            cause = f"frame {expected} is missing" if number > expected else f"frame {number} is there twice"
            raise InputError(f"{folder}: {cause}, so rows and images cannot be paired.")
    return [str(folder / name) for _, name in images]


def _paired_images(folder: Path, table: Table, stamps: np.ndarray) -> dict[str, list[str]]:
    images = {eye: _numbered_images(folder / name) for eye, name in EYE_FOLDERS.items()}
    count = len(images[LEFT])
    rows_fit = count > 1 and 0 <= len(table) - count <= _CUTTING_ROWS and (stamps[count:] == stamps[count - 1]).all()
    if not rows_fit or len(images[RIGHT]) != count:
        raise InputError(
            f"{table.path} has {len(table)} rows, for {count} images in {EYE_FOLDERS[LEFT]} and {len(images[RIGHT])} "
            f"in {EYE_FOLDERS[RIGHT]}. Each row needs both: restore what is missing, or move this episode elsewhere."
        )
    for camera, name in WRIST_FOLDERS.items():
        try:
            paths = _numbered_images(folder / name)
        except InputError as error:
            note(f"Leaving out a wrist camera. {error}")
            continue
        if len(paths) == count:
            images[camera] = paths
        elif paths:
            note(f"Leaving out a wrist camera. {folder / name} has {len(paths)} images, and each eye has {count}.")
    return images


def _times(table: Table, stamps: np.ndarray, imaged: int) -> tuple[np.ndarray, float]:
    """Increasing seconds for every row, and the rate. Rows whose stamps do not advance are spaced evenly."""
    seconds = (stamps[:imaged] - stamps[0]) / 1e9
    ahead = np.append(1.0, seconds[1:] - np.maximum.accumulate(seconds)[:-1])
    table.require(ahead > -_MAX_STEP_BACK_S, "the timestamp steps back. Rows must stay in their recorded order.")
    table.require(ahead < _MAX_PAUSE_S, f"the timestamp leaps over {_MAX_PAUSE_S:.0f} s. It is wrong, or was rounded.")
    rows = np.flatnonzero(ahead > 0)
    stalls = np.diff(rows, append=imaged) - 1
    if stalls.max() > min(_MAX_STALL_ROWS, imaged / 2):
        raise table.error(
            rows[stalls.argmax()],
            f"the timestamp does not advance over the next {stalls.max()} rows. It must be whole nanoseconds, which a "
            "spreadsheet rounds to the likes of 1.7E+18: use the recorder's own file.",
        )
    steps = np.diff(np.interp(np.arange(rows[-1] + 1), rows, seconds[rows]))
    period = steps[steps < 3 * np.median(steps)].mean()
    if not 0.001 <= period <= 2:
        raise InputError(f"{table.path}: rows are {period:.3g} s apart. The timestamp must be in nanoseconds.")
    every_row = np.arange(len(table))
    time = np.interp(every_row, rows, seconds[rows]) + period * np.maximum(every_row - rows[-1], 0)
    return time, round(float(1 / period), 2)


def _present_arms(table: Table) -> list[str]:
    arms = []
    for arm in ARMS:
        columns = _pose_columns(f"{arm}_pose")
        if table.filled(columns):
            arms.append(arm)
        elif columns[0] in table:
            note(f"Leaving out {arm.upper()}: its poses in {table.path} are all blank or zero.")
    if not arms:
        raise InputError(f"{table.path} has no arm's poses, in columns such as 'psm1_pose.position.x'.")
    return arms


def _arm_track(table: Table, arm: str) -> ArmTrack:
    pose, jaw = _poses(table, f"{arm}_pose"), _jaws(table, f"{arm}_jaw")
    joints = [f"{arm}_js[{i}]" for i in range(6)]
    return ArmTrack(
        measured_pose=pose,
        setpoint_pose=_poses(table, f"{arm}_sp") if table.filled(_pose_columns(f"{arm}_sp")) else pose,
        measured_jaw=jaw,
        setpoint_jaw=_jaws(table, f"{arm}_jaw_sp") if f"{arm}_jaw_sp" in table else jaw,
        commander=np.full(len(table), Commander.DEMONSTRATOR, np.uint8),
        joints=table.numbers(joints) if table.filled(joints) else None,
    )


def _pose_columns(name: str) -> list[str]:
    return [f"{name}.position.{axis}" for axis in "xyz"] + [f"{name}.orientation.{axis}" for axis in "xyzw"]


def _poses(table: Table, name: str) -> np.ndarray:
    values = table.numbers(_pose_columns(name))
    near = np.abs(values[:, :3]).max(axis=1) < _MAX_REACH_M
    table.require(
        near, f"{name}.position is over {_MAX_REACH_M:.0f} m away. Positions must be metres, not millimetres."
    )
    unit = np.abs(np.linalg.norm(values[:, 3:], axis=1) - 1) < 0.02
    table.require(unit, f"{name}.orientation is not a unit quaternion. Zeros mean that no pose was being reported.")
    return pose_from_xyz_xyzw(values)


def _jaws(table: Table, name: str) -> np.ndarray:
    jaws = table.numbers([name])[:, 0]
    table.require(np.abs(jaws) < np.pi, f"{name} is beyond any jaw's opening. Angles must be radians, not degrees.")
    return jaws


def _labels(folder: Path) -> dict[str, str]:
    """From `tissue_<N>/<k>_<phase>[_recovery]/[Corrections/]<episode>[_recovery]`, where any level may be absent."""
    *above, episode = folder.resolve().parts
    if above[-1].lower() == "corrections":
        above.pop()
    labels = {}
    for name in above[-2:]:
        if match := re.fullmatch(r"tissue_(\d+)", name, re.I):
            labels["tissue"] = match[1]
    if not above[-1].lower().startswith("tissue_") and (labels or re.match(r"\d+_\D|ACTUAL_CUTTING", above[-1])):
        labels["phase"] = above[-1]
    recovery = any(name.lower().endswith("_recovery") for name in (above[-1], episode))
    return labels | {"recovery": str(recovery).lower()}


LAYOUT = Layout("JHU folders with an ee_csv.csv", is_jhu_episode, lambda path, _: [read_jhu_episode(path)])
