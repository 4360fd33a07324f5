import json

import cv2
import numpy as np
import pytest
import torch
from golden_rule import write_golden_checkpoint
from training_data import CALIBRATION, SIZE

from policies.geometry.compact import CompactStereo
from sst.cli.train import main
from sst.data.pair_files import write_pair
from sst.geometry_files import load_geometry

TINY = ["--model.channels", 8, "--model.width", 32, "--model.blocks", 1, "--model.disparities", -4, 16]


@pytest.fixture(scope="module")
def walls(tmp_path_factory):
    """Textured walls that face the camera, each at its own distance."""
    folder, rng = tmp_path_factory.mktemp("walls"), np.random.default_rng(0)
    for number, disparity in enumerate([4, 8, 6, 10, 8, 12]):
        left = cv2.resize(rng.integers(0, 256, (8, 16, 3), np.uint8), SIZE[::-1])
        depths = np.full((2, *SIZE), 60 * 0.005 / disparity)
        write_pair(folder / str(number), np.stack([left, np.roll(left, -disparity, 1)]), depths, CALIBRATION)
    return folder


@pytest.fixture
def train(walls, tmp_path, capsys):
    def train(out, *flags):
        main(list(map(str, ["geometry", "--data", walls, "--out", tmp_path / out, "--size", *SIZE, "--json", *flags])))
        return json.loads(capsys.readouterr().out)

    return train


def test_the_compact_model_learns_and_can_be_fine_tuned(train, tmp_path):
    untrained = train("untrained", *TINY, "--steps", 1, "--lr", 1e-9)["validation"]["abs_rel"]
    result = train("trained", *TINY, "--steps", 100, "--lr", 0.005)
    assert result["validation"]["abs_rel"] < untrained / 2 and not result["scale_aligned"]
    tuned = train("tuned", "--geometry", tmp_path / "trained", "--steps", 1, "--lr", 1e-9)
    assert tuned["validation"] == pytest.approx(result["validation"], rel=1e-3)
    loaded = load_geometry(str(tmp_path / "tuned"))
    assert (loaded.size, loaded.model.settings.channels) == (SIZE, 8)
    assert not loaded.model.training and not any(p.requires_grad for p in loaded.model.parameters())


def test_a_resumed_run_repeats_the_augmentation(train, tmp_path, monkeypatch):
    flags = [*TINY, "--steps", 6, "--save-every", 2]
    train("unbroken", *flags)
    loss, calls = CompactStereo.loss, iter(range(1, 7))
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="2"):
        patch.setattr(CompactStereo, "loss", lambda *args: loss(*args) * (torch.nan if next(calls) == 4 else 1))
        train("broken", *flags)
    train("broken", *flags)
    assert load_geometry(str(tmp_path / "broken")).digest == load_geometry(str(tmp_path / "unbroken")).digest


def test_mast3r_is_fine_tuned_with_its_own_preset(train, tmp_path, capsys):
    write_golden_checkpoint(start := tmp_path / "start.pth", "small")
    with pytest.raises(SystemExit, match="2"):
        train("run", "--geometry", start)
    assert "Use --config geometry-mast3r" in capsys.readouterr().err
    assert train("run", "--geometry", start, "--config", "geometry-mast3r", "--steps", 1)["scale_aligned"]
    before, after = (load_geometry(str(path)).model.state_dict() for path in (start, tmp_path / "run"))
    assert 0 < (after["patch_embed.proj.weight"] - before["patch_embed.proj.weight"]).abs().max() < 2e-5
