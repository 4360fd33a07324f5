"""From a folder of demonstrations to a job for the trainer."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import torch

from policies.geometry.base import PATCH
from policies.geometry.compact import CompactStereo
from policies.precision import usual_precision
from robot.actions import CODECS
from sst.checkpoint import save_checkpoint
from sst.data.checks import refuse_blocking
from sst.data.demonstrations import prepare
from sst.data.episodes import open_episodes
from sst.data.feature_cache import FeatureCache
from sst.data.features import Extractor
from sst.data.live_features import LiveFeatures
from sst.data.samples import Samples
from sst.data.setups import fit_views
from sst.geometry_files import LoadedGeometry, check_backbone, load_geometry
from sst.instruments.tokens import load_instruments
from sst.pose_settings import SHIPPED
from sst.processes import device
from sst.progress import note
from sst.settings import PolicyTraining
from sst.training.instruments import follow_instruments
from sst.training.narrowing import Narrowing
from sst.training.policy_batches import PolicyBatches
from sst.training.stopwatch import Stopwatch
from sst.training.trainer import Job
from sst.training.untrained import untrained_checkpoint


class Lesson:
    """Reads and checks everything, but writes nothing until `job`."""

    def __init__(self, settings: PolicyTraining, geometry: LoadedGeometry | None = None) -> None:
        """`geometry` stands in for the one that the settings name."""
        recorded = open_episodes(settings.data, settings.calibration, settings.read, select=settings.select)
        self.demos = demos = prepare(recorded, settings.rate_hz, settings.seed, settings.hold_out)
        episodes, model = demos.training + demos.validation, settings.model
        used = {episode.source for episode in episodes}
        refuse_blocking(episode for episode in recorded if episode.source in used)
        if geometry is None and model.reads_geometry:  # After the checks, since it may be gigabytes to download.
            geometry = _frozen_geometry(settings)
        instruments = load_instruments(settings.pose or SHIPPED, {}) if model.reads_keypoints else None

        cut = demos.arms, CODECS[settings.codec], settings.steps_per_chunk(demos.rate_hz), settings.sample_every
        training, samples = Samples(demos.training, *cut), Samples(episodes, *cut)  # Training samples come first.
        note(
            f"{len(training)} samples at {demos.rate_hz:g} Hz from {len(demos.training)} episodes to train on; "
            f"{len(samples) - len(training)} from {len(demos.validation)} held out."
        )
        compact = geometry is not None and geometry.backbone == "compact"
        views = fit_views(episodes, settings.size[1], PATCH, compact=compact)
        self._narrowing = None
        if geometry and model.narrowed_to:
            self._narrowing = Narrowing(geometry, model.narrowed_to, episodes, views, settings.out)
        untrained = untrained_checkpoint(settings, demos, training, geometry, instruments, views[: len(demos.training)])
        self.checkpoint = replace(untrained, narrowing=self._narrowing.tensors if self._narrowing else None)
        self.training_samples = len(training)
        self.tips_found: dict[str, float] | None = None
        self._settings, self._geometry, self._samples = settings, geometry, samples

        extractor = self.checkpoint.extractor.on(device(), usual_precision(device()))
        frames, self._live = (episodes, views, samples.episode_steps), None
        weights = (geometry.digest if geometry else "images") + (self._narrowing.digest if self._narrowing else "")
        if settings.augment:
            self._live = LiveFeatures(replace(extractor, instruments=None), *frames, len(training))
            extractor, weights = Extractor(instruments=instruments), f"sightings beside {weights}"
        weights += instruments.digest if instruments else ""
        self._cache = FeatureCache(extractor, weights, *frames, untrained.cameras, model.frames)

    def inputs(self) -> dict[str, str]:
        """Digests. That of the data changes with the images, the calibration or the motion."""
        saved = self.checkpoint
        scalings = [saved.state_scaling.to_json(), saved.action_scaling.to_json()]
        data = json.dumps([self._cache.keys, sorted(saved.fingerprints), scalings])
        inputs = {"data": hashlib.sha256(data.encode()).hexdigest()}
        inputs |= {"geometry model": self._geometry.digest} if self._geometry else {}
        return inputs | ({"keypoint model": saved.instruments.digest} if saved.instruments else {})

    def job(self, stopwatch: Stopwatch) -> Job:
        """Fills the cache first."""
        settings, saved, samples, tools = self._settings, self.checkpoint, self._samples, None
        if self._narrowing:
            self._narrowing.keep()
        if saved.instruments or not self._live:
            self._cache.fill(settings.cache or settings.out / "cache")
        if saved.geometry and not self._live:
            saved.geometry.cpu()
        if saved.instruments:
            seen = self.demos, samples.episode_steps, self._cache.sightings(), saved.view.size
            instruments, tools, self.tips_found = follow_instruments(saved.instruments, *seen)
            self.checkpoint = saved = replace(saved, instruments=instruments)
        batches = PolicyBatches(saved, samples, self._live or self._cache, tools)
        return Job(
            saved.policy,
            samples=self.training_samples,
            gather=batches.gather,
            validate=lambda: batches.score(np.arange(self.training_samples, len(samples))),
            export=lambda: save_checkpoint(saved, self._geometry),
            autocast=saved.policy.autocast,
            stopwatch=stopwatch,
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
