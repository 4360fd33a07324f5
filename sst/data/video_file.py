"""Any frame of a video file, by its number."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np

from robot.errors import InputError
from robot.images import MAX_PIXELS, encode_jpeg

_INDEXED = ("mov,", "matroska,")  # FFmpeg's MP4 and MKV. Seeking in other containers can land on another frame.
_DECODING = threading.Lock()

Half = Literal["left", "right", "top", "bottom"]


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
        self._container = av.open(str(self.path.absolute()), options={"max_pixels": str(MAX_PIXELS)})
        self._stream = self._container.streams.video[0]
        codec = self._stream.codec_context
        if not (codec and 0 < codec.width * codec.height <= MAX_PIXELS):
            raise self._unreadable(f"an unknown codec, or frames of over {MAX_PIXELS // 10**6} million pixels")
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


@dataclass(frozen=True)
class VideoFrames(Sequence[bytes]):
    """The frames of a video that have these `numbers`, or one `half` of each, as JPEG: a `CameraTrack`'s frames.

    Nothing is decoded until it is asked for. It holds no handle, so it can cross processes.
    """

    path: Path
    numbers: np.ndarray  # Indices into `frame_times(path)`.
    half: Half | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, numbers=self.numbers[index])
        number = int(self.numbers[index])
        with _DECODING:
            rgb = _decoded(_shared(self.path), number)
        return encode_jpeg(rgb if self.half is None else half_of(rgb, self.half))


def whole_video(path: Path) -> VideoFrames:
    return VideoFrames(path.absolute(), np.arange(len(frame_times(path))))


def frame_times(path: Path) -> np.ndarray:
    """The seconds of every frame of a video, increasing. Asking again about the same file costs nothing."""
    with _DECODING:
        return _shared(path).times


def half_of(image: np.ndarray, half: Half) -> np.ndarray:
    axis = int(half in ("left", "right"))
    size = image.shape[axis] // 2
    return image.take(range(size) if half in ("left", "top") else range(-size, 0), axis)


def _shared(path: Path) -> VideoFile:
    if not path.is_file():
        raise InputError(f"{path} is missing. Copy the recording again, with its videos.")
    return _opened(path.absolute(), path.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _opened(path: Path, _version: int) -> VideoFile:
    return VideoFile(path)


@lru_cache(maxsize=4)
def _decoded(video: VideoFile, number: int) -> np.ndarray:
    """The other half of a frame, or the same frame again, would otherwise mean a seek backwards."""
    return video.read(number)
