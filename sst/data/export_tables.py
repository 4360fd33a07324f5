"""The Parquet and JSON files of a LeRobot v3.0 dataset, written an episode at a time.

Each episode has files of its own. Videos are never joined, so no rounding builds up in their times.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sst.data.export_statistics import Statistics
from sst.data.layouts.lerobot_extras import COLUMN
from sst.data.layouts.lerobot_folder import INFO, TASKS
from sst.files import write_json

_CHUNK = 1000  # Files in a folder.
_LISTED = 200  # Episodes in a file of the episode table.
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA, _VIDEO, _EPISODES = (
    f"data/{_FILE}.parquet",
    f"videos/{{video_key}}/{_FILE}.mp4",
    f"meta/episodes/{_FILE}.parquet",
)
_COUNTERS = {"timestamp": "float32"} | dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), "int64")


class Converted(NamedTuple):
    """An episode whose videos are written."""

    columns: dict[str, np.ndarray]  # (T, N) by feature.
    pixels: dict[str, np.ndarray]  # A sample of each video's.
    task: str
    description: str  # Its cell in `lerobot_extras.COLUMN`.
    failed: bool
    others_moved: bool  # Whether anything but a demonstrator moved an arm.


def video_path(key: str, episode: int) -> str:
    return _VIDEO.format(video_key=key, **_place(episode))


class Tables:
    def __init__(self, root: Path, fps: int, features: dict[str, Any]) -> None:
        self.root, self._fps = root, fps
        self.episodes = self.frames = 0
        self._features = features | {key: {"dtype": x, "shape": [1], "names": None} for key, x in _COUNTERS.items()}
        self._tasks: dict[str, int] = {}
        self._statistics: dict[str, Statistics] = {}
        self._rows: list[dict[str, Any]] = []

    def add(self, episode: Converted) -> None:
        index, length = self.episodes, len(next(iter(episode.columns.values())))
        task, steps = self._tasks.setdefault(episode.task, len(self._tasks)), np.arange(length)[:, None]
        counters = (
            steps / self._fps,
            steps,
            np.full_like(steps, index),
            self.frames + steps,
            np.full_like(steps, task),
        )
        columns = episode.columns | {k: x.astype(_COUNTERS[k]) for k, x in zip(_COUNTERS, counters, strict=True)}
        self._write(_DATA.format(**_place(index)), pa.table({key: _column(x) for key, x in columns.items()}))

        row: dict[str, Any] = {"episode_index": index, "tasks": [episode.task], "length": length}
        row |= _place(index, "data/") | {"dataset_from_index": self.frames, "dataset_to_index": self.frames + length}
        for key in episode.pixels:
            row |= _place(index, f"videos/{key}/")
            row |= {f"videos/{key}/from_timestamp": 0.0, f"videos/{key}/to_timestamp": length / self._fps}
        for key, values in (columns | episode.pixels).items():
            statistics = Statistics(values)
            row |= {f"stats/{key}/{k}": x for k, x in statistics.described(length, key in episode.pixels).items()}
            if self._statistics.setdefault(key, statistics) is not statistics:
                self._statistics[key].add(statistics)
        self._rows.append(row | _place(index // _LISTED, "meta/episodes/") | {COLUMN: episode.description})
        self.episodes, self.frames = index + 1, self.frames + length
        if len(self._rows) == _LISTED:
            self._list_episodes()

    def finish(self) -> None:
        if self._rows:
            self._list_episodes()
        # LeRobot reads this with pandas, and takes the text from the index.
        index = {
            "name": "task",
            "field_name": "task",
            "pandas_type": "unicode",
            "numpy_type": "object",
            "metadata": None,
        }
        pandas = {"index_columns": ["task"], "column_indexes": [], "columns": [index], "pandas_version": "2.2.3"}
        tasks = {"task_index": list(self._tasks.values()), "task": list(self._tasks)}
        self._write(TASKS, pa.table(tasks, metadata={"pandas": json.dumps(pandas)}))
        statistics = {
            key: values.described(self.frames, self._features[key]["dtype"] == "video")
            for key, values in self._statistics.items()
        }
        write_json(self.root / "meta/stats.json", statistics)
        info = {
            "codebase_version": "v3.0",
            "robot_type": "dvrk",
            "total_episodes": self.episodes,
            "total_frames": self.frames,
            "total_tasks": len(self._tasks),
            "chunks_size": _CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": self._fps,
            "splits": {"train": f"0:{self.episodes}"},
            "data_path": _DATA,
            "video_path": _VIDEO,
            "features": self._features,
        }
        write_json(self.root / INFO, info)

    def _list_episodes(self) -> None:
        self._write(_EPISODES.format(**_place((self.episodes - 1) // _LISTED)), pa.Table.from_pylist(self._rows))
        self._rows = []

    def _write(self, name: str, table: pa.Table) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, self.root / name)


def _place(number: int, prefix: str = "") -> dict[str, int]:
    return {f"{prefix}chunk_index": number // _CHUNK, f"{prefix}file_index": number % _CHUNK}


def _column(values: np.ndarray) -> pa.Array:
    """LeRobot stores a feature of one number as a plain column."""
    flat = pa.array(values.ravel())
    return flat if values.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])
