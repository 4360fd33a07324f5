"""The frozen geometry's features, computed once and kept on disk: a file an episode, a fixed-size record a sample."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from rich.filesize import decimal
from torch import Tensor

from policies.geometry.base import Geometry
from robot.episode import Episode
from robot.errors import InputError
from robot.observation import LEFT, RIGHT
from robot.stereo_view import StereoView
from sst.files import atomic
from sst.geometry_files import LoadedGeometry
from sst.progress import note, progress

VERSION = 1
_BATCH_PIXELS = 300_000
_HALF_MAX = torch.finfo(torch.float16).max


def frozen_features(
    geometry: Geometry, view: StereoView, pairs: Sequence[tuple[np.ndarray, np.ndarray]]
) -> dict[str, Tensor]:
    """From camera frames to what a policy reads, rounded as the cache stores it. Deployment calls this too."""
    device = next(geometry.parameters()).device
    left, right = (torch.from_numpy(np.stack(eye)).to(device) for eye in zip(*(view(*p) for p in pairs), strict=True))
    pixel_to_point = torch.from_numpy(view.pixel_to_point).to(device).expand(len(pairs), 4, 4)
    return {
        name: x.float() if name == "points" else x.half().clamp(-_HALF_MAX, _HALF_MAX)
        for name, x in geometry.features(left, right, pixel_to_point).items()
    }


class FeatureCache:
    """The features at the given `steps` of each episode, numbered in that order. `fill` it before reading."""

    def __init__(
        self,
        geometry: LoadedGeometry,
        episodes: Sequence[Episode],
        views: Sequence[StereoView],
        steps: Sequence[np.ndarray],
    ) -> None:
        self._model = geometry.model
        used = [(episode, view, rows) for episode, view, rows in zip(episodes, views, steps, strict=True) if len(rows)]
        self.keys = [_key(geometry.digest, *source) for source in progress(used, "Reading episodes", len(used))]
        self._sources = dict(zip(self.keys, used, strict=True))
        self._starts = np.cumsum([0] + [len(rows) for *_, rows in used])

    def fill(self, folder: Path) -> None:
        """Compute what `folder` lacks. A run that shares the folder waits for the other's turn to end."""
        folder.mkdir(parents=True, exist_ok=True)
        episode, view, steps = self._sources[self.keys[0]]
        probe = self._compute(episode, view, steps[:1])
        self._record = np.dtype([(name, x.dtype, x.shape[1:]) for name, x in sorted(probe.items())], align=True)
        paths = {key: folder / f"{key}.features" for key in self._sources}
        sizes = {key: len(steps) * self._record.itemsize for key, (*_, steps) in self._sources.items()}
        with FileLock(folder / ".cache.lock"):
            missing = [key for key, path in paths.items() if not path.exists() or path.stat().st_size != sizes[key]]
            needed, free = sum(sizes[key] for key in missing), shutil.disk_usage(folder).free
            note(
                f"Feature cache: {decimal(sum(sizes.values()))} in {folder}; "
                f"{len(missing)} of {len(paths)} episodes ({decimal(needed)}) to compute."
            )
            if needed > free:
                raise InputError(
                    f"The feature cache needs {decimal(needed)} more in {folder}, but only {decimal(free)} is free. "
                    "Put it on a larger disk with --cache, or lower --rate-hz."
                )
            for key in progress(missing, "Caching features", len(missing)):
                self._write(paths[key], *self._sources[key])
        # Unlike numpy's memory maps, torch's keep no file open.
        maps = (torch.from_file(str(paths[key]), False, sizes[key], dtype=torch.uint8) for key in self.keys)
        self._files = [data.numpy().reshape(-1, self._record.itemsize) for data in maps]

    def __getitem__(self, indices: np.ndarray) -> dict[str, Tensor]:
        files = np.searchsorted(self._starts, indices, side="right") - 1
        rows = [self._files[file][row] for file, row in zip(files, indices - self._starts[files], strict=True)]
        records = np.concatenate(rows).view(self._record)
        return {name: torch.from_numpy(records[name]) for name in self._record.names or ()}

    @torch.inference_mode()
    def _compute(self, episode: Episode, view: StereoView, steps: np.ndarray) -> dict[str, np.ndarray]:
        pairs = [(episode.rgb(LEFT, step), episode.rgb(RIGHT, step)) for step in steps.tolist()]
        try:
            features = frozen_features(self._model, view, pairs)
        except InputError as error:
            raise InputError(f"{episode.source}: {error}") from None
        return {name: x.cpu().numpy() for name, x in features.items()}

    def _write(self, path: Path, episode: Episode, view: StereoView, steps: np.ndarray) -> None:
        batch = max(1, _BATCH_PIXELS // (view.size[0] * view.size[1]))
        with atomic(path) as partial, partial.open("wb") as file:
            for some in np.split(steps, range(batch, len(steps), batch)):
                records = np.zeros(len(some), self._record)
                for name, x in self._compute(episode, view, some).items():
                    records[name] = x
                file.write(records.view(np.uint8).data)


def _key(weights: str, episode: Episode, view: StereoView, steps: np.ndarray) -> str:
    """All that the features depend on. The rate is in it through the frames that it picks."""
    digest = hashlib.sha256(json.dumps([VERSION, weights, view.to_json()]).encode())
    for step in steps.tolist():
        for eye in (LEFT, RIGHT):
            digest.update(episode.cameras[eye].frames[step])
    return digest.hexdigest()[:32]
