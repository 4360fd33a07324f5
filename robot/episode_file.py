"""SST's own episode format: one HDF5 file an episode. `docs/episodes.md` gives the layout."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from robot.camera import StereoCalibration
from robot.episode import MAX_STEPS, ArmTrack, CameraTrack, Episode, EpisodeInfo, Hold, check_episode
from robot.episode_hdf5 import check_storage, new_hdf5, open_hdf5
from robot.episode_notices import Notice
from robot.errors import InputError
from robot.frames import pose_from_xyz_xyzw, xyz_xyzw_from_pose
from robot.images import encode_jpeg
from robot.observation import ArmState, Observation
from robot.timing import SAME_TIME_S

SUFFIX = ".h5"
FORMAT, VERSION = "sst-episode", 1
MAX_FRAME_BYTES = 64 << 20
MAX_TRACKS = 16  # Of arms, and of cameras.
_FLUSH_PERIOD_S = 0.5
_JPEG_CHUNK, _BLOCK_BYTES, _READ_BYTES = 1 << 16, 4 << 20, 1 << 19
_HOLD = np.dtype([("time", "f8"), ("reason", "S32")])
_POSE = "_xyz_xyzw"
_OUTCOMES = {-1: None, 0: False, 1: True}


class EpisodeWriter:
    """Records observations into `<path>.partial`, which becomes `path` when the `with` block ends normally.

    After an exception or a kill the partial file stays, and `read_episode` opens it.
    """

    def __init__(self, path: Path, info: EpisodeInfo) -> None:
        self.path, self.success = path, info.success
        self._info = info
        self._partial = path.with_name(path.name + ".partial")
        self._rows: list[dict[str, Any]] = []
        self._jpegs: dict[str, bytearray] = defaultdict(bytearray)
        self._newest: dict[str, tuple[float, int, int]] = {}  # By camera: capture time, first byte, end.
        self._columns: set[str] = set()
        self._datasets: dict[str, h5py.Dataset] = {}
        self._flushed_at = -np.inf

    def __enter__(self) -> "EpisodeWriter":
        for path in (self.path, self._partial):
            if path.exists():
                raise InputError(f"{path} already exists. Move it away, or record to another place.")
        attributes = _attributes(self._info)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._file = h5py.File(self._partial, "x", libver=("v110", "v110"))
        self._file.attrs.update(attributes)
        self._file["success"] = np.int8(-1)
        self._holds = self._file.create_dataset("holds", (0,), _HOLD, maxshape=(None,), chunks=(16,))
        return self

    def add_hold(self, hold: Hold) -> None:
        _append(self._holds, np.array([(hold.time, hold.reason)], _HOLD))

    def add(self, observation: Observation) -> None:
        row = _motion(float(observation.time), observation.arms, observation.endoscope_pose)
        for name, image in observation.images.items():
            time, _, end = self._newest.get(name, (None, 0, 0))
            if image.time != time:
                jpeg = image.jpeg or encode_jpeg(image.rgb)
                self._jpegs[f"cameras/{name}/jpeg"] += jpeg
                self._newest[name] = (image.time, end, end + len(jpeg))
            row[f"cameras/{name}/time"] = float(image.time)
            row[f"cameras/{name}/byte_range"] = self._newest[name][1:]
        row = {name: np.array(value) for name, value in row.items()}
        self._columns = self._columns or set(row)
        if changed := self._columns ^ set(row):
            raise InputError(f"{self.path}: every step must report what the first did, but {min(changed)} differs.")
        self._rows.append(row)
        if observation.time - self._flushed_at > _FLUSH_PERIOD_S - SAME_TIME_S:
            self._flushed_at = observation.time
            self._flush()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._file:
            self._flush()
            self._file["success"][()] = -1 if self.success is None else int(self.success)
        if not self._columns:
            self._partial.unlink()
        elif error_type is None:
            with self._partial.open("r+b") as written:
                os.fsync(written.fileno())
            if self.path.exists():
                raise InputError(f"{self.path} appeared during the recording, which is kept as {self._partial}.")
            self._partial.rename(self.path)

    def _flush(self) -> None:
        rows, self._rows = self._rows, []
        if not rows:
            return
        blocks = {name: np.frombuffer(self._jpegs.pop(name), np.uint8) for name in list(self._jpegs)}
        for name in sorted(self._columns, key=lambda name: name == "time"):  # A step exists once its time does.
            values = np.stack([row[name] for row in rows])
            blocks[name] = _pack_poses(values) if name.endswith(_POSE) else values
        if not self._datasets:
            for name, values in blocks.items():
                shape, chunk = values.shape[1:], _JPEG_CHUNK if name.endswith("/jpeg") else 64
                self._datasets[name] = self._file.create_dataset(
                    name, (0, *shape), values.dtype, maxshape=(None, *shape), chunks=(chunk, *shape)
                )
            self._file.swmr_mode = True  # HDF5 now orders its writes so that the file is whole at every instant.
        for name, values in blocks.items():
            _append(self._datasets[name], values)


def write_episode(path: Path, episode: Episode, attributes: Mapping[str, str] | None = None) -> None:
    """A whole episode at once, with its frames' bytes as they are. Unlike a recording, it is useless if cut short."""
    with new_hdf5(path) as file:
        file.attrs.update(_attributes(episode.info) | dict(attributes or {}))
        file["success"] = np.int8(-1 if episode.info.success is None else episode.info.success)
        file["holds"] = np.array([(hold.time, hold.reason) for hold in episode.holds], _HOLD)
        for name, values in _motion(episode.time, episode.arms, episode.endoscope_pose).items():
            file[name] = _pack_poses(values) if name.endswith(_POSE) else values
        for name, camera in episode.cameras.items():
            jpeg = file.create_dataset(f"cameras/{name}/jpeg", (0,), np.uint8, maxshape=(None,), chunks=(_JPEG_CHUNK,))
            _, first_steps, captures = np.unique(camera.time, return_index=True, return_inverse=True)
            ends, block = [0], bytearray()
            for step in first_steps:
                block += (frame := camera.frames[step])
                ends.append(ends[-1] + len(frame))
                if len(block) > _BLOCK_BYTES or step == first_steps[-1]:
                    _append(jpeg, np.frombuffer(block, np.uint8))
                    block = bytearray()
            file[f"cameras/{name}/byte_range"] = np.column_stack([ends[:-1], ends[1:]])[captures]
            file[f"cameras/{name}/time"] = camera.time


