"""Loading, saving and finding MASt3R and DUSt3R checkpoints."""

import json
import math
import os
import shutil
from argparse import Namespace
from pathlib import Path

import pytest
import torch
from golden_rule import GOLDEN, golden_images, golden_model, read_case, upstream_call, write_golden_checkpoint
from safetensors import safe_open

from robot.errors import InputError
from sst.mast3r_files import UNTUNED, find_mast3r, load_mast3r, save_mast3r

CASE = read_case(GOLDEN / "golden-small.safetensors")
CALL = upstream_call(CASE)
ALIAS, MAIN = (f"downstream_head1.dpt.scratch.{name}.weight" for name in ("layer_rn.0", "layer1_rn"))


@pytest.fixture(scope="module")
def model():
    return golden_model(CASE)


@pytest.fixture(scope="module")
def hub_folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    save_mast3r(model, folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def pth(tmp_path):
    """Removed afterwards: the heads make even the smallest checkpoint 0.2 GB."""
    yield tmp_path / "model.pth"
    shutil.rmtree(tmp_path)


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """Stands in for the Hub: serves `hub.folder` if there is one, and records what is asked of it."""
    hub = Namespace(folder=None, requests=[])

    def download(name, filename):
        hub.requests.append((name, filename))
        if hub.folder is None:
            raise ConnectionError("no route to the Hub")
        return str(hub.folder / filename)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return hub


def write(path, weights, call=CALL, **more):
    torch.save({"args": Namespace(model=call, lr=1e-4), "model": weights, **more}, path)
    return path


def assert_same(loaded, model):
    assert loaded.config == model.config
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    trainable = [[name for name, x in m.named_parameters() if x.requires_grad] for m in (loaded, model)]
    assert trainable[0] == trainable[1]


def test_a_pth_loads_with_and_without_heads(model, pth):
    write_golden_checkpoint(pth, "small")
    assert_same(load_mast3r(find_mast3r(str(pth))), model)
    trunk, inputs = load_mast3r(pth, heads=False), (*golden_images(CASE), torch.eye(4))
    assert not [key for key in trunk.state_dict() if "head" in key]
    torch.testing.assert_close(trunk.features(*inputs), model.features(*inputs))
    with pytest.raises(RuntimeError, match="without its heads"):
        trunk.reconstruct(*inputs)
    with pytest.raises(ValueError, match="without its heads"):
        save_mast3r(trunk, pth.parent)


def test_dust3r_loads_from_a_training_checkpoint_and_saves(pth):
    dust3r = golden_model(CASE, desc_dim=0, desc_conf_range=None)
    call = CALL.replace("MASt3R", "CroCo3DStereo").replace("catmlp+", "").replace("+desc24", "")
    write(pth, dust3r.state_dict(), call.partition(", two_confs")[0] + ")", epoch=3, optimizer={"state": {}})
    assert_same(load_mast3r(pth), dust3r)
    save_mast3r(dust3r, pth.parent / "hub")
    assert_same(load_mast3r(pth.parent / "hub"), dust3r)
    assert "two_confs" not in (pth.parent / "hub" / "config.json").read_text()


def test_descriptor_confidence_falls_back_to_the_points(model, pth):
    call = CALL.replace(", desc_conf_mode=('exp', 0, inf)", "")
    assert load_mast3r(write(pth, model.state_dict(), call)).config.desc_conf_range == (1, math.inf)
    write(pth, golden_model(CASE, desc_conf_range=None).state_dict(), call.replace(", two_confs=True", ""))
    loaded = load_mast3r(pth)
    levels, _ = loaded.levels(*golden_images(CASE | {"height": 32, "width": 32}))
    assert torch.equal(loaded.downstream_head1.describe(levels)[1], loaded.downstream_head1(levels).confidence)


def test_half_precision_under_the_other_alias_loads_as_float32(model, pth):
    loaded = load_mast3r(write(pth, {key: x.half() for key, x in model.state_dict().items() if key != MAIN}))
    torch.testing.assert_close(loaded.state_dict()[MAIN], model.state_dict()[MAIN].half().float())


def test_the_saved_folder_has_the_hub_layout(model, hub_folder):
    assert sorted(path.name for path in hub_folder.iterdir()) == ["config.json", "model.safetensors"]
    arguments = json.loads((hub_folder / "config.json").read_text())
    assert (arguments["pos_embed"], arguments["depth_mode"]) == ("RoPE100", ["exp", -math.inf, math.inf])
    with safe_open(hub_folder / "model.safetensors", "pt") as file:
        assert len(file.keys()) == len(model.state_dict()) - 8
        assert file.metadata()[ALIAS] == MAIN
    assert_same(load_mast3r(find_mast3r(str(hub_folder / "model.safetensors"))), model)
    with pytest.raises(InputError, match="already exists"):
        save_mast3r(model, hub_folder)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"downstream_head2.dpt.head.4.bias": None}, "lacks weights .* downstream_head2.dpt.head.4.bias"),
        ({"prediction_head.bias": torch.zeros(1)}, "unexpected weights .*prediction_head.bias"),
        ({"downstream_head2.dpt.head.4.bias": torch.zeros(3)}, r"shape \(3,\), where .* \(4,\)"),
        ({"enc_norm.bias": torch.zeros(64, dtype=torch.int8)}, "enc_norm.bias is not a dense floating-point"),
        ({ALIAS: torch.zeros(256, 96, 3, 3)}, "one weight, but differ"),
    ],
)
def test_weights_that_do_not_fit_are_refused_even_in_unused_heads(model, pth, changes, cause):
    write(pth, {key: x for key, x in (model.state_dict() | changes).items() if x is not None})
    with pytest.raises(InputError, match=rf"model\.pth: .*{cause}"):
        load_mast3r(pth, heads=False)


