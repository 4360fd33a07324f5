"""A policy before its first step, with all that its demonstrations decide."""

import statistics
from dataclasses import asdict

import numpy as np
import torch

from robot.camera import Size, same_aspect, size_text
from robot.episode import Episode, resample
from robot.errors import InputError
from robot.observation import LEFT, RIGHT
from robot.safety import Limits
from robot.stereo_view import StereoView
from sst.checkpoint import START_IMAGES, Checkpoint, make_policy
from sst.data.demonstrations import Demonstrations, image_size
from sst.data.samples import Samples
from sst.data.statistics import action_scaling, bounded_action_scaling, state_scaling
from sst.geometry_files import LoadedGeometry
from sst.instruments.tokens import Instruments
from sst.settings import PolicyTraining

PROBES = 6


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


def untrained_checkpoint(
    settings: PolicyTraining,
    demos: Demonstrations,
    training: Samples,
    geometry: LoadedGeometry | None,
    instruments: Instruments | None,
    views: list[StereoView],
) -> Checkpoint:
    view = statistics.mode(views)  # That of the set-up with most episodes.
    example = demos.training[views.index(view)]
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
        narrowing=None,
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
        start_images={eye: example.rgb(eye, 0) for eye in START_IMAGES},
        probe=_probe(example) if policy.autocast else None,
    )


def _probe(episode: Episode) -> Episode:
    return episode if len(episode) <= PROBES else resample(episode, (PROBES - 1) / np.ptp(episode.time))