def _attributes(info: EpisodeInfo) -> dict[str, Any]:
    calibration = None if info.calibration is None else info.calibration.to_json()
    described = {**vars(info), "calibration": calibration, "labels": dict(info.labels)}
    described["notices"] = [vars(notice) for notice in info.notices]
    del described["success"]
    return {"format": FORMAT, "version": VERSION, "info": json.dumps(described)}


def _motion(time: Any, arms: Mapping[str, ArmState | ArmTrack], endoscope_pose: np.ndarray | None) -> dict[str, Any]:
    """One step or all of them, by dataset."""
    columns = {"time": time, f"endoscope{_POSE}": endoscope_pose}
    for name, arm in arms.items():
        columns[f"arms/{name}/measured{_POSE}"] = arm.measured_pose
        columns[f"arms/{name}/setpoint{_POSE}"] = arm.setpoint_pose
        columns[f"arms/{name}/measured_jaw"] = np.asarray(arm.measured_jaw, float)
        columns[f"arms/{name}/setpoint_jaw"] = np.asarray(arm.setpoint_jaw, float)
        columns[f"arms/{name}/joints"] = arm.joints
        columns[f"arms/{name}/commander"] = np.asarray(arm.commander, np.uint8)
    return {name: values for name, values in columns.items() if values is not None}


def _append(dataset: h5py.Dataset, values: np.ndarray) -> None:
    end = len(dataset)
    dataset.resize(end + len(values), axis=0)
    dataset[end:] = values
    dataset.flush()


