"""Train the compact stereo model, or fine-tune any geometry model, on rendered pairs and real ones."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from policies.geometry.base import Geometry, unproject
from policies.geometry.compact import CompactStereo
from policies.geometry.mast3r import Mast3r
from robot.errors import InputError
from sst.data.pair_files import find_pairs
from sst.data.pairs import PairDataset
from sst.geometry_files import check_backbone, load_geometry, save_geometry
from sst.mast3r_files import UNTUNED
from sst.processes import device
from sst.progress import note
from sst.settings import GeometryTraining
from sst.training.batches import MixedIn
from sst.training.run_folder import check_unused, claim
from sst.training.trainer import Job, train

VALIDATION_PAIRS = 100
HOLD_OUT_EVERY = 50
_SCORES = {"abs_rel": "held-out pairs", "real_abs_rel": "held-out model-labelled real pairs"}


def train_geometry(settings: GeometryTraining) -> dict[str, Any]:
    check_unused(settings.out)
    if settings.geometry is None and settings.backbone == "mast3r":
        raise InputError(f"MASt3R is fine-tuned, never trained from scratch. Add --geometry {UNTUNED}")
    sets = {"data": _hold_out_rendered(find_pairs(settings.data))}
    if settings.real is not None:
        sets["real data"] = _hold_out_real(find_pairs(settings.real))
    for name, (kept, held_out) in sets.items():
        note(f"The {name}: {len(kept)} pairs to train on, {len(held_out)} held out.")
    training = [PairDataset(kept, settings.size, True) for kept, _ in sets.values()]
    validation = [PairDataset(held_out, settings.size, False) for _, held_out in sets.values()]
    model, origin = _starting_model(settings)
    if settings.loss == "metric" and not any(pair["metric"] for pairs in training for pair in _spread(pairs)):
        raise InputError(
            f"The pairs in {settings.data} have no true scale. Add calibrated pairs, or use --loss normalised."
        )
    job = Job(
        model,
        samples=len(training[0]),
        gather=PairDataset([pair for pairs in training for pair in pairs.folders], settings.size, True).batch,
        validate=lambda: _validate(model, validation),
        export=lambda: save_geometry(model, settings.size, settings.out),
        slow_samples=True,
        mixed_in=MixedIn() if settings.real is None else MixedIn(len(training[1]), settings.real_share),
    )
    with claim(settings, dict(zip(sets, map(_fingerprint, training), strict=True)) | {"starting model": origin}):
        steps, metrics = train(job, settings)
    aligned = _scale_is_free(model)
    return {"out": str(settings.out), "steps": steps, "validation": metrics or None, "scale_aligned": aligned}


def describe_geometry(result: dict[str, Any]) -> str:
    summary = f"Trained for {result['steps']} steps; the model is in {result['out']}."
    if result["validation"] is None:
        return f"{summary} There was no validation."
    scale = "each pair's scale aligned by its median" if result["scale_aligned"] else "no scale alignment"
    errors = " and ".join(f"{error:.4f} on {_SCORES[name]}" for name, error in result["validation"].items())
    return f"{summary} Depth AbsRel: {errors}, with {scale}."


def _hold_out_rendered(pairs: list[Path]) -> tuple[list[Path], list[Path]]:
    held_out = pairs[1::HOLD_OUT_EVERY]
    return sorted(set(pairs) - set(held_out)), held_out


def _hold_out_real(pairs: list[Path]) -> tuple[list[Path], list[Path]]:
    """Neighbouring frames look alike, so the last twentieth is held out in one piece, and the one before is unused."""
    count = math.ceil(len(pairs) / 20)
    return (pairs[: -2 * count], pairs[-count:]) if len(pairs) > 2 else (pairs, [])


def _starting_model(settings: GeometryTraining) -> tuple[Geometry, str]:
    if settings.geometry is None:
        torch.manual_seed(settings.seed)
        return CompactStereo(settings.model), "scratch"
    start = load_geometry(settings.geometry)
    check_backbone(start, settings.backbone, settings.config, {"compact": "geometry", "mast3r": "geometry-mast3r"})
    if isinstance(start.model, Mast3r):
        start.model.metric = settings.loss == "metric"
        start.model.gradient_checkpointing = settings.gradient_checkpointing
    return start.model.requires_grad_(True), start.digest


def _fingerprint(pairs: PairDataset) -> str:
    """The number of pairs, and a few of them: reading tens of thousands would hold up every start."""
    torch.manual_seed(0)
    some = pairs.batch(np.linspace(0, len(pairs) - 1, 8))
    return f"{len(pairs)}:{hashlib.sha256(some['left'].numpy().tobytes()).hexdigest()}"


def _spread(pairs: PairDataset) -> Iterator[dict[str, Tensor]]:
    """Some evenly spaced pairs, each as a batch on the device."""
    for index in np.linspace(0, len(pairs) - 1, min(len(pairs), VALIDATION_PAIRS), dtype=int):
        yield {name: x.to(device()) for name, x in pairs.batch(np.array([index])).items()}


def _scale_is_free(model: Geometry, metric_pair: bool = True) -> bool:
    return isinstance(model, Mast3r) and not (model.metric and metric_pair)


def _validate(model: Geometry, sets: list[PairDataset]) -> dict[str, float]:
    errors = {name: _depth_errors(model, pairs) for name, pairs in zip(_SCORES, sets, strict=False)}
    return {name: float(np.mean(values)) for name, values in errors.items() if values}


def _depth_errors(model: Geometry, pairs: PairDataset) -> list[float]:
    errors = []
    for pair in _spread(pairs):
        truth = unproject(pair["disparity_left"], pair["pixel_to_point"])[..., 2]
        known = truth.isfinite()
        if known.any():
            depth = model.reconstruct(pair["left"], pair["right"], pair["pixel_to_point"]).points[..., 2]
            ratio = depth[known] / truth[known]
            scale = ratio.median() if _scale_is_free(model, bool(pair["metric"])) else 1
            errors.append((ratio / scale - 1).abs().mean().item())
    return errors
