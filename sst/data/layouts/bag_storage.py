"""The messages in ROS 1 and ROS 2 bags, through `rosbags`: all in order, or one by its number."""

import errno
import os
import shutil
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import Any, NamedTuple
from weakref import finalize

import numpy as np
import yaml

from robot.episode_notices import RecordingError
from robot.errors import MALFORMED, InputError

METADATA = "metadata.yaml"
_ROS1 = (".bag", ".bag.active")
_SUFFIXES = (*_ROS1, ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_ROOT = "rosbag2_bagfile_information"
_ZSTD = b"\x28\xb5\x2f\xfd"  # No CDR message starts so.
_READ_AHEAD = 64  # Messages. Further than this, seeking is quicker.
_KEPT = 3  # Messages, for a frame that is asked for again or was stamped out of order.
_READING = RLock()


class Topic(NamedTuple):
    type: str  # Without its package, such as PoseStamped.
    messages: int


def is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.name.endswith(_SUFFIXES)
    metadata = path / METADATA
    return metadata.is_file() and (
        _ROOT.encode() in metadata.read_bytes() or any(child.name.endswith(_SUFFIXES) for child in path.iterdir())
    )


def storage_files(bag: Path) -> list[Path]:
    """In the order recorded."""
    if not bag.is_dir():
        return [bag]
    try:
        names = yaml.load((bag / METADATA).read_bytes(), yaml.BaseLoader)[_ROOT]["relative_file_paths"]
        files = [bag / Path(name).name for name in names]
    except (*MALFORMED, yaml.YAMLError) as error:
        raise RecordingError(
            f"{bag / METADATA} is damaged or lists no files ({' '.join(str(error).split())[:200]}). "
            "Copy it again, or write a new one with `ros2 bag reindex`."
        ) from None
    if missing := [file.name for file in files if not file.is_file()]:
        raise RecordingError(f"{bag} lacks {', '.join(missing)}, which its {METADATA} lists. Copy the whole folder.")
    return files


def read_topics(files: Sequence[Path]) -> dict[str, Topic]:
    """Those that have messages."""
    topics: dict[str, Topic] = {}
    for path in files:
        with _READING:
            connections = _shared(path).connections
        for connection in connections:
            kind = connection.msgtype.rpartition("/")[2]
            before = topics.get(connection.topic, Topic(kind, 0))
            topics[connection.topic] = Topic(
                kind if kind == before.type else "several types", before.messages + connection.msgcount
            )
    return topics


def read_messages(path: Path, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
    """Each message's topic, the nanoseconds at which it was received, and itself."""
    with _READING, _reading(path):
        yield from _shared(path).all_messages(topics)


def read_message(path: Path, topic: str, received_ns: np.ndarray, number: int) -> Any:
    """`received_ns` is when each of this file's messages on the topic was received. Reading forwards is quickest."""
    with _READING, _reading(path):
        return _shared(path).message(topic, received_ns, number)


class _File:
    def __init__(self, path: Path) -> None:
        self._is_ros1 = path.name.endswith(_ROS1)
        self._stack = ExitStack()
        finalize(self, self._stack.close)
        self._reader, self._spare = self._open(path)
        self.connections = [connection for connection in self._reader.connections if connection.msgcount]
        self._cursors: dict[str, tuple[Iterator[Any], deque[Any]]] = {}

    def _open(self, path: Path) -> tuple[Any, dict[str, Any]]:
        """A reader, and one more for each image topic if two cursors cannot share it."""
        from rosbags import rosbag1, rosbag2

        if self._is_ros1:
            return self._stack.enter_context(rosbag1.Reader(path)), {}
        if (log := path.with_name(f"{path.name}-wal")).exists() and log.stat().st_size:
            raise ValueError(f"its last messages are still in {log.name}")
        # Open files outlive the folder, so not even a kill leaves an unpacked bag behind.
        with TemporaryDirectory(prefix="sst-bag-") as folder:
            plain = Path(folder, "bag" + Path(path.name.removesuffix(".zstd")).suffix)
            if path.suffix == ".zstd":
                with path.open("rb") as packed, plain.open("wb") as unpacked:
                    shutil.copyfileobj(_unpacking(packed), unpacked)
            else:
                plain.symlink_to(path)  # SQLite is given a URL, in which a folder's #, ? or % would mean something.
            if plain.suffix == ".db3":
                _check_pages(plain)
            reader = self._stack.enter_context(rosbag2.Reader(plain))
            images = {x.topic for x in reader.connections if plain.suffix == ".mcap" and x.msgtype.endswith("Image")}
            return reader, {topic: self._stack.enter_context(rosbag2.Reader(plain)) for topic in images}

    def all_messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        wanted = [connection for connection in self.connections if connection.topic in topics]
        unread: Counter[str] = Counter()
        for connection in wanted:
            unread[connection.topic] += connection.msgcount
        for connection, received_ns, data in self._reader.messages(wanted) if wanted else ():
            unread[connection.topic] -= 1
            yield connection.topic, received_ns, self._decode(data, connection.msgtype)
        if lost := +unread:
            raise ValueError(f"{lost.total()} of the messages that it lists cannot be found")

    def message(self, topic: str, received_ns: np.ndarray, number: int) -> Any:
        cursor, kept = self._cursors.pop(topic, (iter(()), deque()))
        if not (kept and kept[0][0] <= number <= kept[-1][0] + _READ_AHEAD):
            reader, start = self._spare.get(topic, self._reader), int(received_ns[number])
            messages = reader.messages([x for x in reader.connections if x.topic == topic], start)
            cursor = zip(count(int(np.searchsorted(received_ns, start))), messages)
            kept = deque(maxlen=_KEPT)
        while not kept or kept[-1][0] < number:
            kept.append(next(cursor))
        connection, found_ns, data = kept[number - kept[0][0]][1]
        if found_ns != received_ns[number]:
            raise ValueError("it has changed since it was opened")
        self._cursors[topic] = cursor, kept
        return self._decode(data, connection.msgtype)

    def _decode(self, data: bytes, kind: str) -> Any:
        if self._is_ros1:
            return _types("ROS1_NOETIC").deserialize_ros1(data, kind)
        if data.startswith(_ZSTD):
            data = _unpacking(memoryview(data)).read()
        return _types("ROS2_HUMBLE").deserialize_cdr(data, kind)


def _check_pages(database: Path) -> None:
    """SQLite would read the missing end of a page as zeros."""
    with database.open("rb") as file:
        page_size = int.from_bytes(file.read(18)[16:], "big")
    if not page_size or database.stat().st_size % (65536 if page_size == 1 else page_size):
        raise ValueError("it does not end with a whole page")


def _shared(path: Path) -> _File:
    with _reading(path):
        return _opened(path.absolute(), path.stat().st_mtime_ns, os.getpid())


@lru_cache(maxsize=4)
def _opened(path: Path, _version: int, _process: int) -> _File:
    return _File(path)


@cache
def _types(release: str) -> Any:
    """The standard messages that a dVRK uses are the same in every release, and older bags do not describe them."""
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores[release])


def _unpacking(source: Any) -> Any:
    import pyarrow

    return pyarrow.input_stream(source, compression="zstd")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """A damaged bag makes `rosbags` and its decompressors raise errors of almost every class."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise RecordingError(f"There is no room to unpack {path}. Set TMPDIR to a larger disk.") from None
        if isinstance(error, (PermissionError, FileNotFoundError)):
            raise RecordingError(f"{path} cannot be opened: {error.strerror or error}.") from None
        if path.name.endswith(_ROS1):
            repair = "`rosbag reindex`, and move away the .orig.bag that this leaves"
        else:
            repair = "`mcap recover`" if ".mcap" in path.suffixes else "`sqlite3 FILE .recover`"
        cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise RecordingError(
            f"{path} is cut short, unindexed or damaged ({cause}). Copy it again, or, if its recorder was killed, "
            f"repair it with {repair}."
        ) from None
