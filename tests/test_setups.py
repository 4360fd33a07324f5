import numpy as np
import pytest
from stereo_rig import mottled_pair

from robot.camera import StereoCalibration
from robot.episode import EpisodeInfo
from robot.episode_file import EpisodeWriter, read_episode
from robot.eye_alignment import match_eyes
from robot.frames import make_pose
from robot.observation import ArmState, Commander, Image, Observation
from sst.checkpoint import load_checkpoint
from sst.cli import data, deploy, train
from sst.data.setups import fit_views

SIZE = (192, 256)
RIG = StereoCalibration.rectified(SIZE, 230, 0.005)
BRIEFLY = ("--steps", 2, "--batch-size", 2)


def record(path, pair, calibration=None):
    with EpisodeWriter(path, EpisodeInfo("reach", "ECM", 10.0, calibration)) as writer:
        for step in range(2):
            pose = make_pose((0.002 * step, 0, 0.1))
            images = {eye: Image(rgb, step / 10) for eye, rgb in zip(("left", "right"), pair, strict=True)}
            arms = {"PSM1": ArmState(pose, pose, 0.5, 0.5, None, Commander.DEMONSTRATOR)}
            writer.add(Observation(step / 10, images, arms))
    return read_episode(path)


def test_each_set_up_is_aligned_once_and_all_share_a_shift(tmp_path, capsys):
    pairs = [mottled_pair(i, disparity=(-50 + i, -40), shift=shift) for i, shift in enumerate((3, -2, 3.2, -2))]
    pairs.append(np.full((2, *SIZE, 3), 90, np.uint8))
    views = fit_views([record(tmp_path / f"{i}.h5", pair) for i, pair in enumerate(pairs)], 128, 16, compact=True)
    assert views[0] is views[2] and views[1] is views[3] is views[4]
    assert [view.alignment.shift * SIZE[0] for view in views[:2]] == pytest.approx([3.1, -2], abs=0.15)
    assert views[0].size == (96, 128) and views[0].shift_px == views[1].shift_px < -20
    assert "these 2 set-ups" in capsys.readouterr().err


def test_training_keeps_a_calibrated_aspect_and_names_episodes_that_do_not_fit(tmp_path, run_json, refusal):
    for i in range(2):
        record(tmp_path / "demos" / f"{i}.h5", mottled_pair(i), RIG)
    words = ("policy", "--data", tmp_path / "demos", *BRIEFLY, "--out")
    run_json(train.main, *words, tmp_path / "run")
    assert load_checkpoint(tmp_path / "run").view.size == SIZE
    record(tmp_path / "demos" / "odd.h5", mottled_pair(shift=4), RIG)
    error = refusal(train.main, *words, tmp_path / "again")
    assert "odd.h5" in error and "10.0 px apart in row" in error and not (tmp_path / "again").exists()


def test_an_uncalibrated_simulation_is_aligned_in_training_and_deployed_alike(tmp_path, run_json, refusal, monkeypatch):
    pytest.importorskip("mujoco")
    monkeypatch.setattr("surgical3d.tasks.peg.PegPickup.time_limit_s", 0.6)
    monkeypatch.setattr("sst.data.demonstrations._usable", list)  # Demonstrations this short are failures.
    demos, run, once = tmp_path / "demos", tmp_path / "run", ("--episodes", 1, "--workers", 1)
    run_json(data.main, "collect", "--camera", "uncalibrated", "--out", demos, *once)
    run_json(train.main, "policy", "--data", demos, "--out", run, *BRIEFLY)
    words = ("--robot", "sim", "--policy", run, *once, "--out")
    result = run_json(deploy.main, *words, tmp_path / "trials")
    trial = read_episode(tmp_path / "trials" / result["trials"][0]["file"])
    assert result["camera"] == "uncalibrated" and trial.info.calibration is None
    pair = trial.rgb("left", 0), trial.rgb("right", 0)
    for images, drop in ((pair, 3.4), (load_checkpoint(run).view(*pair), 0)):
        here, there = match_eyes(*images)
        assert images[0].shape[:2] == SIZE and np.median((there - here)[:, 1]) == pytest.approx(drop, abs=0.2)
    assert "another shape" in refusal(deploy.main, *words, tmp_path / "other", "--camera", "calibrated")
