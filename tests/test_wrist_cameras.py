import numpy as np
import pytest

from robot.episode_file import read_episode
from sst.cli import data

pytest.importorskip("mujoco", reason="the simulator needs Python 3.11")

from sst.rollouts import Purpose, Scene
from surgical3d.tasks import TASKS
from surgical3d.tasks.peg import PegPickup

WRISTS = {"wrist_psm1", "wrist_psm2"}


def test_wrist_cameras_change_neither_the_endoscope_s_frames_nor_the_motion(tmp_path, monkeypatch, run_json, refusal):
    monkeypatch.setattr(PegPickup, "time_limit_s", 0.8)
    command = ("collect", "--episodes", 1, "--seed", 100, "--out")
    run_json(data.main, *command, tmp_path / "plain")
    run_json(data.main, *command, tmp_path / "wrists", "--wrist-cameras")
    plain, wrists = (read_episode(next((tmp_path / name).glob("*.h5"))) for name in ("plain", "wrists"))
    assert set(wrists.cameras) - set(plain.cameras) == WRISTS
    for eye, track in plain.cameras.items():
        assert list(track.frames) == list(wrists.cameras[eye].frames)
    np.testing.assert_array_equal(plain.arms["PSM1"].measured_pose, wrists.arms["PSM1"].measured_pose)

    # Only PSM1 moves, and its camera with it.
    change = {name: np.abs(wrists.rgb(name, 8) - wrists.rgb(name, 0).astype(int)).mean() for name in WRISTS}
    assert change["wrist_psm1"] > 2 * change["wrist_psm2"]
    assert "without wrist cameras" in refusal(data.main, *command, tmp_path / "plain", "--wrist-cameras")


@pytest.mark.parametrize("task", TASKS)
def test_every_task_has_wrist_cameras_and_stages(task):
    task = Scene(task, Purpose.TRIAL, 100, 0, wrist_cameras=True).build()
    images = task.simulator.observe().images
    assert all(images[name].rgb.shape == images["left"].rgb.shape and images[name].rgb.std() > 5 for name in WRISTS)
    assert list(task.stages)[-1] == "whole" and not any(task.stages.values()) and task.failure is None
