"""Train the compact stereo model, or fine-tune any geometry model, on rendered pairs."""

import hashlib
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from policies.geometry.base import Geometry, unproject
from policies.geometry.compact import CompactStereo
from robot.errors import InputError
from sst.data.pairs import PairDataset
from sst.geometry_files import check_backbone, load_geometry, save_geometry
from sst.mast3r_files import UNTUNED
from sst.progress import note
from sst.settings import GeometryTraining
from sst.training.run_folder import check_unused, claim
from sst.training.trainer import Job, device, train

VALIDATION_PAIRS = 100


def train_geometry(settings: GeometryTraining) -> dict[str, Any]:
    check_unused(settings.out)
    if settings.geometry is None and settings.backbone == "mast3r":
        raise InputError(f"MASt3R is fine-tuned, never trained from scratch. Add --geometry {UNTUNED}")
    training, validation = PairDataset.split(settings.data, settings.size)
    model, origin = _starting_model(settings)
    aligned = settings.backbone == "mast3r"  # Its loss leaves the scale free.
    note(f"{len(training)} pairs to train on, {len(validation)} held out.")
    job = Job(
        model,
        samples=len(training),
        gather=_Gather(training),
        validate=lambda: _validate(model, validation, aligned),
        export=lambda: save_geometry(model, settings.size, settings.out),
        slow_samples=True,
    )
    with claim(settings, {"data": _fingerprint(training), "starting model": origin}):
        steps, metrics = train(job, settings)
    return {"out": str(settings.out), "steps": steps, "validation": metrics or None, "scale_aligned": aligned}


def describe_geometry(result: dict[str, Any]) -> str:
    summary = f"Trained for {result['steps']} steps; the model is in {result['out']}."
    if result["validation"] is None:
        return f"{summary} There was no validation."
    scale = "each pair's scale aligned by its median" if result["scale_aligned"] else "no scale alignment"
    return f"{summary} Depth AbsRel on held-out pairs: {result['validation']['abs_rel']:.4f}, with {scale}."


def _starting_model(settings: GeometryTraining) -> tuple[Geometry, str]:
    if settings.geometry is None:
        torch.manual_seed(settings.seed)
        return CompactStereo(settings.model), "scratch"
    start = load_geometry(settings.geometry)
    check_backbone(start, settings.backbone, settings.config, {"compact": "geometry", "mast3r": "geometry-mast3r"})
    return start.model.requires_grad_(True), start.digest


class _Gather:
    """A class rather than a closure, so that worker processes can receive it."""

    def __init__(self, pairs: PairDataset) -> None:
        self.pairs = pairs

    def __call__(self, indices: np.ndarray) -> dict[str, Tensor]:
        return default_collate([self.pairs[int(index)] for index in indices])


def _fingerprint(pairs: PairDataset) -> str:
    """The number of pairs, and a few of them: reading tens of thousands would hold up every start."""
    torch.manual_seed(0)
    some = _Gather(pairs)(np.linspace(0, len(pairs) - 1, 8))
    return f"{len(pairs)}:{hashlib.sha256(some['left'].numpy().tobytes()).hexdigest()}"


def _validate(model: Geometry, pairs: PairDataset, aligned: bool) -> dict[str, float]:
    errors = []
    for index in range(min(len(pairs), VALIDATION_PAIRS)):
        pair = {name: x.to(device()) for name, x in default_collate([pairs[index]]).items()}
        truth = unproject(pair["disparity_left"], pair["pixel_to_point"])[..., 2]
        known = truth.isfinite()
        if known.any():
            depth = model.reconstruct(pair["left"], pair["right"], pair["pixel_to_point"]).points[..., 2]
            ratio = depth[known] / truth[known]
            errors.append((ratio / (ratio.median() if aligned else 1) - 1).abs().mean().item())
    return {"abs_rel": float(np.mean(errors))} if errors else {}