def test_a_small_file_cannot_claim_large_weights(model, pth):
    write(pth, {key: torch.zeros(()).expand(x.shape) for key, x in model.state_dict().items()})
    with pytest.raises(InputError, match="larger than the file"):
        load_mast3r(pth)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("'catmlp+dpt'", "'linear'", "head_type is 'linear'"),
        ("'RoPE100'", "'cosine'", "pos_embed is 'cosine'"),
        ("'RoPE100'", "'RoPE0'", "RoPE base is 0"),
        ("+desc24", "", "output_mode is 'pts3d'"),
        ("('exp', -inf", "('square', -inf", "depth_mode is"),
        ("('exp', 1, inf)", "('sigmoid', 0, 1)", "conf_mode is"),
        ("('exp', 1, inf)", "('exp', 2, 1)", "confidence range"),
        ("enc_depth=3", "enc_depth=1000000000", "enc_depth is 1000000000"),
        ("enc_depth=3", "enc_depth='3'", "whole number"),
        ("enc_depth=3, ", "", "lacks enc_depth"),
        ("enc_num_heads=2", "enc_num_heads=5", "5 heads"),
        ("two_confs", "three_confs", "'three_confs' is unknown"),
        ("enc_depth=3", "enc_depth=len('abc')", "not a plain value"),
        ("AsymmetricMASt3R", "CroCoNet", "is not AsymmetricMASt3R"),
        ("inf))", "inf)", "is not AsymmetricMASt3R"),
        pytest.param("=3", "=" + "-" * 4000 + "3", "is not AsymmetricMASt3R", id="deep"),
        pytest.param("=3", "=3" + " " * 20_000, "characters long", id="long"),
    ],
)
def test_unsupported_descriptions_are_refused(pth, old, new, cause):
    with pytest.raises(InputError, match=rf"model\.pth: .*{cause}"):
        load_mast3r(write(pth, {}, CALL.replace(old, new, 1)))


def test_code_in_a_checkpoint_is_refused_and_does_not_run(pth):
    marker = pth.parent / "ran"

    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    with pytest.raises(InputError, match="could run code"):
        load_mast3r(write(pth, {}, epoch=MakesFolder()))
    with pytest.raises(InputError, match="not a plain value"):
        load_mast3r(write(pth, {}, f"AsymmetricMASt3R(freeze=__import__('os').mkdir({str(marker)!r}))"))
    assert not marker.exists()


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_a_truncated_pth_is_refused(pth, kept):
    write(pth, {"mask_token": torch.zeros(10_000)})
    os.truncate(pth, int(kept * pth.stat().st_size))
    with pytest.raises(InputError, match=r"model\.pth is cut short"):
        load_mast3r(pth)


def test_a_bare_state_dict_is_refused(pth):
    torch.save({"mask_token": torch.zeros(1)}, pth)
    with pytest.raises(InputError, match="description under 'args'"):
        load_mast3r(pth)


def test_an_incomplete_folder_is_refused(hub_folder, tmp_path):
    shutil.copy(hub_folder / "config.json", tmp_path)
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        load_mast3r(tmp_path)
    with (hub_folder / "model.safetensors").open("rb") as weights:
        (tmp_path / "model.safetensors").write_bytes(weights.read(500_000))
    with pytest.raises(InputError, match=r"model\.safetensors is cut short"):
        load_mast3r(tmp_path)
    os.truncate(tmp_path / "config.json", 50)
    with pytest.raises(InputError, match=r"config\.json is cut short"):
        load_mast3r(tmp_path)


def test_a_hub_name_is_downloaded(hub, hub_folder):
    hub.folder = hub_folder
    assert find_mast3r(UNTUNED) == hub_folder
    assert hub.requests == [(UNTUNED, "config.json"), (UNTUNED, "model.safetensors")]


def test_another_kind_of_hub_model_is_refused_before_its_weights_are_fetched(hub, tmp_path):
    hub.folder = tmp_path
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match="lacks enc_embed_dim"):
        find_mast3r("lab/language-model")
    assert hub.requests == [("lab/language-model", "config.json")]


def test_an_unreachable_hub_stops_with_the_cause():
    with pytest.raises(InputError, match=r"cannot be had from the Hugging Face Hub \(no route to the Hub\)"):
        find_mast3r(UNTUNED)


@pytest.mark.parametrize("name", ["tuned", "./a/b", "/a/b", "~/a-b", "a/b/c", "a/b/", "a/b.pth", "runs/b", "mine/typo"])
def test_a_missing_path_is_not_taken_for_a_hub_name(hub, monkeypatch, tmp_path, name):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    with pytest.raises(InputError, match="does not exist"):
        find_mast3r(name)
    assert not hub.requests
