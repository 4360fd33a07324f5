"""The paper's whole method through the commands, with a narrow network in MASt3R's layout."""

import shutil

import pytest
from golden_rule import write_golden_checkpoint

from robot.episode_file import read_episode
from sst.checkpoint import load_checkpoint
from sst.cli import data, deploy, train
from sst.geometry_files import SHIPPED

SIZE = ("--size", 32, 48)


def test_generate_fine_tune_train_move_and_deploy(tmp_path, run_json, refusal):
    pytest.importorskip("mujoco", reason="the simulator needs Python 3.11")
    lab, moved, untuned = tmp_path / "lab", tmp_path / "moved", tmp_path / "untuned.pth"
    write_golden_checkpoint(untuned, "small")
    run_json(data.main, "synth", "--pairs", 7, "--size", 64, 96, "--workers", 1, "--out", lab / "pairs")
    tune = ("geometry", "--config", "geometry-mast3r", "--geometry", untuned, "--data", lab / "pairs", *SIZE)
    tune += ("--batch-size", 1, "--accumulate", 1)
    before = run_json(train.main, *tune, "--steps", 1, "--lr", 1e-9, "--out", tmp_path / "unchanged")
    after = run_json(train.main, *tune, "--steps", 6, "--lr", 1e-4, "--out", lab / "mast3r")
    assert after["scale_aligned"] and after["validation"]["abs_rel"] < before["validation"]["abs_rel"] / 2

    run_json(data.main, "collect", "--episodes", 1, "--workers", 1, "--out", lab / "demos")
    imitate = ("policy", "--geometry", lab / "mast3r", "--data", lab / "demos", "--out", lab / "policy", *SIZE)
    assert "Use --config sst," in refusal(train.main, *imitate)
    assert "Use --config sst-compact," in refusal(train.main, *imitate, "--config", "sst", "--geometry", SHIPPED)
    narrow = ("--model.width", 48, "--model.layers", 1, "--batch-size", 4)
    run_json(train.main, *imitate, "--config", "sst", *narrow, "--steps", 20)

    def trial(policy, *flags):
        return ("--robot", "sim", "--policy", policy, "--episodes", 1, "--workers", 1, *flags)

    alone = shutil.copytree(lab / "policy", tmp_path / "alone")
    lab.rename(moved)
    assert "needs the geometry model" in refusal(deploy.main, *trial(alone, "--out", tmp_path / "lost"))
    assert "has other weights" in refusal(
        deploy.main, *trial(alone, "--out", tmp_path / "wrong", "--geometry", untuned)
    )
    assert load_checkpoint(alone, str(moved / "mast3r")).horizon_s == 10
    result = run_json(deploy.main, *trial(moved / "policy", "--out", tmp_path / "trials"))
    positions = read_episode(tmp_path / "trials" / result["trials"][0]["file"]).arms["PSM1"].setpoint_pose[:, :3, 3]
    assert abs(positions - positions[0]).max() > 0.001
