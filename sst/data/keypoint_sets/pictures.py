"""Frames' pixels, and how an image is brought to a model's size."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, groupby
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
    """The frames as JPEG files of about `size`. Training reads these in any order, and faster than the originals."""

    def extract(run: list[tuple[int, Frame]]) -> list[Frame]:
        copies = []
        for (number, frame), image in zip(run, read_in_order(frame for _, frame in run), strict=True):
            image, scale, offset = fitted(image, size)
            path, small = folder / f"{number}.jpg", (image.shape[0], image.shape[1])
            path.write_bytes(encode_jpeg(image))
            labels = frame.labels if small == frame.size else frame.labels.moved(scale, offset, whole(small))
            copies.append(replace(frame, path=path, number=None, size=small, labels=labels))
        return copies

    folder.mkdir(exist_ok=True)
    by_file = [list(run) for _, run in groupby(enumerate(frames), lambda entry: entry[1].path)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from chain.from_iterable(pool.map(extract, by_file))
