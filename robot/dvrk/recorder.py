"""Writes an episode in a process of its own: HDF5 keeps Python's lock while it waits for the disk."""

import multiprocessing
import queue
import shutil
import signal
import threading
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from robot.episode import EpisodeInfo, Hold
from robot.episode_file import EpisodeWriter
from robot.errors import InputError
from robot.images import encode_jpeg
from robot.observation import Image, Observation

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
RESERVE_BYTES = 200 << 20  # Recording stops while there is still room to close the file.
_BACKLOG = 60  # Steps that may wait for the disk.
_TIMEOUT_S = 60.0
_NO_PIXELS = np.empty((0, 0, 3), np.uint8)


class Recorder:
    """As `EpisodeWriter`, but adding never waits and never raises: trouble shows in `failure`."""

    def __init__(self, path: Path, info: EpisodeInfo, reserve_bytes: int = RESERVE_BYTES) -> None:
        self.path, self.success = path, info.success
        self.failure: str | None = None
        self._queue: queue.SimpleQueue[Observation | Hold | None] = queue.SimpleQueue()
        context = multiprocessing.get_context("spawn")
        self._pipe, self._far_end = context.Pipe()
        self._process = context.Process(target=_write, args=(self._far_end, path, info, reserve_bytes), daemon=True)
        self._sender = threading.Thread(target=self._send, name="recorder", daemon=True)

    def __enter__(self) -> "Recorder":
        self._process.start()
        self._far_end.close()
        self._await_reply()
        if self.failure:
            self._pipe.close()
            self._process.join()
            raise InputError(self.failure)
        self._sender.start()
        return self

    def add(self, observation: Observation) -> None:
        if self._queue.qsize() >= _BACKLOG:
            self.failure = self.failure or f"Writing {self.path} cannot keep up. Record to a faster disk."
        if not self.failure:
            self._queue.put(observation)

    def add_hold(self, hold: Hold) -> None:
        self._queue.put(hold)

    def __exit__(self, *_: object) -> None:
        self._queue.put(None)
        self._sender.join(_TIMEOUT_S)
        if self._sender.is_alive():
            self.failure = self.failure or f"Writing {self.path} has stalled. Check the disk."
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _send(self) -> None:
        newest: dict[str, Image] = {}
        while (item := self._queue.get()) is not None:
            if isinstance(item, Observation):
                for name, image in item.images.items():
                    if name not in newest or newest[name].time != image.time:
                        newest[name] = Image(_NO_PIXELS, image.time, image.jpeg or encode_jpeg(image.rgb))
                item = replace(item, images=dict(newest))
            self._ask(item)
        self._ask(self.success)

    def _ask(self, item: Observation | Hold | bool | None) -> None:
        with suppress(OSError):  # The reply says why.
            self._pipe.send(item)
        self._await_reply()

    def _await_reply(self) -> None:
        try:
            failure = self._pipe.recv()
        except (EOFError, OSError):
            failure = f"The process that writes {self.path} has died. What it wrote is in {self.path}.partial."
        self.failure = self.failure or failure


def _write(pipe: Connection, path: Path, info: EpisodeInfo, reserve_bytes: int) -> None:
    """Answers each item with None or a failure. The outcome comes last; without one, the file stays partial."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)

    def full() -> str | None:
        if shutil.disk_usage(path.parent).free < reserve_bytes:
            return f"The disk of {path} has under {reserve_bytes >> 20} MB free. Make room, or choose another --out."
        return None

    with suppress(EOFError, ConnectionError):
        try:
            with EpisodeWriter(path, info) as writer:
                pipe.send(failure := full())
                while isinstance(item := pipe.recv(), Observation | Hold):
                    if isinstance(item, Hold):
                        writer.add_hold(item)
                    elif not (failure := failure or full()):
                        writer.add(item)
                    pipe.send(failure)
                writer.success = item
            pipe.send(None)
        except (OSError, RuntimeError, InputError) as error:
            pipe.send(f"Cannot write {path}: {error}")
