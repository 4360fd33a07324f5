"""A LeRobot dataset's `meta` folder, and where it says that each episode's files are."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from string import Formatter
from typing import Any

from robot.episode_notices import RecordingError

INFO, TASKS = "meta/info.json", "meta/tasks.parquet"
IMAGES = "observation.images."
_MAX_INFO_BYTES = 16 << 20
_MAX_VECTOR = 4096  # A longer feature is a depth map or the like, not a state.


@dataclass(frozen=True)
class Folder:
    root: Path
    info: Mapping[str, Any]
    fps: float
    vectors: Mapping[str, list[str]]  # By key, the name of each number, or "".
    streams: Mapping[str, str]  # The key of each video or image feature, by its name without the usual prefix.
    episodes: list[dict[str, Any]]  # The rows of the episode table, without statistics.
    tasks: Mapping[int, str]

    def data_path(self, row: Mapping[str, Any]) -> Path:
        return self._path("data_path", row, "data")

    def video_path(self, row: Mapping[str, Any], key: str) -> Path:
        return self._path("video_path", row, f"videos/{key}", video_key=key)

    def _path(self, entry: str, row: Mapping[str, Any], prefix: str, **values: Any) -> Path:
        """Links are followed, since Hugging Face's cache is made of them; the text itself cannot leave the folder."""
        with reading(self.root / "meta"):
            values["episode_index"] = index = row["episode_index"]
            if self.info["codebase_version"] == "v3.0":
                values |= {name: int(row[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}
            else:
                values["episode_chunk"] = index // int(self.info["chunks_size"])
            template = self.info[entry]
            plain = all(
                field is None or (field in values and not conversion and re.fullmatch(r"(0?\d?d)?", spec or ""))
                for _, field, spec, conversion in Formatter().parse(template)
            )
            text = template.format(**values) if plain else ""
        parts = PureWindowsPath(text)  # Takes either kind of slash.
        if not text or parts.anchor or ".." in parts.parts:
            raise RecordingError(
                f"{self.root / INFO}: {entry} ({text or template}) must stay inside the dataset's folder, and may only "
                f"fill in {', '.join(values)}, as in {{episode_index:06d}}. Correct it."
            )
        return self.root.joinpath(*parts.parts)


def read_folder(root: Path) -> Folder:
    with reading(root / INFO):
        if (root / INFO).stat().st_size > _MAX_INFO_BYTES:
            raise ValueError(f"it is over {_MAX_INFO_BYTES >> 20} MB")
        info = json.loads((root / INFO).read_bytes())
        if (version := info["codebase_version"]) not in ("v2.0", "v2.1", "v3.0"):
            raise RecordingError(f"{root / INFO} is of LeRobot's format {version}. Convert it to v2.1 or v3.0.")
        if not 0 < (fps := float(info["fps"])) < math.inf:
            raise ValueError(f"fps is {fps}")
        features = info["features"]
        streams = {key.removeprefix(IMAGES): key for key, x in features.items() if x["dtype"] in ("video", "image")}
        sizes = {key: math.prod(map(int, x["shape"])) for key, x in features.items() if x["dtype"].startswith("float")}
        vectors = {
            key: _names(features[key].get("names"), size)
            for key, size in sizes.items()
            if 0 < size <= _MAX_VECTOR and key != "timestamp"
        }
    v3 = version == "v3.0"
    episodes = []
    for path in sorted(root.glob("meta/episodes/*/[!.]*.parquet")) if v3 else [root / "meta/episodes.jsonl"]:
        with reading(path):
            episodes += [row | {name: int(row[name]) for name in ("episode_index", "length")} for row in _rows(path)]
    if not episodes or len({row["episode_index"] for row in episodes}) < len(episodes):
        raise RecordingError(f"{root / 'meta'} lists no episode, or one twice. Copy the dataset again.")
    with reading(path := root / (TASKS if v3 else "meta/tasks.jsonl")):
        tasks = {int(row["task_index"]): str(row.get("task", row.get("__index_level_0__", ""))) for row in _rows(path)}
    return Folder(root, info, fps, vectors, streams, sorted(episodes, key=lambda row: row["episode_index"]), tasks)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong in the block becomes one error that names the file."""
    import pyarrow

    if not path.exists():
        raise RecordingError(f"{path} is missing. Download or copy the whole dataset again.")
    try:
        yield
    except (
        pyarrow.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError,
        RecursionError,
    ) as error:  # fmt: skip
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise RecordingError(
            f"{path} is damaged, or is not LeRobot's ({cause}). Copy it again; in a Git clone, run `git lfs pull`."
        ) from None


def _rows(path: Path) -> list[dict[str, Any]]:
    import pyarrow.parquet

    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    with pyarrow.parquet.ParquetFile(path) as file:
        return file.read([name for name in file.schema_arrow.names if not name.startswith("stats/")]).to_pylist()


def _names(names: Any, size: int) -> list[str]:
    """Names also come as a list inside a list, and as {"motors": [...]}."""

    def flat(item: Any) -> list[str]:
        if isinstance(item, dict | list):
            return [name for child in (item.values() if isinstance(item, dict) else item) for name in flat(child)]
        return [item] if isinstance(item, str) else []

    return found if len(found := flat(names)) == size else [""] * size
