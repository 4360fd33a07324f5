"""The principal components of a geometry's tokens, found on the demonstrations' own frames."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from policies.narrowing import fit_narrowing
from policies.precision import usual_precision
from robot.episode import Episode
from robot.observation import LEFT, RIGHT
from robot.stereo_view import StereoView
from sst import processes
from sst.data.demonstrations import fingerprint
from sst.data.features import Extractor
from sst.geometry_files import LoadedGeometry
from sst.model_files import reading, write_tensors
from sst.processes import device
from sst.progress import progress

FRAMES = 16


class Narrowing:
    """Found once for a run, and kept in its folder: found anew they could differ, and spoil a resumed run."""

    def __init__(
        self,
        geometry: LoadedGeometry,
        channels: int,
        episodes: Sequence[Episode],
        views: Sequence[StereoView],
        run: Path,
    ) -> None:
        # In the order of their content, so that runs with other seeds find the same, and can share a cache.
        ordered = sorted(zip(map(fingerprint, episodes), range(len(episodes)), strict=True))
        frames = [(name, number, step) for name, number in ordered for step in range(len(episodes[number]))]
        chosen = [frames[i] for i in np.unique(np.linspace(0, len(frames) - 1, FRAMES).astype(int))]
        source = [geometry.digest, channels, [(name, step, views[number].to_json()) for name, number, step in chosen]]
        self._path = run / f".{hashlib.sha256(json.dumps(source).encode()).hexdigest()[:16]}.narrowing"

        @torch.no_grad()
        def find() -> dict[str, Tensor]:
            if self._path.exists():
                with reading(self._path):
                    return load(self._path.read_bytes())
            extractor = Extractor(geometry.model).on(device(), usual_precision(device()))
            tokens = (
                extractor(views[number], [[episodes[number].rgb(eye, step) for eye in (LEFT, RIGHT)]])["tokens"]
                for _, number, step in progress(chosen, "Finding the tokens' components", len(chosen))
            )
            return fit_narrowing(tokens, geometry.model.level_widths, channels)

        self.tensors = processes.from_first(find)
        self.digest = hashlib.sha256(save(self.tensors)).hexdigest()

    def keep(self) -> None:
        if processes.is_first():
            write_tensors(self._path, self.tensors)
