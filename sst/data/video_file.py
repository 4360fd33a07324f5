"""Any frame of a video file, by its number."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import av
import numpy as np

from robot.errors import InputError

_INDEXED = ("mov,", "matroska,")  # FFmpeg's MP4 and MKV. Seeking in other containers can land on another frame.


class VideoFile:
    """`times` are its frames' seconds, increasing. Reading forwards is quickest."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._open()
            packets = [
                (packet.pts, packet.is_keyframe)
                for packet in self._container.demux(self._stream)
                if packet.size and not packet.is_discard
            ]
        except (av.FFmpegError, IndexError) as error:
            raise self._unreadable(error) from None
        self._indexed = self._container.format.name.startswith(_INDEXED)
        period = self._stream.time_base if self._indexed else 1 / (self._stream.guessed_rate or np.inf)
        if not (packets and period):
            raise self._unreadable("no timed frames")
        if self._indexed:
            self._stamps, self._is_key = np.array(sorted(packets)).T
        self.times = float(period) * (self._stamps if self._indexed else np.arange(len(packets)))
        self._next = len(packets)  # The frame that `_decoded` gives next.

    def _open(self) -> None:
        self._container = av.open(str(self.path.absolute()))
        self._stream = self._container.streams.video[0]
        self._decoded: Iterator[av.VideoFrame] = self._container.decode(self._stream)
        self._next = 0

    def read(self, frame: int) -> np.ndarray:
        """(H, W, 3) uint8 RGB."""
        try:
            found = self._by_stamp(frame) if self._indexed else self._by_count(frame)
        except av.FFmpegError as error:
            raise self._unreadable(error) from None
        if found is None:
            raise self._unreadable(f"frame {frame} is missing")
        self._next = frame + 1
        return found.to_ndarray(format="rgb24")

    def _by_stamp(self, frame: int) -> av.VideoFrame | None:
        if frame < self._next or self._is_key[self._next + 1 : frame + 1].any():
            self._container.seek(int(self._stamps[frame]), stream=self._stream)
            self._decoded = self._container.decode(self._stream)
        return next((found for found in self._decoded if found.pts == self._stamps[frame]), None)

    def _by_count(self, frame: int) -> av.VideoFrame | None:
        if frame < self._next:
            self._container.close()
            self._open()
        return next(islice(self._decoded, frame - self._next, None), None)

    def _unreadable(self, cause: object) -> InputError:
        return InputError(f"{self.path} cannot be read as a video ({cause}). Copy it again, or convert it to MP4.")
