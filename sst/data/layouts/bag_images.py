"""A bag's image topics: which camera each is, and their frames, read only when asked for."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from robot.dvrk import messages
from robot.episode_notices import RecordingError
from robot.images import encode_jpeg
from robot.observation import LEFT, RIGHT
from sst.data.layouts.bag_storage import Topic, read_message

IMAGE_TYPES = ("Image", "CompressedImage")
_LIVE = ("rgb8", "bgr8", "mono8", "yuv422")  # What `messages.Image` decodes.
_SYNONYMS = {"8UC1": "mono8", "uyvy": "yuv422", "yuyv": "yuv422_yuy2"}
_DEEP = {"mono16": 1, "rgb16": 3, "bgr16": 3}  # Channels.
# Bytes a pixel, and the conversion to RGB. OpenCV names a Bayer pattern by its second row, and ROS by its first.
_OTHERS = {
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}


def name_words(name: str) -> list[str]:
    return re.findall(r"psm\d|[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def known_cameras(names: Sequence[str]) -> dict[str, str]:
    """The cameras that names settle. Two eyes count only if their names differ in nothing else."""
    found = defaultdict(list)
    for name in names:
        words = set(name_words(name))
        arms, eyes = words & {"psm1", "psm2", "psm3"}, words & {LEFT, RIGHT}
        if len(arms) == 1:
            found[f"wrist_{arms.pop()}"].append(name)
        elif len(eyes) == 1 and not words & {"wrist", "depth", "disparity"}:
            found[eyes.pop()].append(name)
    rigs = {
        tuple(word for word in name_words(name) if word not in (eye, "compressed"))
        for eye in (LEFT, RIGHT)
        for name in found[eye]
    }
    settled = len(rigs) == 1 and len(found[LEFT]) < 2 and len(found[RIGHT]) < 2
    return {
        camera: its[0] for camera, its in found.items() if len(its) == 1 and (settled or camera not in (LEFT, RIGHT))
    }


def image_topics(topics: Mapping[str, Topic], keep_all: bool) -> list[str]:
    """A topic and its own /compressed are one stream: the compressed one, unless that lacks a tenth of the frames."""
    names = [name for name, topic in topics.items() if topic.type in IMAGE_TYPES]
    if not keep_all:
        for raw in [name for name in names if f"{name}/compressed" in names]:
            packed = f"{raw}/compressed"
            names.remove(raw if topics[packed].messages >= 0.9 * topics[raw].messages else packed)
    return names


@dataclass(frozen=True)
class BagFrames(Sequence[bytes]):
    """Compressed images as they were recorded, and raw ones as JPEG. It holds no handle, so it can cross processes."""

    files: tuple[Path, ...]
    topic: str
    received_ns: np.ndarray  # Of every message on the topic.
    starts: np.ndarray  # The number of each file's first message, and then their total.

    def __len__(self) -> int:
        return len(self.received_ns)

    def __getitem__(self, index: Any) -> Any:
        number = range(len(self))[index]
        if isinstance(number, range):
            return [self[one] for one in number]
        file = int(np.searchsorted(self.starts, number, "right")) - 1
        first, end = self.starts[file : file + 2]
        message = read_message(self.files[file], self.topic, self.received_ns[first:end], int(number - first))
        if hasattr(message, "format"):
            return message.data.tobytes()
        return encode_jpeg(_rgb(message, f"{self.files[file]}: {self.topic}"))


def _rgb(message: Any, name: str) -> np.ndarray:
    image = messages.from_ros(messages.Image, message)
    encoding = _SYNONYMS.get(image.encoding, image.encoding)
    if encoding in _LIVE:
        return replace(image, encoding=encoding).rgb(name)

    def pixels(depth: int) -> np.ndarray:
        rows = replace(image, encoding="mono8", width=depth * image.width).rgb(name)[..., 0]
        return rows.reshape(image.height, image.width, depth)

    if encoding in _DEEP:
        high = pixels(2 * _DEEP[encoding])[..., (0 if message.is_bigendian else 1) :: 2]
        return replace(image, encoding=f"{encoding[:-2]}8", step=high[0].size, data=high.tobytes()).rgb(name)
    if encoding not in _OTHERS:
        raise RecordingError(
            f"{name} is encoded as {encoding or 'nothing'}, which does not say what its colours are, or is not read. "
            f"Record one of {', '.join([*_LIVE, *_OTHERS, *_DEEP])}, or name other topics with --read.cameras."
        )
    depth, conversion = _OTHERS[encoding]
    if depth == 2 and image.width % 2:
        raise RecordingError(f"{name} is {encoding} with an odd width, which cannot be. Check the camera's driver.")
    return cv2.cvtColor(pixels(depth), conversion)
