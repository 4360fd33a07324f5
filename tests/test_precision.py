"""Reduced precision, and the check that it leaves a policy's answer alone."""

import shutil

import numpy as np
import pytest
import torch
import yaml
from torch import nn
from training_data import SIZE, write_episode

from policies.frozen import frozen_copy
from policies.narrowing import fit_narrowing, narrow, unpack
from policies.precision import fast_dtype, runs_onednn
from policies.settings import VisionSettings
from policies.vision import Vision
from sst import precision
from sst.checkpoint import load_checkpoint
from sst.cli import deploy, train
from sst.precision import checked_predictor, paths
from sst.predictor import PolicyPredictor

x86 = pytest.mark.skipif(not runs_onednn(torch.device("cpu")), reason="packed and int8 products need AVX2")
on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU would run the policy, and takes no int8")


@pytest.mark.parametrize(("avx512", "amx"), [(False, False), (True, False), (False, True)])
def test_a_cpu_gets_bfloat16_only_with_instructions_for_it(monkeypatch, avx512, amx):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: avx512)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: amx)
    assert fast_dtype("cpu") == (torch.bfloat16 if avx512 or amx else torch.float32)


@x86
@pytest.mark.parametrize(
    ("name", "low", "high"), [("float32", 0, 1e-5), ("bfloat16", 1e-4, 2e-2), ("int8", 1e-3, 4e-2)]
)
def test_a_frozen_copy_agrees_with_its_untouched_original(monkeypatch, name, low, high):
    monkeypatch.setattr(torch.cpu, "_is_avx512_supported", lambda: True)
    torch.manual_seed(0)
    convolutions = nn.Conv1d(128, 128, 5, padding="same"), nn.Conv1d(128, 256, 3, 2, 1)
    model = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(1024, 128, bias=False))
    x = torch.randn(3, 128, 7) * torch.tensor([1, 100, 0])[:, None, None]
    expected = model(x)
    errors = (frozen_copy(model, "forward", name)(x) - expected).norm(dim=1) / expected.norm(dim=1)
    assert low <= errors.min() and errors.max() <= high and model(x).equal(expected)


def test_a_resnet_with_its_norms_folded_in_sees_the_same():
    torch.manual_seed(0)
    vision, images = Vision(VisionSettings(stages=2), 2).eval(), torch.randint(256, (1, 2, *SIZE, 3), dtype=torch.uint8)
    for statistic in vision.buffers():
        statistic.uniform_(0.5, 1.5)
    folded = frozen_copy(vision, "forward", "float32")
    assert not list(folded.buffers())
    torch.testing.assert_close(folded(images), vision(images), atol=1e-3, rtol=1e-4)


def test_narrowed_tokens_keep_what_varies():
    torch.manual_seed(0)
    causes = torch.randn(2000, 6)
    tokens = torch.cat([causes @ torch.randn(6, 64) + 3 * torch.randn(64), 50 * causes @ torch.randn(6, 48)], 1)
    components = unpack(narrow(tokens, fit_narrowing(tokens.chunk(4), (64, 48), 6)))
    assert components.shape == (2000, 12) and components.abs().max() == 7
    for level in components.chunk(2, 1):
        recovered = level @ torch.linalg.lstsq(level, causes).solution
        assert torch.cosine_similarity(recovered, causes).mean() > 0.95


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("precision")
    for number in range(2):
        write_episode(home / "demos" / f"{number}.h5", number)
    model = {"width": 256, "encoder_layers": 1, "layers": 1, "vision": {"pretrained": None, "frozen_stages": 0}}
    tiny = {"config": "act-cpu", "size": list(SIZE), "model": model, "steps": 2, "batch_size": 2}
    (home / "tiny.yaml").write_text(yaml.safe_dump(tiny))
    train.main(["policy", "--config", f"{home}/tiny.yaml", "--data", f"{home}/demos", "--out", f"{home}/run"])
    return home


@x86
@on_cpu
def test_a_precision_is_used_only_while_the_path_stays_put(home, monkeypatch, capsys):
    monkeypatch.setattr("policies.precision.fast_dtype", lambda device: torch.float32)
    saved = load_checkpoint(home / "run")
    exact, coarse = (paths(PolicyPredictor(saved, name), saved.probe) for name in ("float32", "int8"))
    moved = np.linalg.norm(exact - coarse, axis=-1).max()
    assert len(exact) == 6 and moved > 0
    for share, chosen, said in ((1.01, "int8", "so it is used"), (0.99, "float32", "a finer precision")):
        monkeypatch.setattr(precision, "TOLERANCE_M", share * moved)
        assert checked_predictor(saved, "int8").precision == chosen and said in capsys.readouterr().err
    assert checked_predictor(saved).precision == "float32" and not capsys.readouterr().err
    assert checked_predictor(saved, "bfloat16").precision == "float32" and "no instructions" in capsys.readouterr().err


@on_cpu
def test_the_usual_precision_is_checked_too_and_never_used_unchecked(home, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("policies.precision.fast_dtype", lambda device: torch.bfloat16)
    replay = ["--robot", "replay", "--data", f"{home}/demos", "--policy"]
    deploy.main([*replay, f"{home}/run"])
    assert "bfloat16 moves a chunk's path" in capsys.readouterr().err
    deploy.main([*replay, f"{home}/run", "--precision", "float32"])
    assert "bfloat16" not in capsys.readouterr().err
    deploy.main([*replay, str(shutil.copytree(home / "run", tmp_path / "run", ignore=lambda *_: ["probe.h5"]))])
    assert "so it computes in float32" in capsys.readouterr().err
