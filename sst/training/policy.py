"""Train any policy on demonstrations."""

import hashlib
import json
import math
import statistics
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from policies.geometry.base import PATCH
from policies.geometry.compact import CompactStereo
from robot.actions import CODECS
from robot.camera import Size, same_aspect, size_text
from robot.episode import Episode
from robot.errors import InputError
from robot.observation import LEFT, RIGHT
from robot.safety import Limits
from robot.stereo_view import StereoView
from sst.checkpoint import START_IMAGES, Checkpoint, make_policy, save_checkpoint
from sst.data.checks import refuse_blocking
from sst.data.demonstrations import Demonstrations, image_size, prepare
from sst.data.episodes import open_episodes
from sst.data.feature_cache import FeatureCache
from sst.data.samples import Samples, split_arms
from sst.data.setups import fit_views
from sst.data.statistics import action_scaling, bounded_action_scaling, state_scaling
from sst.evaluation.errors import mean_errors, pose_errors
from sst.geometry_files import LoadedGeometry, check_backbone, load_geometry
from sst.instruments.tokens import Instruments, load_instruments
from sst.mast3r_files import UNTUNED
from sst.pose_settings import SHIPPED
from sst.processes import device
from sst.progress import note
from sst.settings import PolicyTraining
from sst.training.instruments import follow_instruments
from sst.training.run_folder import check_unused, claim
from sst.training.stopwatch import Stopwatch
from sst.training.trainer import Job, train

AHEAD_S = 0.5
VALIDATION_SAMPLES = 512


def train_policy(settings: PolicyTraining, processor_time: bool = False) -> dict[str, Any]:
    """Writes the checkpoint to `settings.out`, and returns what `sst-train policy --json` prints.

    Minutes are the wall clock's, or with `processor_time` those that this process computes for.
    """
    stopwatch = Stopwatch(settings.minutes, processor_time)
    _check_geometry_named(settings)
    check_unused(settings.out)
    recorded = open_episodes(settings.data, settings.calibration, settings.read, select=settings.select)
    demos = prepare(recorded, settings.rate_hz, settings.seed, settings.hold_out)
    used = {episode.source for episode in demos.training + demos.validation}
    refuse_blocking(episode for episode in recorded if episode.source in used)
    geometry = _frozen_geometry(settings) if settings.model.reads_geometry else None
    instruments = load_instruments(settings.pose or SHIPPED, {}) if settings.model.reads_keypoints else None

    codec, chunk_steps = CODECS[settings.codec], settings.steps_per_chunk(demos.rate_hz)
    episodes = demos.training + demos.validation
    training = Samples(demos.training, demos.arms, codec, chunk_steps, settings.sample_every)
    samples = Samples(episodes, demos.arms, codec, chunk_steps, settings.sample_every)  # Training samples come first.
    note(
        f"{len(training)} samples at {demos.rate_hz:g} Hz from {len(demos.training)} episodes to train on; "
        f"{len(samples) - len(training)} from {len(demos.validation)} held out."
    )
    views = fit_views(
        episodes, settings.size[1], PATCH, compact=geometry is not None and geometry.backbone == "compact"
    )
    checkpoint = _untrained(settings, demos, training, geometry, instruments, views[: len(demos.training)])
    rows, found = samples.episode_steps, None
    cache = FeatureCache(geometry, episodes, views, rows, checkpoint.cameras, settings.model.frames, instruments)
    batches = _Batches(checkpoint, samples, cache)
    inputs = {"data": batches.digest()} | ({"geometry model": geometry.digest} if geometry else {})
    inputs |= {"keypoint model": instruments.digest} if instruments else {}
    with claim(settings, inputs) as effort:
        if geometry:
            geometry.model.to(device())
        cache.fill(settings.cache or settings.out / "cache")
        if geometry:
            geometry.model.cpu()
        if instruments:
            size = checkpoint.view.size
            instruments, tools, found = follow_instruments(instruments, demos, rows, cache.sightings(), size)
            checkpoint, batches = replace(checkpoint, instruments=instruments), replace(batches, tools=tools)
        job = Job(
            checkpoint.policy,
            samples=len(training),
            gather=batches.gather,
            validate=lambda: batches.score(np.arange(len(training), len(samples))),
            export=lambda: save_checkpoint(checkpoint, geometry),
            autocast=checkpoint.policy.autocast,
            stopwatch=stopwatch,
        )
        steps, metrics = train(job, settings)
        effort["samples_seen"] = steps * settings.batch_size * settings.accumulate
        effort["training_minutes"] = stopwatch.minutes
    return {
        "out": str(settings.out),
        "steps": steps,
        **effort,
        "rate_hz": demos.rate_hz,
        "arms": list(demos.arms),
        "idle_arms": list(demos.idle_arms),
        "tips_found": found,
        "training_episodes": len(demos.training),
        "training_samples": len(training),
        "held_out": sorted(str(episode.source) for episode in demos.validation),
        "validation": metrics or None,
    }


