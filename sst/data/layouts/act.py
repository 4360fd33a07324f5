"""ACT-style HDF5 files, one an episode, whose vectors hold Cartesian poses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from robot import episode_notices as kinds
from robot.episode import CameraTrack, Episode
from robot.episode_file import MAX_FRAME_BYTES
from robot.episode_hdf5 import check_storage, open_hdf5
from robot.episode_notices import Notice, RecordingError
from robot.images import decode_image, encode_jpeg
from robot.observation import LEFT, RIGHT
from sst.data.layouts import Layout
from sst.data.layouts.assembly import About, chosen_cameras, make_episode
from sst.data.layouts.vectors import arms_from_vectors
from sst.data.reading import ReadSettings

_WHAT = "an ACT-style episode"
_IMAGES = "observations/images"
_ALOHA_JOINTS = 14
_MAX_NUMBERS = 100_000_000  # In all of its vectors.


@dataclass(frozen=True)
class _Frames(Sequence[bytes]):
    path: Path
    dataset: str
    steps: range
    bgr: bool  # The order in which the recorder held the channels.

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, steps=self.steps[index])
        step = self.steps[index]
        with open_hdf5(self.path, _WHAT) as file:
            stored = file[self.dataset][step]
        if stored.ndim == 3:
            return encode_jpeg(stored[..., ::-1] if self.bgr else stored)
        # A JPEG never ends in zero, so the padding needs no `compress_len`, whose rows are in an unstated order.
        jpeg = stored.tobytes().rstrip(b"\0")
        if self.bgr:
            return jpeg
        # The recorder gave RGB to OpenCV's encoder, which took it for BGR.
        return encode_jpeg(decode_image(jpeg, f"{self.path}: frame {step} of {self.dataset}")[..., ::-1])


def read_act_episode(path: Path, settings: ReadSettings) -> Episode:
    with open_hdf5(path, _WHAT) as file:
        check_storage(file, path)
        vectors = _vectors(file, path)
        counts = {name: _frame_count(images) for name, images in file.get(_IMAGES, {}).items()}
        from_act = "sim" in file.attrs
    joints = vectors.get("observations/qpos", np.zeros(0)).shape[1:] == (_ALOHA_JOINTS,)
    if joints and not (settings.measured or settings.setpoint):
        raise RecordingError(
            f"{path} holds {_ALOHA_JOINTS} numbers a step, which on ALOHA are joint angles, and SST learns from "
            "Cartesian poses. If it does hold poses, say where, as in --read.measured "
            f"PSM1=observations/qpos:0-2,3-5,6. Its vectors are: {', '.join(vectors)}.",
            kinds.NO_ARMS,
        )
    arms = arms_from_vectors(path, vectors, settings)
    steps = len(next(iter(arms.values())).measured_pose)
    streams, notices = chosen_cameras(path, counts, settings, {LEFT: LEFT, RIGHT: RIGHT})
    if settings.rate_hz is None:
        raise RecordingError(f"{path} has no time stamps. Give its rate with --read.rate-hz.", kinds.NEEDS_SETTING)
    if settings.setpoint and not (from_act or settings.action_timing):
        raise RecordingError(
            f"{path} does not say whether a row's action was sent after its observation, or was in force already. "
            "Give --read.action-timing after or in-force.",
            kinds.NEEDS_SETTING,
        )
    if settings.setpoint and settings.action_timing != "in-force":
        earlier = np.maximum(np.arange(steps) - 1, 0)
        for name, arm in arms.items():
            pose, jaw = (None if x is None else x[earlier] for x in (arm.setpoint_pose, arm.setpoint_jaw))
            arms[name] = replace(arm, setpoint_pose=pose, setpoint_jaw=jaw)
        notices.append(Notice(kinds.TRIMMED, "Each action is the next step's setpoint, so the last one is left out."))
    time, cameras = np.arange(steps) / settings.rate_hz, {}
    for camera, name in streams.items():
        if counts[name] != steps:
            raise RecordingError(f"{path} has {counts[name]} {name} images for {steps} rows.", kinds.UNPAIRED)
        frames = _Frames(path.absolute(), f"{_IMAGES}/{name}", range(steps), settings.channels == "bgr")
        cameras[camera] = CameraTrack(frames, time)
    about = About(path, path.resolve().parent.name, notices=notices)
    return make_episode(about, settings, time, arms, cameras, rate_hz=settings.rate_hz)


def _vectors(file: h5py.File, path: Path) -> dict[str, np.ndarray]:
    items: dict[str, Any] = {}
    file.visititems(items.__setitem__)
    found = {
        name: item
        for name, item in items.items()
        if isinstance(item, h5py.Dataset) and item.dtype.kind == "f" and item.ndim in (1, 2) and name != "compress_len"
    }
    if not found:
        raise ValueError("it has no vectors, such as observations/qpos")
    if sum(item.size for item in found.values()) > _MAX_NUMBERS:
        raise RecordingError(f"{path} has over {_MAX_NUMBERS:,} numbers in its vectors. Split it into episodes.")
    return {name: item[:] for name, item in found.items()}


def _frame_count(images: h5py.Dataset) -> int:
    raw_or_padded = images.dtype == np.uint8 and (images.ndim == 2 or images.shape[3:] == (3,))
    ragged = images.ndim == 1 and h5py.check_vlen_dtype(images.dtype) == np.uint8
    if not (raw_or_padded or ragged) or images.size > MAX_FRAME_BYTES * len(images):
        raise ValueError(f"{images.name} is {images.shape} of {images.dtype}, neither (T, H, W, 3) bytes nor JPEGs")
    return len(images)


LAYOUT = Layout(
    "ACT-style .hdf5 files",
    lambda path: path.suffix.lower() == ".hdf5" and path.is_file(),
    lambda path, settings: [read_act_episode(path, settings)],
)
