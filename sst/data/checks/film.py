"""A camera's video, boiled down in one pass to what the checks need."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from robot.episode import Episode
from robot.images import decode_image

WIDTH = 128  # Of the grey frames that motion is measured in.
_THUMBNAIL = (32, 24)  # Small enough to average away the noise of sensors and codecs.

Watcher = Callable[[int, np.ndarray], None]  # Given each new picture's step, and the picture in grey.


@dataclass(frozen=True)
class Film:
    """N frames, each with a capture time of its own."""

    time: np.ndarray  # (N,) increasing
    until: np.ndarray  # (N,) later than `time` if the steps after it kept the frame, for want of a newer
    thumbnails: np.ndarray  # (N, pixels) uint8 grey
    repeats: np.ndarray  # (N,) whether a frame is the one before it, byte for byte


def read_film(episode: Episode, camera: str, most: int | None = None, watchers: Sequence[Watcher] = ()) -> Film:
    """Every frame, or `most` of them, evenly spread."""
    track = episode.cameras[camera]
    time = np.unique(track.time if most is None else spread(track.time, most))
    steps, lasts = np.searchsorted(track.time, time), np.searchsorted(track.time, time, "right") - 1
    thumbnails, repeats = np.empty((len(steps), np.prod(_THUMBNAIL)), np.uint8), np.zeros(len(steps), bool)
    last = None
    for index, step in enumerate(steps.tolist()):
        data = track.frames[step]
        repeats[index], last = (checksum := zlib.crc32(data)) == last, checksum
        if not repeats[index]:
            grey = to_grey(decode_image(data, f"{episode.source}: the {camera} frame at step {step}"), WIDTH)
            small = thumbnail(grey)
            for watch in watchers:
                watch(step, grey)
        thumbnails[index] = small
    return Film(time, time + episode.time[lasts] - episode.time[steps], thumbnails, repeats)


def spread(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def to_grey(rgb: np.ndarray, width: int) -> np.ndarray:
    height = int(np.clip(round(width * rgb.shape[0] / rgb.shape[1]), width // 4, 2 * width))
    return cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (width, height), interpolation=cv2.INTER_AREA)


def thumbnail(grey: np.ndarray) -> np.ndarray:
    return cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA).ravel()


def optical_flow(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """(H, W, 2): how many pixels each point of one grey image has moved in the other."""
    method = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    method.setFinestScale(0)
    method.setVariationalRefinementIterations(0)
    return method.calc(start, end, None)
