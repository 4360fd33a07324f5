"""Frames' pixels, and how an image is brought to a model's size."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from robot.camera import Size, size_text
from robot.errors import InputError
from robot.images import decode_image, encode_jpeg
from sst.data.keypoint_sets.labels import Frame, whole
from sst.data.video_file import VideoFile


def read_image(frame: Frame) -> np.ndarray:
    image = decode_image(frame.path.read_bytes(), frame.path)
    if image.shape[:2] != frame.size:
        found, labelled = size_text(image.shape[:2]), size_text(frame.size)
        raise InputError(f"{frame.path} is {found}, but its labels are for {labelled}. Restore the original.")
    return image


def read_in_order(frames: Iterable[Frame]) -> Iterator[np.ndarray]:
    """Images and videos' frames alike."""
    video = None
    for frame in frames:
        if frame.number is None:
            yield read_image(frame)
        else:
            video = video if video and video.path == frame.path else VideoFile(frame.path)
            yield video.read(frame.number)


def fitted(image: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The image, as large as fits `size` in its own shape; and the scale and offset that its (x, y) underwent."""
    before = np.array(image.shape[1::-1])
    after = np.rint(before * (size[::-1] / before).min()).clip(1).astype(int)
    if (after != before).any():
        image = cv2.resize(
            image, after.tolist(), None, 0, 0, cv2.INTER_AREA if after[0] < before[0] else cv2.INTER_LINEAR
        )
    return image, after / before, (after / before - 1) / 2


def extracted(frames: list[Frame], size: Size, folder: Path) -> Iterator[Frame]:
    """Videos' frames as images of about `size`, because training reads them in random order."""
    folder.mkdir(exist_ok=True)
    for number, (frame, image) in enumerate(zip(frames, read_in_order(frames), strict=True)):
        image, scale, offset = fitted(image, size)
        path, small = folder / f"{number}.jpg", (image.shape[0], image.shape[1])
        path.write_bytes(encode_jpeg(image))
        yield replace(frame, path=path, number=None, size=small, labels=frame.labels.moved(scale, offset, whole(small)))