def describe_policy(result: dict[str, Any]) -> str:
    summary = (
        "Trained for {steps} steps ({samples_seen:,} samples, {training_minutes:.1f} minutes); the policy is in {out}."
    ).format_map(result)
    if result["validation"] is None:
        return f"{summary} There was no validation."
    errors = (
        "Error {ahead_s:.2g} s ahead on held-out episodes: {position_error_mm:.2f} mm and {rotation_error_deg:.2f} "
        "degrees; standing still: {stand_still_error_mm:.2f} mm and {stand_still_error_deg:.2f} degrees."
    )
    return f"{summary}\n{errors.format_map(result['validation'])} This is not a success rate."


def _check_geometry_named(settings: PolicyTraining) -> None:
    if settings.backbone == "mast3r" and settings.geometry is None:
        raise InputError(
            f"--config {settings.config} needs a fine-tuned MASt3R. Make one, then add --geometry runs/mast3r:\n"
            "  sst-data synth --pairs 30000 --seed 0 --out data/surgical3d\n"
            f"  sst-train geometry --config geometry-mast3r --geometry {UNTUNED} "
            "--data data/surgical3d --out runs/mast3r\n"
            f"Untuned MASt3R scores 2/10 in the paper, so it is used only when named: --geometry {UNTUNED}"
        )


def _frozen_geometry(settings: PolicyTraining) -> LoadedGeometry:
    geometry = load_geometry(settings.geometry, heads=False)
    check_backbone(geometry, settings.backbone, settings.config, {"compact": "sst-compact", "mast3r": "sst"})
    if not settings.untrained_backbone:
        return geometry
    assert isinstance(geometry.model, CompactStereo)
    torch.manual_seed(settings.seed)
    model = CompactStereo(geometry.model.settings).eval().requires_grad_(False)
    weights = b"".join(x.numpy().tobytes() for x in model.state_dict().values())
    return replace(geometry, model=model, digest=hashlib.sha256(weights).hexdigest())


def _wrist_sizes(episodes: list[Episode]) -> dict[str, Size]:
    """Every camera but the endoscope's eyes. All the episodes must have each, in one shape."""
    sizes = {name: image_size(episode, name) for episode in episodes for name in episode.cameras.keys() - {LEFT, RIGHT}}
    if not sizes:
        raise InputError(
            f"This policy reads wrist cameras, but {episodes[0].source} and the other episodes have none. "
            "Record them (`sst-data collect --wrist-cameras`), or use --config act or act-cpu."
        )
    for episode in episodes:
        for name, size in sizes.items():
            if name not in episode.cameras or not same_aspect(image_size(episode, name), size):
                raise InputError(
                    f"{episode.source} has no {name} images of the shape of other episodes' ({size_text(size)}). "
                    "Keep each set-up's episodes in a folder of their own."
                )
    return dict(sorted(sizes.items()))


