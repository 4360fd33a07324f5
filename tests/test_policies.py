"""What must hold for every policy preset, on the backbone that it is meant for, at a small width."""

from dataclasses import replace

import pytest
import torch

from policies.base import Sizes
from policies.geometry.compact import CompactStereo
from policies.settings import CompactSettings
from policies.sst import SSTPolicy
from sst.settings import PolicyTraining, load_settings

STEPS, ACTIONS, STATE = 5, 14, 4


def preset(name):
    return load_settings(PolicyTraining, name, data="demos", out="run")


@pytest.fixture(params=["sst", "sst-compact"])
def case(request):
    torch.manual_seed(0)
    settings = replace(preset(request.param).model, width=48, level_width=8)
    sizes = {"state_width": STATE, "action_width": ACTIONS, "steps": STEPS}
    policy = SSTPolicy(settings, Sizes(level_widths=(16, 12, 12, 12), detail_width=7, **sizes))
    batch = {
        "tokens": torch.randn(3, 2, 6, 52).half(),
        "detail": torch.randn(3, 8, 12, 7).half(),
        "points": 0.02 * torch.randn(3, 8, 12, 3),
        "state": torch.randn(3, STATE),
        "actions": torch.randn(3, STEPS, ACTIONS),
        "valid": torch.ones(3, STEPS, ACTIONS, dtype=torch.bool),
    }
    return policy, batch


def without_gradient(model):
    return [name for name, p in model.named_parameters() if p.grad is None or p.grad.abs().max() < 1e-9]


def test_every_trainable_parameter_gets_a_gradient(case):
    policy, batch = case
    for _ in range(12):  # Some steps drop the tokens.
        policy.train().loss(batch).backward()
    assert without_gradient(policy) == []


def test_every_parameter_of_the_compact_backbone_gets_a_gradient():
    torch.manual_seed(0)
    model, left = CompactStereo(CompactSettings()), torch.randint(256, (2, 32, 96, 3), dtype=torch.uint8)
    disparity = torch.full((2, 32, 96), 6.0)
    disparity[:, :5] = torch.nan
    model.loss({"left": left, "right": left.roll(-6, 2), "disparity_left": disparity}).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters())
    assert without_gradient(model) == []


def test_actions_that_are_not_valid_do_not_count(case):
    policy, batch = case
    batch["valid"][:, 3:] = False
    other = batch | {"actions": torch.where(batch["valid"], batch["actions"], 100.0)}
    assert policy.eval().loss(batch) == policy.loss(other)


def test_a_chunk_depends_on_its_own_images_and_on_no_other_samples(case):
    policy, batch = case
    chunks = policy.eval().predict(batch)
    assert chunks.shape == (3, STEPS, ACTIONS)
    alone = {name: x[:1] for name, x in batch.items()}
    torch.testing.assert_close(policy.predict(alone), chunks[:1], atol=1e-5, rtol=0)
    other_images = alone | {name: batch[name][1:2] for name in ("tokens", "detail", "points")}
    assert not torch.allclose(policy.predict(other_images), chunks[:1], atol=1e-4)


def test_the_sst_preset_is_the_papers():
    settings = preset("sst")
    assert (settings.model.width, settings.model.layers, settings.model.loss) == (768, 12, "mse")
    assert (settings.size, settings.chunk_steps, settings.codec) == ((288, 512), 100, "step-delta")
    assert (settings.optimiser, settings.lr, settings.weight_decay) == ("adam", 1e-4, 1e-4)
    assert (settings.batch_size, settings.epochs, settings.steps) == (48, 100, None)
