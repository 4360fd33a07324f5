"""Our MASt3R against tensors that upstream's code computed. SST_GOLDEN names another such file to compare instead."""

import os
from pathlib import Path

import pytest
import torch
from golden_rule import GOLDEN, golden_images, golden_model, golden_targets, read_case
from safetensors.torch import load_file

from policies.geometry.mast3r import Mast3r, Mast3rConfig
from policies.geometry.mast3r.losses import confidence_loss

SMALL, LARGE = GOLDEN / "golden-small.safetensors", GOLDEN / "golden-large.safetensors"
FILES = [Path(os.environ["SST_GOLDEN"])] if os.environ.get("SST_GOLDEN") else [SMALL, LARGE]


def compute(model, case, names):
    """Every output under its golden name, with the gradients that `names` asks for."""
    gradients = [name for name in names if name.startswith("grad.")]
    model.requires_grad_(False).enc_norm.weight.requires_grad_(bool(gradients))
    tokens, channels, points, descriptors = (
        slice(None, None, case[f"{kind}_stride"]) for kind in ("token", "channel", "point", "desc")
    )
    ours, views = {}, []
    heads = model.downstream_head1, model.downstream_head2
    for view, head, levels in zip(("view1", "view2"), heads, model.levels(*golden_images(case)), strict=True):
        for n, level in enumerate(levels):
            ours[f"{view}.dec{n}" if n else f"{view}.enc"] = level.flatten(1, 2)[:, tokens, channels]
        views.append(head(levels))
        ours[f"{view}.pts3d"], ours[f"{view}.conf"] = (x[:, points, points] for x in views[-1])
        if model.config.desc_dim:
            described = head.describe(levels)
            ours[f"{view}.desc"], ours[f"{view}.desc_conf"] = (x[:, descriptors, descriptors] for x in described)
    modes = {
        "normalised": {},
        "metric": {"metric": True},
        "mixed": {"metric": torch.arange(case["batch"]) == 0},
        "raw": {"normalise": False},
    }
    targets = golden_targets(case)
    for mode, options in modes.items():
        loss = ours[f"loss.{mode}"] = confidence_loss(views, targets, **options)
        if f"grad.{mode}" in gradients:
            (ours[f"grad.{mode}"],) = torch.autograd.grad(loss, model.enc_norm.weight, retain_graph=True)
    return ours


def assert_matches(ours, golden):
    assert golden, "the file holds no tensors"
    assert not golden.keys() - ours.keys(), "the file holds tensors that we do not compute"
    assert {name: ours[name].shape for name in golden} == {name: x.shape for name, x in golden.items()}
    errors = {name: float((ours[name].detach().double() - x).norm() / x.double().norm()) for name, x in golden.items()}
    for kind, tolerance in ("view", 3e-5), ("loss", 3e-5), ("grad", 5e-3):
        if group := {name: error for name, error in errors.items() if name.startswith(kind)}:
            print(f"{kind}*: {len(group)} tensors, worst relative error {max(group.values()):.1e}")
            assert not {name: error for name, error in group.items() if not error <= tolerance}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_every_golden_tensor_matches(file):
    case, golden = read_case(file), load_file(file)
    assert_matches(compute(golden_model(case), case, golden), golden)


def test_dust3r_is_mast3r_without_descriptors():
    case = read_case(SMALL)
    golden = {name: x for name, x in load_file(SMALL).items() if "desc" not in name and "grad" not in name}
    assert_matches(compute(golden_model(case, desc_dim=0), case, golden), golden)


@pytest.mark.parametrize(("desc_dim", "keys", "parameters"), [(24, 1017, 688_638_856), (0, 1009, 571_171_208)])
def test_keys_and_shapes_are_the_released_ones(desc_dim, keys, parameters):
    rows = [line.split("\t") for line in (GOLDEN / "keys-large.tsv").read_text().splitlines()[2:]]
    released = {key: shape for key, shape, remark in rows if desc_dim or remark != "mast3r-only"}
    with torch.device("meta"):
        model = Mast3r(Mast3rConfig(desc_dim=desc_dim))
    assert {key: ",".join(map(str, x.shape)) for key, x in model.state_dict().items()} == released
    assert (len(released), sum(x.numel() for x in model.parameters())) == (keys, parameters)
