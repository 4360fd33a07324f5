"""What a policy reads of the frames, computed once and kept on disk: a file an episode, a fixed-size record a step."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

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
from sst.data.features import Extractor, join_frames
from sst.files import atomic
from sst.instruments.stereo import SIGHTING
from sst.parallel import in_order
from sst.progress import note, progress

VERSION = 1
_BATCH_PIXELS = 300_000
_MOST_LANES = 4  # More would queue for Python's lock.


class FeatureCache:
    """The features at the given `steps` of each episode, numbered in that order. `fill` it before reading.

    Each is of `frames` steps that end at its own. An episode's first step stands in for those before it.
    `weights` identifies the extractor's.
    """

    def __init__(
        self,
        extractor: Extractor,
        weights: str,
        episodes: Sequence[Episode],
        views: Sequence[StereoView],
        steps: Sequence[np.ndarray],
        cameras: Sequence[str] = (LEFT, RIGHT),
        frames: int = 1,
    ) -> None:
        self._extractor, self._cameras = extractor, cameras
        used, places, stored = [], [], 0
        for episode, view, rows in zip(episodes, views, steps, strict=True):
            if len(rows):
                wanted, place = np.unique(np.maximum(rows[:, None] + np.arange(1 - frames, 1), 0), return_inverse=True)
                used.append((episode, view, wanted))
                places.append(stored + place.reshape(-1, frames))
                stored += len(wanted)
        self._places = np.concatenate(places)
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
            with _lanes(self._extractor.geometry) as pool:
                for key in progress(missing, "Caching features", len(missing)):
                    self._write(pool, paths[key], *self._sources[key])
            processes.wait_for_all()
        # Unlike numpy's memory maps, torch's keep no file open.
        maps = (torch.from_file(str(paths[key]), False, sizes[key], dtype=torch.uint8) for key in self.keys)
        self._files = [data.numpy().reshape(-1, self._record.itemsize) for data in maps]
        del self._extractor  # Its weights may take gigabytes of a GPU's memory.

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
            features = self._extractor(view, shots)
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
