"""What must hold for the network of every policy preset, at a small width."""

from dataclasses import asdict, fields
from pkgutil import resolve_name

import pytest
import torch
from safetensors.torch import save_file

from policies.base import Sizes
from policies.geometry.compact import CompactStereo
from policies.narrowing import fit_narrowing, narrow
from policies.settings import MOST_FRAMES, CompactSettings, PolicySettings, VisionSettings
from policies.vision import Vision
from robot.errors import InputError
from robot.inference import RECENT_OBSERVATIONS
from sst.settings import PolicyTraining, _presets, load_settings

STEPS, ACTIONS, STATE = 5, 14, 4
PRESETS = list(_presets("policy"))
SMALL = {"width": 48, "level_width": 8, "feed_forward": 32, "widths": [16, 32, 32], "sampling_steps": 2}
CASES = {name: (name, {}) for name in PRESETS} | {x: ("sst", {"connector": x}) for x in ("msc", "lfc")}
CASES["ddpm"] = "diffusion-cpu", {"sampler": "ddpm"}
PICTURES = ("images", "tokens", "detail", "points")


def preset(name, **model):
    return load_settings(PolicyTraining, name, data="demos", out="run", model=model)


def small(name, **changes):
    """The policy, and a batch for it."""
    torch.manual_seed(0)
    known = {field.name for field in fields(preset(name).model)}
    sizes = SMALL | {"vision": {"stages": 2}}
    model = preset(name, **{key: value for key, value in sizes.items() if key in known}, **changes).model
    cameras = 2 + model.reads_wrists
    widths = {"state_width": STATE, "action_width": ACTIONS, "level_widths": (16, 12, 12, 12), "detail_width": 7}
    batch = {
        "images": torch.randint(256, (3, model.frames * cameras, 16, 32, 3), dtype=torch.uint8),
        "tokens": torch.randn(3, 2, 6, 52).half(),
        "detail": torch.randn(3, 8, 12, 7).half(),
        "points": 0.02 * torch.randn(3, 8, 12, 3),
        "tools": torch.randn(3, 2, 9),
        "state": torch.randn(3, STATE),
        "actions": torch.randn(3, STEPS, ACTIONS),
        "valid": torch.ones(3, STEPS, ACTIONS, dtype=torch.bool),
    }
    if model.narrowed_to:
        narrowing = fit_narrowing([torch.randn(200, 52)], widths["level_widths"], model.narrowed_to)
        batch["tokens"] = narrow(batch["tokens"], narrowing)
    return resolve_name(model.network)(model, Sizes(steps=STEPS, cameras=cameras, tools=(2, 9), **widths)), batch


@pytest.fixture(params=CASES.values(), ids=CASES)
def case(request):
    return small(request.param[0], **request.param[1])


@torch.no_grad()
def predicted(policy, batch):
    policy.reset()
    return policy.eval().predict(batch)


def without_gradient(model):
    trained = ((name, p) for name, p in model.named_parameters() if p.requires_grad)
    return [name for name, p in trained if p.grad is None or p.grad.abs().max() < 1e-9]


def test_every_registered_policy_has_a_preset_and_so_is_tested_here():
    assert {type(preset(name).model) for name in PRESETS} == set(PolicySettings.__subclasses__())
    assert MOST_FRAMES <= RECENT_OBSERVATIONS


def test_every_trainable_parameter_gets_a_gradient(case):
    policy, batch = case
    for _ in range(12):  # Some steps drop the tokens.
        if without_gradient(policy):
            policy.train().loss(batch).backward()
    assert without_gradient(policy) == []


def test_every_parameter_of_the_compact_backbone_gets_a_gradient():
    torch.manual_seed(0)
    model, left = CompactStereo(CompactSettings()), torch.randint(256, (2, 32, 96, 3), dtype=torch.uint8)
    disparity = torch.full((2, 32, 96), 6.0)
    disparity[:, :5] = torch.nan
    model.loss({"left": left, "right": left.roll(-6, 2), "disparity_left": disparity}).backward()
    assert all(p.requires_grad and p.grad.isfinite().all() for p in model.parameters())
    assert without_gradient(model) == []


def test_actions_that_are_not_valid_do_not_count(case):
    policy, batch = case
    batch["valid"][:, 3:], batch["valid"][:, 1:, 7:] = False, False
    losses = []
    for actions in (batch["actions"], torch.where(batch["valid"], batch["actions"], 100.0)):
        torch.manual_seed(0)
        losses.append(policy.eval().loss(batch | {"actions": actions}))
    assert losses[0] == losses[1]


