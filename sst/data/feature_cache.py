"""What a policy reads of the frames, computed once and kept on disk: a file an episode, a fixed-size record a step."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from filelock import FileLock
from rich.filesize import decimal
from torch import Tensor

from policies.geometry.base import Geometry
from policies.geometry.compact import CompactStereo
from robot.episode import Episode
from robot.errors import InputError
from robot.observation import LEFT, RIGHT
from robot.stereo_view import StereoView
from sst import processes
from sst.files import atomic
from sst.geometry_files import LoadedGeometry
from sst.instruments.stereo import SIGHTING
from sst.instruments.tokens import Instruments
from sst.parallel import in_order
from sst.progress import note, progress

VERSION = 1
_BATCH_PIXELS = 300_000
_MOST_LANES = 4  # More would queue for Python's lock.
_HALF_MAX = torch.finfo(torch.float16).max


def frozen_features(
    geometry: Geometry | None, instruments: Instruments | None, view: StereoView, shots: Sequence[Sequence[np.ndarray]]
) -> dict[str, Tensor]:
    """From camera frames to what a policy reads, rounded as the cache stores it. Deployment calls this too.

    A shot is the left frame, the right one, then any wrist cameras'. Without a geometry, a policy reads `images`.
    With `instruments` there are also `sightings`, as plain numbers, which a tracker turns into what it reads.
    """
    seen = [[*view(*shot[:2]), *(_resized(wrist, view) for wrist in shot[2:])] for shot in shots]
    if geometry is None:
        return {"images": torch.from_numpy(np.array(seen))}
    device = next(geometry.parameters()).device
    left, right = (torch.from_numpy(np.stack(eye)).to(device) for eye in zip(*seen, strict=True))
    pixel_to_point = torch.from_numpy(view.pixel_to_point).to(device).expand(len(shots), 4, 4)
    features = as_stored(geometry.features(left, right, pixel_to_point))
    if instruments:
        sightings = instruments.finder(view, [(shot[0], shot[1]) for shot in seen])
        features["sightings"] = torch.from_numpy(sightings.view(np.float32))
    return features


def as_stored(features: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: x.float() if name == "points" else x.half().clamp(-_HALF_MAX, _HALF_MAX) for name, x in features.items()
    }


def join_frames(features: Mapping[str, Tensor], frames: int) -> dict[str, Tensor]:
    """Each sample's `frames` consecutive shots, oldest first, become one, joined along the axis after the batch's."""
    return {name: x.unflatten(0, (-1, frames)).flatten(1, 2) for name, x in features.items()}


def _resized(frame: np.ndarray, view: StereoView) -> np.ndarray:
    return cv2.resize(frame, view.size[::-1], interpolation=cv2.INTER_AREA)


class FeatureCache:
    """The features at the given `steps` of each episode, numbered in that order. `fill` it before reading.

    Each is of `frames` steps that end at its own. An episode's first step stands in for those before it.
    """

    def __init__(
        self,
        geometry: LoadedGeometry | None,
        episodes: Sequence[Episode],
        views: Sequence[StereoView],
        steps: Sequence[np.ndarray],
        cameras: Sequence[str] = (LEFT, RIGHT),
        frames: int = 1,
        instruments: Instruments | None = None,
    ) -> None:
        self._instruments = instruments
        self._model, self._cameras = geometry.model if geometry else None, cameras
        used, places, stored = [], [], 0
        for episode, view, rows in zip(episodes, views, steps, strict=True):
            if len(rows):
                wanted, place = np.unique(np.maximum(rows[:, None] + np.arange(1 - frames, 1), 0), return_inverse=True)
                used.append((episode, view, wanted))
                places.append(stored + place.reshape(-1, frames))
                stored += len(wanted)
        self._places = np.concatenate(places)
        weights = (geometry.digest if geometry else "images") + (instruments.digest if instruments else "")
        self.keys = [_key(weights, cameras, *source) for source in progress(used, "Reading episodes", len(used))]
        self._sources = dict(zip(self.keys, used, strict=True))
        self._starts = np.cumsum([0] + [len(rows) for *_, rows in used])

    def fill(self, folder: Path) -> None:
        """Compute what `folder` lacks. A run that shares the folder waits for the other's turn to end."""
        folder.mkdir(parents=True, exist_ok=True)
        episode, view, steps = self._sources[self.keys[0]]
        probe = self._compute(episode, view, self._shots(episode, steps[:1]))
        self._record = np.dtype([(name, x.dtype, x.shape[1:]) for name, x in sorted(probe.items())], align=True)
        paths = {key: folder / f"{key}.features" for key in self._sources}
        sizes = {key: len(steps) * self._record.itemsize for key, (*_, steps) in self._sources.items()}
        with FileLock(folder / ".cache.lock") if processes.is_first() else nullcontext():
            missing = processes.own_share(processes.from_first(lambda: _missing(folder, paths, sizes)))
            with _lanes(self._model) as pool:
                for key in progress(missing, "Caching features", len(missing)):
                    self._write(pool, paths[key], *self._sources[key])
            processes.wait_for_all()
        # Unlike numpy's memory maps, torch's keep no file open.
        maps = (torch.from_file(str(paths[key]), False, sizes[key], dtype=torch.uint8) for key in self.keys)
        self._files = [data.numpy().reshape(-1, self._record.itemsize) for data in maps]

    def __getitem__(self, indices: np.ndarray) -> dict[str, Tensor]:
        places = self._places[indices].ravel()
        files = np.searchsorted(self._starts, places, side="right") - 1
        rows = [self._files[file][row] for file, row in zip(files, places - self._starts[files], strict=True)]
        records = np.concatenate(rows).view(self._record)
        features = {name: torch.from_numpy(records[name]) for name in self._record.names or ()}
        return join_frames(features, self._places.shape[1])

    def sightings(self) -> np.ndarray:
        """(samples, tools, K)."""
        stored = np.concatenate([file.view(self._record)["sightings"][:, 0] for file in self._files])
        return stored[self._places[:, -1]].view(SIGHTING)

    def _shots(self, episode: Episode, steps: np.ndarray) -> list[list[np.ndarray]]:
        return [[episode.rgb(camera, step) for camera in self._cameras] for step in steps.tolist()]

    @torch.inference_mode()
    def _compute(self, episode: Episode, view: StereoView, shots: list[list[np.ndarray]]) -> dict[str, np.ndarray]:
        try:
            features = frozen_features(self._model, self._instruments, view, shots)
        except InputError as error:
            raise InputError(f"{episode.source}: {error}") from None
        return {name: x.cpu().numpy() for name, x in features.items()}

    def _write(
        self, pool: ThreadPoolExecutor, path: Path, episode: Episode, view: StereoView, steps: np.ndarray
    ) -> None:
        batch = max(1, _BATCH_PIXELS // (view.size[0] * view.size[1]))
        batches = (self._shots(episode, some) for some in np.split(steps, range(batch, len(steps), batch)))
        with atomic(path) as unfinished, unfinished.open("wb") as file:
            for features in in_order(pool, partial(self._compute, episode, view), batches, _MOST_LANES):
                records = np.zeros(len(next(iter(features.values()))), self._record)
                for name, x in features.items():
                    records[name] = x
                file.write(records.view(np.uint8).data)


@contextmanager
def _lanes(model: Geometry | None) -> Iterator[ThreadPoolExecutor]:
    """The compact model's operations are too small to share among cores, so on a CPU batches run side by side."""
    cores = torch.get_num_threads()
    lanes = min(cores, _MOST_LANES) if isinstance(model, CompactStereo) and not model.shifts.is_cuda else 1

    def start() -> None:
        torch.set_num_threads(cores // lanes)
        if gpu is not None:
            torch.cuda.set_device(gpu)

    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else None
    with processes.threads(cores), ThreadPoolExecutor(lanes, initializer=start) as pool:
        yield pool


def _missing(folder: Path, paths: Mapping[str, Path], sizes: Mapping[str, int]) -> list[str]:
    """The keys that have no whole file. States how much they take, and refuses if the disk lacks the room."""
    missing = [key for key, path in paths.items() if not path.exists() or path.stat().st_size != sizes[key]]
    needed, free = sum(sizes[key] for key in missing), shutil.disk_usage(folder).free
    note(
        f"Feature cache: {decimal(sum(sizes.values()))} in {folder}; "
        f"{len(missing)} of {len(paths)} episodes ({decimal(needed)}) to compute."
    )
    if needed > free:
        raise InputError(
            f"The feature cache needs {decimal(needed)} more in {folder}, but only {decimal(free)} is free. "
            "Put it on a larger disk with --cache, or raise --sample-every."
        )
    return missing


def _key(weights: str, cameras: Sequence[str], episode: Episode, view: StereoView, steps: np.ndarray) -> str:
    """All that the features depend on. The rate is in it through the frames that it picks."""
    digest = hashlib.sha256(json.dumps([VERSION, weights, view.to_json()]).encode())
    for step in steps.tolist():
        for camera in cameras:
            digest.update(episode.cameras[camera].frames[step])
    return digest.hexdigest()[:32]
