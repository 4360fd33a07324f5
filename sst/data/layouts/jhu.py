"""JHU's SRT, SRT-H and SutureBot episode folders, whose images are named by row number or by time stamp."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from robot import episode_notices as kinds
from robot.episode import Episode, FrameSelection
from robot.episode_notices import RecordingError
from robot.observation import LEFT, RIGHT
from sst.data.layouts import Layout
from sst.data.layouts.assembly import usual_period
from sst.data.layouts.jhu_labels import about_episode
from sst.data.layouts.jhu_table import CAMERA_COLUMN, CUTTING_ROWS, Kinematics
from sst.data.layouts.streams import ArmStreams, Stream, episode_from_streams
from sst.data.reading import ReadSettings

TABLE = "ee_csv.csv"
FOLDERS = {LEFT: "left_img_dir", RIGHT: "right_img_dir", "wrist_psm1": "endo_psm1", "wrist_psm2": "endo_psm2"}
_ORIGINS = (LEFT, RIGHT, "psm1", "psm2", "psm3")
_IMAGE = re.compile(r"(?:frame)?(\d{1,19})_\w+\.(?:jpe?g|png)", re.I)
_LEAST_STAMP = 10**9  # A smaller number in an image's name counts frames.


@dataclass(frozen=True)
class _Images(Sequence[bytes]):
    folder: Path
    names: list[str]
    numbers: np.ndarray  # Those in the names, increasing.

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Images(self.folder, self.names[index], self.numbers[index])
        return (self.folder / self.names[index]).read_bytes()


def is_jhu_episode(path: Path) -> bool:
    """Also true of incomplete episodes, so that they are refused, not missed."""
    return (path / FOLDERS[LEFT]).is_dir() or (path / TABLE).is_file()


def read_jhu_episode(folder: Path, settings: ReadSettings) -> Episode:
    if not (folder / TABLE).is_file():
        raise RecordingError(f"{folder} has no {TABLE}. Restore it, or move this episode elsewhere.")
    rows = Kinematics(folder / TABLE, settings)
    images = {camera: found for camera, name in FOLDERS.items() if (found := _list_images(folder / name))}
    stamped = {bool(n >= _LEAST_STAMP) for eye in (LEFT, RIGHT) if eye in images for n in images[eye].numbers[[0, -1]]}
    if len(stamped) > 1:
        raise RecordingError(
            f"{folder}: some images are named by their frame's number and some by their time stamp. Keep one set.",
            kinds.UNPAIRED,
        )
    if True in stamped or CAMERA_COLUMN in rows.table:
        return _by_stamp(folder, rows, images)
    for camera, found in list(images.items()):
        if cause := _miscount(found):
            if camera in (LEFT, RIGHT):
                raise RecordingError(cause, kinds.UNPAIRED)
            rows.leave_out_wrist(cause)
            del images[camera]
    return rows.episode_by_row(about_episode(folder), images)


def _list_images(folder: Path) -> _Images:
    matches = [_IMAGE.fullmatch(entry.name) for entry in os.scandir(folder)] if folder.is_dir() else []
    found = sorted((min(int(match[1]), 2**63 - 1), match[0]) for match in matches if match)
    return _Images(folder.absolute(), [name for _, name in found], np.array([n for n, _ in found], np.int64))


def _miscount(images: _Images) -> str | None:
    if not len(wrong := np.flatnonzero(images.numbers != np.arange(len(images)))):
        return None
    expected, number = wrong[0], images.numbers[wrong[0]]
    cause = f"frame {expected} is missing" if number > expected else f"frame {number} is there twice"
    return f"{images.folder}: {cause}, so rows and images cannot be paired."


def _by_stamp(folder: Path, rows: Kinematics, images: Mapping[str, _Images]) -> Episode:
    """A table with a row for each camera's image gives the left eye's rows.

    The others describe the same motion, but each is stamped early by its own camera's delay.
    """
    table, stamps = rows.table, rows.stamps
    origins = np.char.lower(table.texts.get(CAMERA_COLUMN, [LEFT] * len(table)))
    table.require(np.isin(origins, _ORIGINS), f"{CAMERA_COLUMN} must be one of {', '.join(_ORIGINS)}.")
    repeats = np.append(False, (stamps[1:] == stamps[:-1]) & (origins[1:] == origins[:-1]))
    cutting = int(repeats[::-1].argmin())
    kept = np.flatnonzero(origins[: len(table) - cutting] == LEFT)
    if not len(kept):
        raise RecordingError(f"{table.path} has no row whose {CAMERA_COLUMN} is {LEFT}.", kinds.MISSING_EYE)
    distinct = np.unique(stamps[kept])
    if cutting > CUTTING_ROWS or len(distinct) < len(kept) / 2:
        raise RecordingError(
            f"{table.path}: the timestamp does not advance. It must be whole nanoseconds, which a spreadsheet rounds "
            "to the likes of 1.7E+18: use the recorder's own file.",
            kinds.STAMPS,
        )
    if CAMERA_COLUMN in table:
        kept = kept[np.argsort(stamps[kept], kind="stable")]
    period_ns = round(1e9 * usual_period(table.path, (distinct - distinct[0]) / 1e9))
    added = distinct[-1] + period_ns * np.arange(1, cutting + 1)
    rows.note_cutting_rows(cutting)
    row_stamps, kept = np.append(stamps[kept], added), np.append(kept, np.arange(len(table) - cutting, len(table)))

    def column(values: np.ndarray | None) -> Any:
        return None if values is None else Stream(TABLE, row_stamps, values[kept])

    def video(found: _Images) -> Stream:
        later = added[added > found.numbers[-1] + period_ns // 2]
        frames = FrameSelection(found, np.minimum(np.arange(len(found) + len(later)), len(found) - 1))
        return Stream(found.folder.name, np.append(found.numbers, later), frames)

    arms = {
        name: ArmStreams(*map(column, (x.measured_pose, x.setpoint_pose, x.measured_jaw, x.setpoint_jaw, x.joints)))
        for name, x in rows.arms.items()
    }
    about = about_episode(folder)
    about = replace(about, notices=[*about.notices, *rows.notices])
    cameras = {camera: video(found) for camera, found in images.items()}
    return episode_from_streams(about, rows.settings, arms, cameras, column(rows.endoscope_pose))


LAYOUT = Layout(
    f"JHU folders with an {TABLE}", is_jhu_episode, lambda path, settings: [read_jhu_episode(path, settings)]
)