def read_episode(path: Path) -> Episode:
    """Read and check everything but the frames, which stay on disk until they are asked for."""
    with open_hdf5(path) as file:
        _check_format(file, path)
        steps = len(file["time"])
        if steps > MAX_STEPS or any(len(file.get(group, ())) > MAX_TRACKS for group in ("arms", "cameras")):
            raise InputError(f"{path} has over {MAX_STEPS:,} steps, or over {MAX_TRACKS} arms or cameras. Split it.")

        def column(name: str, *shape: int) -> np.ndarray:
            dataset = file[name]
            if dataset.shape[1:] != shape or len(dataset) < steps or dataset.dtype.kind not in "fiu":
                raise ValueError(f"{name} is {dataset.shape} of {dataset.dtype}, not {(steps, *shape)} numbers")
            return dataset[:steps]

        def poses(name: str) -> np.ndarray:
            return _unpack_poses(column(name + _POSE, 7))

        def arm(group: str) -> ArmTrack:
            return ArmTrack(
                poses(f"{group}/measured"),
                poses(f"{group}/setpoint"),
                column(f"{group}/measured_jaw"),
                column(f"{group}/setpoint_jaw"),
                column(f"{group}/commander"),
                column(f"{group}/joints", 6) if "joints" in file[group] else None,
            )

        def camera(group: str) -> CameraTrack:
            jpeg, ranges = file[f"{group}/jpeg"], column(f"{group}/byte_range", 2).astype(np.int64)
            start, end = ranges.T
            good = (start >= 0) & (start < end) & (end <= np.minimum(len(jpeg), start + MAX_FRAME_BYTES))
            if jpeg.ndim != 1 or jpeg.dtype != np.uint8 or not good.all():
                raise ValueError(f"{group} has no frame of up to {MAX_FRAME_BYTES >> 20} MB at step {good.argmin()}")
            return CameraTrack(_StoredFrames(path.absolute(), jpeg.name, ranges), column(f"{group}/time"))

        episode = Episode(
            path,
            _read_info(file),
            column("time"),
            {name: arm(f"arms/{name}") for name in file.get("arms", ())},
            {name: camera(f"cameras/{name}") for name in file.get("cameras", ())},
            poses("endoscope") if f"endoscope{_POSE}" in file else None,
            _read_holds(file["holds"]) if "holds" in file else (),
        )
    check_episode(episode)
    return episode


@dataclass(frozen=True, eq=False)
class _StoredFrames(Sequence[bytes]):
    """Holds no handle, so any number of episodes can be open at once and can cross processes."""

    path: Path
    dataset: str
    byte_ranges: np.ndarray

    def __len__(self) -> int:
        return len(self.byte_ranges)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, byte_ranges=self.byte_ranges[index])
        start, end = self.byte_ranges[index].tolist()
        offsets = range(start - start % _READ_BYTES, end, _READ_BYTES)
        return b"".join(_stretch(self, offset)[max(start - offset, 0) : end - offset] for offset in offsets)


@lru_cache(MAX_TRACKS)
def _stretch(frames: _StoredFrames, offset: int) -> bytes:
    """Opening the file takes far longer than reading a frame, and the next frame is usually wanted next."""
    with open_hdf5(frames.path) as file:
        return file[frames.dataset][offset : offset + _READ_BYTES].tobytes()


def _check_format(file: h5py.File, path: Path) -> None:
    if str(file.attrs.get("format")) != FORMAT:
        raise InputError(f"{path} is an HDF5 file, but not an SST episode. Move it out of the dataset.")
    if (version := int(file.attrs["version"])) > VERSION:
        raise InputError(f"{path} has episode format {version}, and this SST reads up to {VERSION}. Upgrade SST.")
    check_storage(file, path)


def _read_info(file: h5py.File) -> EpisodeInfo:
    info = json.loads(file.attrs["info"])
    if file["success"].shape != ():
        raise ValueError("success is not one number")
    return EpisodeInfo(
        str(info["task"]),
        str(info["pose_frame"]),
        float(info["rate_hz"]),
        None if info["calibration"] is None else StereoCalibration.from_json(info["calibration"]),
        bool(info["has_setpoints"]),
        int(info["start_ns"]),
        _OUTCOMES[int(file["success"][()])],
        {name: str(value) for name, value in info["labels"].items()},
        tuple(Notice(str(notice["kind"]), str(notice["message"])) for notice in info.get("notices", ())),
    )


def _read_holds(holds: h5py.Dataset) -> tuple[Hold, ...]:
    if holds.dtype != _HOLD or holds.ndim != 1 or len(holds) > MAX_STEPS:
        raise ValueError("holds is not a list of times and reasons")
    return tuple(Hold(float(time), reason.decode()) for time, reason in holds[:])


def _pack_poses(poses: np.ndarray) -> np.ndarray:
    return _convert(xyz_xyzw_from_pose, poses, np.isfinite(poses).all(axis=(1, 2)), np.eye(4))


def _unpack_poses(values: np.ndarray) -> np.ndarray:
    valid = np.abs(np.linalg.norm(values[:, 3:], axis=1) - 1) < 1e-3
    return _convert(pose_from_xyz_xyzw, values, valid, np.eye(7)[6])


def _convert(
    convert: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, valid: np.ndarray, identity: np.ndarray
) -> np.ndarray:
    """Rows that are not valid become NaN, which `check_episode` reports by arm and step."""
    rows = rows.astype(float)
    rows[~valid] = identity
    converted = convert(rows)
    converted[~valid] = np.nan
    return converted
