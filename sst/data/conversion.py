"""What an import does to one episode: its lag, rate, image size and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from robot import episode_notices as kinds
from robot.camera import Size, same_aspect, size_text
from robot.episode import CameraTrack, Episode, FrameSelection, resample
from robot.episode_file import MAX_FRAME_BYTES
from robot.episode_notices import Notice
from robot.errors import InputError
from robot.images import decode_image, encode_jpeg
from robot.observation import LEFT, RIGHT
from robot.timing import SAME_TIME_S
from sst.data.episodes import calibrated

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"


@dataclass(frozen=True)
class Conversion:
    calibration: tuple[Path, ...] = ()
    rate_hz: float | None = None
    size: Size | None = None  # Of the eyes' images.
    lag_ms: float = 0.0  # How much older the eyes' images are than their stamps say.

    def apply(self, episode: Episode) -> Episode:
        """Its frames are JPEG, and are made only as they are read."""
        episode = calibrated(episode, self.calibration)
        if self.lag_ms:
            episode = _without_lag(episode, self.lag_ms / 1000)
        if self.rate_hz:
            episode = resample(episode, self.rate_hz)
        cameras = {name: replace(x, frames=self._frames(episode, name)) for name, x in episode.cameras.items()}
        calibration = episode.info.calibration
        if calibration and self.size:
            calibration = calibration.resized(self.size)
        return replace(episode, cameras=cameras, info=replace(episode.info, calibration=calibration))

    def _frames(self, episode: Episode, camera: str) -> Sequence[bytes]:
        frames = _Jpegs(episode.cameras[camera].frames, f"{episode.source}: the {camera} frame")
        if self.size is None or camera not in (LEFT, RIGHT):
            return frames
        if not same_aspect(found := episode.rgb(camera, 0).shape[:2], self.size):
            raise InputError(
                f"{episode.source} has {size_text(found)} images, which --size would stretch to "
                f"{size_text(self.size)}. Give a height and then a width of the same shape."
            )
        return frames if found == self.size else replace(frames, size=self.size)


@dataclass(frozen=True)
class _Jpegs(Sequence[bytes]):
    """A JPEG that keeps its size keeps its bytes, and is decoded only if it does not end as a whole one does."""

    frames: Sequence[bytes]
    name: str
    size: Size | None = None

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, frames=self.frames[index])
        data = self.frames[index]
        if len(data) > MAX_FRAME_BYTES:
            raise InputError(f"{self.name} at step {index} is over {MAX_FRAME_BYTES >> 20} MB. Record smaller images.")
        copied = self.size is None and data.startswith(_JPEG_START)
        if copied and data.endswith(_JPEG_END):
            return data
        rgb = decode_image(data, f"{self.name} at step {index}")
        if copied:
            return data
        return encode_jpeg(rgb if self.size is None else cv2.resize(rgb, self.size[::-1], interpolation=cv2.INTER_AREA))


def _without_lag(episode: Episode, lag_s: float) -> Episode:
    """A step for each left frame, with the arms as they were when it was really captured."""
    if LEFT not in episode.cameras:
        raise InputError(f"{episode.source} has no video for --lag-ms to correct.")
    # The rows of a cut never had images, so the video's earlier end must not take them away.
    has_cut = any(notice.kind == kinds.ROWS_WITHOUT_IMAGES for notice in episode.info.notices)

    def earlier(track: CameraTrack) -> CameraTrack:
        time = track.time - lag_s
        unseen = episode.time[has_cut & (episode.time > time[-1] + 0.5 / episode.info.rate_hz)]
        steps = np.minimum(np.arange(len(time) + len(unseen)), len(time) - 1)
        return CameraTrack(FrameSelection(track.frames, steps), np.append(time, unseen))

    cameras = {name: earlier(x) if name in (LEFT, RIGHT) else x for name, x in episode.cameras.items()}
    corrected = resample(replace(episode, cameras=cameras), None)
    outside = (episode.time < corrected.time[0] - SAME_TIME_S) | (episode.time > corrected.time[-1] + SAME_TIME_S)
    message = f"A lag of {lag_s * 1000:g} ms was corrected, which leaves out {outside.sum()} steps at the ends."
    notices = (*episode.info.notices, Notice(kinds.TRIMMED, message))
    return replace(corrected, info=replace(corrected.info, notices=notices))