def test_a_chunk_depends_on_its_own_images_and_on_no_other_samples(case):
    policy, batch = case
    del batch["actions"], batch["valid"]
    chunks = predicted(policy, batch)
    assert chunks.shape == (3, STEPS, ACTIONS)
    others_exchanged = {name: x[[0, 2, 2]] for name, x in batch.items()}
    torch.testing.assert_close(predicted(policy, others_exchanged)[0], chunks[0], atol=1e-5, rtol=0)
    other_images = batch | {name: batch[name].roll(1, 0) for name in PICTURES}
    assert not torch.allclose(predicted(policy, other_images)[0], chunks[0], atol=1e-4)


@pytest.mark.parametrize("name", [name for name in PRESETS if not preset(name).model.reads_geometry])
def test_a_baseline_reads_every_image_and_tells_the_eyes_apart(name):
    policy, batch = small(name)
    chunks, images = predicted(policy, batch), batch["images"]
    changes = [images.index_fill(1, torch.tensor(i), 0) for i in range(images.shape[1])]
    for changed in [*changes, images[:, [1, 0, *range(2, images.shape[1])]]]:
        assert not torch.allclose(predicted(policy, batch | {"images": changed}), chunks, atol=1e-4)
    assert torch.equal(predicted(policy, batch | {"state": -batch["state"]}), chunks) == name.startswith("srt")


@pytest.mark.parametrize(
    ("connector", "tokens", "reads_all"), [("msfc", 12, True), ("msc", 48, True), ("lfc", 12, False)]
)
def test_each_connector_takes_its_levels(connector, tokens, reads_all):
    policy, batch = small("sst", connector=connector, token_channels=None)
    connected = policy.connector(batch["tokens"])
    batch["tokens"][..., :40] = 0
    assert connected.shape == (3, tokens, 48)
    assert torch.equal(policy.connector(batch["tokens"]), connected) != reads_all


def test_augmentation_treats_a_samples_images_alike_and_ends_with_training():
    torch.manual_seed(0)
    vision = Vision(VisionSettings(stages=1, crop=0.8, turn_deg=5, jitter=0.3), 2)
    images = torch.randint(256, (16, 32, 3), dtype=torch.uint8).expand(2, 2, -1, -1, -1)
    trained, deployed = vision.train()(images), vision.eval()(images)
    torch.testing.assert_close(trained[:, 0], trained[:, 1])
    torch.testing.assert_close(deployed[0], deployed[1])
    assert not torch.allclose(trained[0], trained[1], atol=0.01)


def test_pretrained_weights_reach_every_cameras_resnet_or_are_refused(tmp_path):
    path = tmp_path / "resnet.safetensors"
    vision = Vision(VisionSettings(str(path), stages=1, per_camera=True), 2)
    weights = {name: torch.rand_like(x) for name, x in vision.trunks[0].state_dict().items()}
    save_file(weights, path)
    vision.load_pretrained()
    for trunk in vision.trunks:
        torch.testing.assert_close(dict(trunk.state_dict()), weights)
    del weights["layer1.1.bn2.running_var"]
    save_file(weights, path)
    with pytest.raises(InputError, match=r"resnet\.safetensors did not give ResNet-18 weights.*running_var"):
        vision.load_pretrained()


def test_the_sst_preset_is_the_papers():
    settings = preset("sst")
    assert (settings.model.width, settings.model.layers, settings.model.loss) == (768, 12, "mse")
    assert (settings.size, settings.chunk_steps, settings.codec) == ((288, 512), 100, "step-delta")
    assert (settings.optimiser, settings.lr, settings.weight_decay) == ("adam", 1e-4, 1e-4)
    assert (settings.batch_size, settings.epochs, settings.steps) == (48, 100, None)


@pytest.mark.parametrize(
    ("name", "lr", "decay", "model"),
    [
        ("act", 1e-5, 1e-4, {"encoder_layers": 4, "layers": 7, "wrist_cameras": False}),
        ("srt", 1e-5, 1e-4, {"encoder_layers": 4, "layers": 7, "wrist_cameras": True}),
        ("diffusion", 1e-4, 1e-6, {"noise_steps": 100, "target": "epsilon"}),
    ],
)
def test_the_baselines_presets_are_the_supplements(name, lr, decay, model):
    settings = preset(name)
    assert (settings.size, settings.optimiser, settings.lr, settings.weight_decay) == ((288, 512), "adam", lr, decay)
    assert asdict(settings.model).items() >= model.items()
    assert (settings.model.vision.stages, settings.model.vision.frozen_stages) == (4, 0)
    assert (settings.codec == "hybrid-relative") == (name == "srt")
