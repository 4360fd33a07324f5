import numpy as np
import pytest

from robot.episode_file import read_episode
from robot.frames import displace, displacement, invert, transform_points
from robot.interfaces import ArmGoal
from robot.observation import Commander
from sst.cli import data, deploy

pytest.importorskip("mujoco", reason="the simulator needs Python 3.11")

from robot.frames import ENDOSCOPE_FROM_OPENCV
from robot.loop import run_loop
from sst.rollouts import Driver, Purpose, Scene


def scene(index=0, task="peg", purpose=Purpose.TRIAL):
    return Scene(task, purpose, 12345, index)


def move(simulator, translation=(0, 0, 0), seconds=0.1, jaw=None):
    arm = simulator.arms["PSM1"].state()
    goal = ArmGoal(displace(arm.setpoint_pose, translation, (0, 0, 0)), arm.setpoint_jaw if jaw is None else jaw)
    simulator.command({"PSM1": goal}, simulator.now() + seconds)
    simulator.sleep_until(simulator.now() + seconds)


def gap_mm(a, b):
    return 1000 * np.linalg.norm(displacement(a, b)[0])


def test_reported_poses_carry_an_offset_that_differs_by_episode():
    offsets = []
    for index in range(4):
        simulator = scene(index).build().simulator
        frame_from_world = ENDOSCOPE_FROM_OPENCV @ invert(simulator.stage.endoscope.world_from_left)
        for arm in simulator.arms.values():
            error = invert(frame_from_world) @ arm.state().measured_pose @ invert(arm.world_from_tool())
            shift, turn = displacement(np.eye(4), error)
            offsets.append((1000 * np.linalg.norm(shift), np.degrees(np.linalg.norm(turn))))
    assert (np.max(offsets, 0) <= (10, 3)).all()
    assert (np.max(offsets, 0) > (7, 2)).all()
    assert len(set(offsets)) == len(offsets)


def test_an_arm_trails_its_setpoint_and_has_play_that_its_encoders_miss():
    simulator = scene().build().simulator
    arm = simulator.arms["PSM1"]
    move(simulator, (0, 0.01, 0), 0.5)
    assert 0.8 < gap_mm(arm.state().measured_pose, arm.state().setpoint_pose) < 2.2
    simulator.sleep_until(2.0)
    assert gap_mm(arm.state().measured_pose, arm.state().setpoint_pose) < 0.01
    assert 0.03 < gap_mm(arm.reported_from_world @ arm.world_from_tool(), arm.state().setpoint_pose) < 0.4


def test_a_delayed_camera_shows_the_past():
    prompt, late = scene().build().simulator, scene().build(camera_delay_s=0.15).simulator
    for simulator in (prompt, late):
        simulator.observe()
        move(simulator, (0.01, 0, 0), 0.35)
    then = prompt.observe()
    late.sleep_until(0.5)
    now = late.observe()
    assert (now.time, now.images["left"].time) == pytest.approx((0.5, 0.35))
    np.testing.assert_array_equal(now.images["left"].rgb, then.images["left"].rgb)


def test_the_peg_stands_in_view_on_the_liver_until_it_is_touched():
    for index in range(6):
        task = scene(index, "peg-wide").build()
        simulator, endoscope = task.simulator, task.simulator.stage.endoscope
        start = simulator.data.qpos[:3].copy()
        simulator.sleep_until(3.2)
        assert np.linalg.norm(simulator.data.qpos[:3] - start) < 1e-4
        assert not task.success
        [(x, y)] = endoscope.calibration.left.project(transform_points(invert(endoscope.world_from_left), [start]))
        assert 0 < x < 256 and 0 < y < 144


def test_only_the_grip_holds_the_peg_and_a_short_lift_does_not_count():
    task = scene().build()
    simulator, expert = task.simulator, Driver.expert(task)
    lifted = simulator.data.qpos[2] + 0.009
    run_loop(
        simulator,
        simulator,
        expert.predictor,
        expert.settings,
        expert.limits,
        lambda _: simulator.data.qpos[2] > lifted,
    )
    simulator.sleep_until(simulator.now() + 2)
    assert simulator.data.qpos[2] > lifted
    move(simulator, jaw=1.2)
    simulator.sleep_until(simulator.now() + 2)
    assert simulator.data.qpos[2] < lifted - 0.008
    assert not task.success


@pytest.mark.parametrize("task", ["peg", "peg-wide"])
def test_the_expert_succeeds_and_every_rollout_is_saved(task, tmp_path, run_json, refusal):
    command = ("--robot", "sim", "--policy", "expert", "--task", task, "--episodes", 2, "--out", tmp_path)
    result = run_json(deploy.main, *command, "--workers", 1)
    assert result["success_rate"] == 1
    assert result["interval_95"] == pytest.approx([0.3424, 1], abs=1e-4)
    assert [read_episode(tmp_path / trial["file"]).info.success for trial in result["trials"]] == [True, True]
    assert "already holds" in refusal(deploy.main, *command)


def test_demonstrations_hold_marked_mistakes_and_repeat_by_seed(tmp_path, run_json):
    run_json(data.main, "collect", "--episodes", 3, "--seed", 5, "--out", tmp_path, "--workers", 2)
    files = sorted(tmp_path.glob("*.h5"))
    before = [read_episode(file) for file in files]
    assert any(Commander.DISTURBANCE in episode.arms["PSM1"].commander for episode in before)
    frame, kept_at = before[0].rgb("left", 20), files[1].stat().st_mtime_ns

    files[0].rename(files[0].with_suffix(".h5.partial"))  # As an interrupted run leaves it.
    assert (
        run_json(data.main, "collect", "--episodes", 3, "--seed", 5, "--out", tmp_path, "--workers", 1)["successes"]
        == 3
    )
    np.testing.assert_array_equal(read_episode(files[0]).rgb("left", 20), frame)
    assert files[1].stat().st_mtime_ns == kept_at


def test_trials_never_reuse_the_scenes_of_demonstrations():
    pegs = [scene(purpose=purpose).build().simulator.data.qpos[:3].tolist() for purpose in Purpose]
    assert len(set(map(tuple, pegs))) == len(Purpose)


def test_an_unknown_task_lists_the_known_ones(tmp_path, refusal):
    assert "peg, peg-wide" in refusal(data.main, "collect", "--task", "pig", "--out", tmp_path / "new")
    assert not (tmp_path / "new").exists()
