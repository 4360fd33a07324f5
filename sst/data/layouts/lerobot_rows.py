"""One episode's rows in a LeRobot dataset: their numbers, their times and their frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from robot import episode_notices as kinds
from robot.episode_notices import Notice, RecordingError
from robot.timing import nearest
from sst.data.layouts.lerobot_folder import Folder, reading
from sst.data.layouts.streams import MAX_STEP_BACK_S
from sst.data.video_file import VideoFrames, frame_times

_ON_TIME_S = 1e-4  # LeRobot's own tolerance.
_EPOCH_S = 1e8
_MAX_NUMBERS = 200_000_000  # In one file, which LeRobot ends at 100 MB.


@dataclass(frozen=True)
class Rows:
    path: Path
    numbers: np.ndarray  # Which of the file's rows these are.
    columns: dict[str, np.ndarray]  # (T, N)


def read_rows(folder: Folder, row: Mapping[str, Any], keys: Sequence[str]) -> Rows:
    """In order of `frame_index`."""
    path, index = folder.data_path(row), row["episode_index"]
    with reading(path):
        order, episodes, columns = _numbers(path, (*keys, "timestamp", "task_index"), path.stat().st_mtime_ns)
    numbers = order[slice(*np.searchsorted(episodes, [index, index + 1]))]
    if len(numbers) != row["length"] or not len(numbers):
        raise RecordingError(
            f"{path} has {len(numbers)} rows of episode {index}, and the list of episodes says {row['length']}. "
            "Copy the dataset again.",
            kinds.UNPAIRED,
        )
    return Rows(path, numbers, {key: values[numbers] for key, values in columns.items()})


@lru_cache(maxsize=1)
def _numbers(path: Path, keys: tuple[str, ...], _version: int) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """A v3.0 file holds many episodes, and is read once for all. Its rows' order, their episodes in it, its columns."""
    import pyarrow.parquet

    keys += ("episode_index", "frame_index")
    with pyarrow.parquet.ParquetFile(path) as file:
        if absent := [key for key in keys if key not in file.schema_arrow.names]:
            raise KeyError(absent[0])
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
        if sum(chunk.num_values for chunk in chunks if chunk.path_in_schema.startswith(keys)) > _MAX_NUMBERS:
            raise RecordingError(f"{path} holds over {_MAX_NUMBERS:,} numbers. Save the dataset in smaller files.")
        table = file.read(list(keys))
    columns = {key: _array(key, table[key].combine_chunks()) for key in keys}
    order = np.lexsort((columns["frame_index"][:, 0], columns["episode_index"][:, 0]))
    return order, columns["episode_index"][order, 0], columns


def _array(key: str, column: Any) -> np.ndarray:
    rows = len(column)
    column = getattr(column, "storage", column)
    while hasattr(column, "value_lengths"):
        if column.null_count or len(column.value_lengths().unique()) > 1:
            raise ValueError(f"the rows of {key} differ in length")
        column = column.flatten()
    values = column.to_numpy(zero_copy_only=False)
    if values.dtype.kind not in "fiu":
        raise ValueError(f"{key} does not hold numbers")
    return values.reshape(rows, -1)


