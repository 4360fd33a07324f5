import json
import shutil
from dataclasses import replace

import pytest
import torch
from golden_rule import write_golden_checkpoint
from training_data import SIZE, write_walls

from policies.geometry.compact import CompactStereo
from sst.cli.train import main
from sst.data.pair_files import read_pair, write_pair
from sst.data.pairs import PairDataset
from sst.geometry_files import load_geometry

TINY = ["--model.channels", 8, "--model.width", 32, "--model.blocks", 1, "--model.disparities", -4, 16]


@pytest.fixture(scope="module")
def walls(tmp_path_factory):
    return write_walls(tmp_path_factory.mktemp("walls"))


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
    assert (loaded.size, loaded.model.settings.channels, loaded.metric) == (SIZE, 8, True)
    assert not loaded.model.training and not any(p.requires_grad for p in loaded.model.parameters())


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_resumed_run_equals_an_unbroken_one_with_any_loaders(train, walls, tmp_path, monkeypatch, optimiser):
    flags = [*TINY, "--steps", 4, "--save-every", 2, "--accumulate", 2, "--batch-size", 2, "--real", walls]
    flags += ["--optimiser", optimiser, "--schedule", "linear"]
    train("unbroken", *flags)
    loss, calls = CompactStereo.loss, iter(range(1, 7))
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="2"):
        patch.setattr(CompactStereo, "loss", lambda *args: loss(*args) * (torch.nan if next(calls) == 6 else 1))
        train("broken", *flags)
    train("broken", *flags, "--loaders", 1)
    assert load_geometry(str(tmp_path / "broken")).digest == load_geometry(str(tmp_path / "unbroken")).digest


def test_real_pairs_are_mixed_in_and_validated_apart_from_their_neighbours(train, walls, tmp_path, monkeypatch):
    for frame in range(24):
        shutil.copytree(walls / "0", tmp_path / "real" / "video" / f"{frame:02}")
    reads, read = [], PairDataset._sample

    def recorded(pairs, index, seed):
        reads.append((pairs.augment, pairs.folders[index]))
        return read(pairs, index, seed)

    monkeypatch.setattr(PairDataset, "_sample", recorded)
    result = train("run", *TINY, "--real", tmp_path / "real", "--real-share", 0.5, "--steps", 5, "--batch-size", 8)
    frames = [(training, int(folder.name)) for training, folder in reads if folder.parent.name == "video"]
    assert {frame for training, frame in frames if training} == set(range(20))
    assert {frame for training, frame in frames if not training} == {22, 23}
    assert result["validation"]["real_abs_rel"] != result["validation"]["abs_rel"]


def test_mast3r_records_whether_it_was_taught_the_scale(train, walls, tmp_path, refusal):
    write_golden_checkpoint(start := tmp_path / "start.pth", "small")
    write_pair(tmp_path / "nominal" / "0", replace(read_pair(walls / "0"), metric=False))
    flags = ["--geometry", start, "--config", "geometry-mast3r", "--loss", "metric", "--steps", 1, "--accumulate", 1]
    command = ["geometry", "--data", tmp_path / "nominal", "--out", tmp_path / "run", "--size", *SIZE]
    assert "Use --config geometry-mast3r" in refusal(main, *command, "--geometry", start)
    assert "unless MASt3R" in refusal(main, *command, "--loss", "metric")
    assert "no true scale" in refusal(main, *command, *flags)

    assert not train("run", *flags)["scale_aligned"]
    before, after = (load_geometry(str(path)) for path in (start, tmp_path / "run"))
    assert after.metric and not before.metric
    assert 0 < (after.model.enc_norm.weight - before.model.enc_norm.weight).abs().max() < 2e-5
