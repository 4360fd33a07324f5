"""LeRobot's ACT and Diffusion Policy at the sizes of our `act` and `diffusion`, with untrained weights."""

from typing import Any

import numpy as np
import torch
from clock import DEVICE, Figures, median_ms, pairs, report
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference

EYES, STATE, ACTION = ("observation.images.left", "observation.images.right"), "observation.state", "action"
SHAPES = {**dict.fromkeys(EYES, (3, 288, 512)), STATE: (4,), ACTION: (14,)}


def make(kind: str, **settings: Any) -> tuple[Any, Any, Any]:
    inputs = {eye: PolicyFeature(FeatureType.VISUAL, SHAPES[eye]) for eye in EYES}
    config = make_policy_config(
        kind,
        input_features=inputs | {STATE: PolicyFeature(FeatureType.STATE, SHAPES[STATE])},
        output_features={ACTION: PolicyFeature(FeatureType.ACTION, SHAPES[ACTION])},
        pretrained_backbone_weights=None,
        device=DEVICE.type,
        **settings,
    )
    statistics = {}
    for name, shape in SHAPES.items():
        one = torch.ones(shape[:1] + (1,) * len(shape[1:]))
        statistics[name] = {"mean": 0 * one, "std": one, "min": -one, "max": one}
    return get_policy_class(kind)(config).to(DEVICE), *make_pre_post_processors(config, dataset_stats=statistics)


def chunk_ms(policy: Any, before: Any, after: Any) -> float:
    frames = pairs()

    @torch.inference_mode()
    def chunk() -> None:
        seen = dict(zip(EYES, next(frames), strict=True)) | {STATE: np.zeros(SHAPES[STATE], np.float32)}
        policy.reset()  # Or it would hand out the rest of the last chunk.
        after(policy.select_action(before(prepare_observation_for_inference(seen, DEVICE))))

    policy.eval()
    return median_ms(chunk)


def compact() -> Figures:
    return {"act_beside_compact_ms": chunk_ms(*make("act", n_decoder_layers=7))}


def act() -> Figures:
    policy, before, after = make("act", n_decoder_layers=7)
    optimiser = policy.config.get_optimizer_preset().build(policy.get_optim_params())
    batch = {name: torch.rand(8, *shape) for name, shape in SHAPES.items()}
    batch |= {ACTION: torch.rand(8, 100, 14), "action_is_pad": torch.zeros(8, 100, dtype=torch.bool)}

    def step() -> None:
        policy(before(batch))[0].backward()
        optimiser.step()
        optimiser.zero_grad()

    figures = {"act_chunk_ms": chunk_ms(policy, before, after)}
    policy.train()
    return figures | {"act_step_ms": median_ms(step)}


def diffusion() -> Figures:
    made = make("diffusion", horizon=32, n_action_steps=16, use_group_norm=True, crop_shape=(259, 461))
    return {"diffusion_100_ms": chunk_ms(*made)}


report({"compact": compact, "act": act, "diffusion": diffusion})