def _untrained(
    settings: PolicyTraining,
    demos: Demonstrations,
    training: Samples,
    geometry: LoadedGeometry | None,
    instruments: Instruments | None,
    views: list[StereoView],
) -> Checkpoint:
    view = statistics.mode(views)  # That of the set-up with most episodes.
    model, frozen = settings.model, geometry.model if geometry else None
    wrists = _wrist_sizes(demos.training + demos.validation) if model.reads_wrists else {}
    torch.manual_seed(settings.seed)
    policy = make_policy(model, frozen, instruments, len(demos.arms), len(wrists), settings.codec, training.steps)
    policy.load_pretrained()
    return Checkpoint(
        run=settings.out,
        policy=policy,
        model=model,
        geometry=frozen,
        instruments=instruments,
        settings=asdict(settings),
        state_scaling=state_scaling(training),
        action_scaling=(bounded_action_scaling if model.bounded_actions else action_scaling)(training),
        codec=settings.codec,
        rate_hz=demos.rate_hz,
        chunk_steps=training.steps,
        arms=demos.arms,
        idle_arms=demos.idle_arms,
        pose_frame=demos.training[0].info.pose_frame,
        view=view,
        wrist_sizes=wrists,
        limits=Limits.from_demonstrations(demos.training),
        fingerprints=demos.fingerprints,
        start_images={eye: demos.training[views.index(view)].rgb(eye, 0) for eye in START_IMAGES},
    )


@dataclass(frozen=True)
class _Batches:
    checkpoint: Checkpoint
    samples: Samples
    cache: FeatureCache
    tools: np.ndarray | None = None  # Each sample's tokens, for a policy that reads keypoints.

    def gather(self, indices: np.ndarray) -> dict[str, Tensor]:
        actions, valid = self.samples.actions(indices)
        features = self.cache[indices]
        if self.tools is not None:
            del features["sightings"]
            features["tools"] = torch.from_numpy(self.tools[indices])
        return features | {
            "state": torch.from_numpy(self.checkpoint.state_scaling.normalise(self.samples.states[indices])),
            "actions": torch.from_numpy(self.checkpoint.action_scaling.normalise(actions)),
            "valid": torch.from_numpy(valid),
        }

    def digest(self) -> str:
        """Changes with the images, the calibration or the motion."""
        saved = self.checkpoint
        scalings = [saved.state_scaling.to_json(), saved.action_scaling.to_json()]
        return hashlib.sha256(json.dumps([self.cache.keys, sorted(saved.fingerprints), scalings]).encode()).hexdigest()

    def score(self, indices: np.ndarray) -> dict[str, float]:
        """Mean errors of the setpoint about `AHEAD_S` ahead, beside those of not moving, on evenly spaced samples."""
        saved = self.checkpoint
        ahead = min(max(round(AHEAD_S * saved.rate_hz), 1), saved.chunk_steps)
        indices = indices[self.samples.reach(indices).max(1, initial=0) >= ahead]
        if not len(indices):
            return {}
        indices = indices[:: math.ceil(len(indices) / VALIDATION_SAMPLES)]
        saved.policy.reset()
        actions = np.concatenate([self._predict(some) for some in np.split(indices, range(32, len(indices), 32))])
        chunks = self.samples.chunks(indices)
        predicted, _ = self.samples.codec.decode(chunks.anchors, split_arms(actions, len(saved.arms)))
        errors = pose_errors(predicted[:, :, ahead - 1], chunks.poses[:, :, ahead - 1], chunks.anchors)
        return {"ahead_s": ahead / saved.rate_hz, **(mean_errors(errors[chunks.valid[..., ahead - 1]]) or {})}

    def _predict(self, indices: np.ndarray) -> np.ndarray:
        batch = {name: x.to(device()) for name, x in self.gather(indices).items()}
        return self.checkpoint.action_scaling.restore(self.checkpoint.policy.predict(batch).cpu().numpy())
