from pathlib import Path

import pytest

from sst.cli.train import main, parse
from sst.settings import PolicyTraining, load_settings

PATHS = ["--data", "demos", "--out", "run"]


def test_the_paper_preset_has_the_papers_settings():
    s = parse(["policy", "--config", "sst", *PATHS])
    assert (s.size, s.rate_hz, s.steps_per_chunk(30), s.steps, s.epochs) == ((288, 512), None, 100, None, 100)
    assert (s.optimiser, s.lr, s.weight_decay, s.batch_size, s.schedule) == ("adam", 1e-4, 1e-4, 48, "constant")
    assert (s.model.layers, s.model.width, s.model.loss, s.model.landmarks) == (12, 768, "mse", 0)


def test_flags_override_the_file_which_overrides_its_preset(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("config: sst\nlr: 3e-4\nbatch_size: 5\ndata: demos\nmodel: {layers: 3}\n")
    s = parse(["policy", f"--config={file}", "--batch-size", "7", "--out", "run", "--calibration", "a", "b", "--json"])
    assert (s.lr, s.batch_size, s.model.layers, s.model.width, s.data) == (3e-4, 7, 3, 768, Path("demos"))
    assert s.calibration == (Path("a"), Path("b")) and s.json


def test_the_command_and_the_function_give_the_same_defaults():
    assert parse(["policy", *PATHS]) == load_settings(PolicyTraining, data=Path("demos"), out=Path("run"))


def test_a_length_replaces_the_presets_other_way_of_giving_it():
    s = parse(["policy", *PATHS, "--epochs", "100", "--chunk-steps", "7"])
    assert (s.steps, s.steps_per_chunk(10)) == (None, 7)
    assert load_settings(PolicyTraining, data="a", out="b", epochs=2).steps is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bach_size: 3", "`bach_size`. Did you mean batch_size?"),
        ("model: {layer: 3}", "`model.layer`"),
        ("lr: fast", "`lr` must be a number"),
        ("lr: .nan", "`lr` must be positive"),
        ("steps: true", "`steps` must be a whole number"),
        ("size: [100, 200]", "multiples of 16"),
        ("codec: delta", "step-delta or hybrid-relative"),
        ("- 1", "must hold"),
        ("a: [", "not valid YAML"),
        ("config: sst\nmodel: {landmarks: 4}", "compact backbone"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, capsys, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        main(["policy", *PATHS, "--config", str(tmp_path / "bad.yaml")])
    error = capsys.readouterr().err
    assert "bad.yaml" in error and message in error


@pytest.mark.parametrize(
    ("argv", "messages"),
    [
        (["policy", "--config", "sst-compat"], ["Did you mean sst-compact?"]),
        (["policy", "--config", "geometry"], ["The presets are act, act-cpu, diffusion, ", "sst, sst-compact"]),
        (["policy", "--steps", "0"], ["`steps` must be positive"]),
        (["policy", "--config", "sst"], ["sst-data synth --pairs 30000", "--config geometry-mast3r", "2/10"]),
        (["geometry", "--config", "geometry-mast3r"], ["--geometry naver/"]),
    ],
)
def test_bad_flags_give_the_remedy(tmp_path, capsys, argv, messages):
    with pytest.raises(SystemExit, match="2"):
        main([*argv, "--data", str(tmp_path), "--out", str(tmp_path / "run")])
    error = capsys.readouterr().err
    assert all(message in error for message in messages)
    assert not (tmp_path / "run").exists()