def row_times(rows: Rows, fps: float, rate_hz: float | None) -> tuple[np.ndarray, int, float | None, list[Notice]]:
    """Increasing seconds, the ns since the epoch that they follow, and their rate if they are even.

    `rate_hz`, or else `fps`, stands in for stamps that are of no use.
    """
    stored, frames = rows.columns["timestamp"][:, 0], rows.columns["frame_index"][:, 0]
    if not (np.abs(stored) < 100 * _EPOCH_S).all():
        raise RecordingError(f"{rows.path}: a timestamp is NaN, or is not in seconds. Correct it.", kinds.STAMPS)
    start_ns = round(float(stored[0]) * 1e9) if stored[0] > _EPOCH_S else 0
    seconds, even = stored.astype(float) - stored[0], (frames - frames[0]) / fps
    precision = float(np.spacing(np.abs(stored).max()))
    ahead = np.flatnonzero(np.append(True, seconds[1:] > np.maximum.accumulate(seconds)[:-1]))
    if (rounded := precision > 0.5 / fps) or len(ahead) <= len(seconds) / 2:
        cause = f"are rounded to {precision:g} s by {stored.dtype}" if rounded else "mostly stand still"
        rate_hz = rate_hz or fps
        message = f"Its timestamps {cause}, so rows are spaced evenly at {rate_hz:g} Hz. --read.rate-hz sets the rate."
        return even * fps / rate_hz, start_ns, rate_hz, [Notice(kinds.STAMPS_REPEAT, message)]
    if np.abs(seconds - even).max() < _ON_TIME_S + precision:
        return even, start_ns, fps, []
    if (behind := np.maximum.accumulate(seconds) - seconds).max() > MAX_STEP_BACK_S:
        raise RecordingError(
            f"{rows.path}: the timestamp steps back by {behind.max():.2g} s in row {rows.numbers[behind.argmax()]}. "
            "Correct it, or split the episode there.",
            kinds.STAMPS_STEP_BACK,
        )
    if len(ahead) == len(seconds):
        return seconds, start_ns, None, []
    time = np.interp(even, even[ahead], seconds[ahead]) + np.maximum(even - even[ahead[-1]], 0)
    kind = kinds.STAMPS_STEP_BACK if (np.diff(seconds) < 0).any() else kinds.STAMPS_REPEAT
    message = f"{len(seconds) - len(ahead)} timestamps repeat or step back, so those rows are spaced evenly."
    return time, start_ns, None, [Notice(kind, message)]


def row_frames(folder: Folder, row: Mapping[str, Any], rows: Rows, key: str) -> Sequence[bytes]:
    """LeRobot encodes a frame a row whatever the stamps say, so time decides only where a video has frames to spare."""
    if folder.info["features"][key]["dtype"] == "image":
        return _TableImages(rows.path, key, rows.numbers)
    path = folder.video_path(row, key)
    if not path.is_file():
        raise RecordingError(
            f"{path} is missing. Download it, or go on without this episode: `sst-data import` keeps the others.",
            kinds.MISSING_EYE,
        )
    times, half = frame_times(path), 0.5 / folder.fps
    with reading(folder.root / "meta"):
        start = float(row.get(f"videos/{key}/from_timestamp", times[0]))
        end = float(row.get(f"videos/{key}/to_timestamp", np.inf))
    numbers = np.arange(*np.searchsorted(times, [start - half, end - half]))
    if len(numbers) == len(rows.numbers):
        return VideoFrames(path.absolute(), numbers)
    if len(numbers) > len(rows.numbers):
        wanted = start + rows.columns["timestamp"][:, 0].astype(float)
        found = numbers[nearest(times[numbers], wanted)]
        if np.abs(times[found] - wanted).max() <= half:
            return VideoFrames(path.absolute(), found)
    raise RecordingError(
        f"{path} has {len(numbers)} frames for the {len(rows.numbers)} rows of episode {row['episode_index']}, so they "
        "cannot be paired. Copy it again.",
        kinds.UNPAIRED,
    )


@dataclass(frozen=True)
class _TableImages(Sequence[bytes]):
    """Images that are stored in the rows themselves, already compressed."""

    path: Path
    key: str
    numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, numbers=self.numbers[index])
        number = int(self.numbers[index])
        with reading(self.path):
            version = self.path.stat().st_mtime_ns
            starts = _group_starts(self.path, version)
            group = int(np.searchsorted(starts, number, "right")) - 1
            return bytes(_image_group(self.path, self.key, group, version)[number - starts[group]]["bytes"].as_py())


@lru_cache(maxsize=8)
def _group_starts(path: Path, _version: int) -> np.ndarray:
    import pyarrow.parquet

    described = pyarrow.parquet.read_metadata(path)
    return np.cumsum([0] + [described.row_group(group).num_rows for group in range(described.num_row_groups)])


@lru_cache(maxsize=4)  # One a camera.
def _image_group(path: Path, key: str, group: int, _version: int) -> Any:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        return file.read_row_group(group, [key])[key]
