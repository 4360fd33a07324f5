from dataclasses import replace

import numpy as np
import pytest
from recordings import Scripted, idle, make_episode, motionless, oracle, straight, winding
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from robot.actions import CODECS
from robot.ensemble import Ensemble, anchor
from robot.episode import ArmTrack, resample
from robot.errors import InputError
from robot.frames import displacement, pose_from_xyz_xyzw, xyz_xyzw_from_pose
from robot.interfaces import ActionChunk
from robot.loop import LoopSettings, run_loop
from robot.observation import Commander
from robot.replay import FollowingRobot
from robot.safety import Limits

TIME = np.arange(31) / 10


def roll_out(episode, predictor, limits=None, robot=None, **settings):
    robot, seen = robot or FollowingRobot(episode), []
    settings = LoopSettings(10, episode.time[-1] - episode.time[0], **settings)
    return run_loop(robot, robot, predictor, settings, limits or Limits(), seen.append), seen


def setpoints(seen, arm="PSM1"):
    return np.array([observation.arms[arm].setpoint_pose for observation in seen])


def assert_same_path(poses, expected):
    translation, turn = displacement(poses, expected)
    assert np.linalg.norm(translation, axis=-1).max() < 1e-5
    assert np.linalg.norm(turn, axis=-1).max() < 1e-4


def sign_flips(xyz_xyzw):
    return np.sum(np.sum(xyz_xyzw[1:, 3:] * xyz_xyzw[:-1, 3:], axis=1) < 0)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("camera_delay_s", [0, 0.15])
def test_a_demonstrations_own_actions_reproduce_it(codec, camera_delay_s):
    time, paths = np.arange(151) / 10, {"PSM1": winding, "PSM2": lambda time: straight(time / 2)}
    episode = make_episode(time, paths, camera_time=np.maximum(time - camera_delay_s, 0))
    assert sign_flips(xyz_xyzw_from_pose(episode.arms["PSM1"].setpoint_pose)) > 0
    # Chunks at twice the loop's rate have a row at every tick, even when they start half a period late.
    result, seen = roll_out(episode, oracle(episode, codec, steps=20, rate_hz=20))
    assert (result.steps, result.timed_out, result.holds, result.limited) == (151, True, {}, {})
    for name, arm in episode.arms.items():
        assert_same_path(setpoints(seen, name), arm.setpoint_pose)
        np.testing.assert_allclose([step.arms[name].setpoint_jaw for step in seen], arm.setpoint_jaw, atol=1e-6)


@pytest.fixture(scope="module")
def real_episode(samples):
    rows = {"/PSM2/setpoint_cp": [], "/PSM2/measured_cp": []}
    with AnyReader([samples / "rosbag" / "pitch_exp_traj_01_test_cropped.bag"]) as bag:
        for connection, stamp, data in bag.messages([c for c in bag.connections if c.topic in rows]):
            pose = bag.deserialize(data, connection.msgtype).pose
            p, q = pose.position, pose.orientation
            rows[connection.topic].append(((stamp - bag.start_time) / 1e9, p.x, p.y, p.z, q.x, q.y, q.z, q.w))
    setpoint, measured = map(np.array, rows.values())
    assert sign_flips(setpoint[:, 1:]) > 0
    zeros = np.zeros(len(setpoint))
    arm = ArmTrack(pose_from_xyz_xyzw(measured[:, 1:]), pose_from_xyz_xyzw(setpoint[:, 1:]), zeros, zeros, zeros)
    return resample(replace(make_episode([0]), time=setpoint[:, 0], arms={"PSM2": arm}, cameras={}), 10)


@pytest.mark.parametrize("codec", CODECS)
def test_a_real_arms_own_actions_reproduce_its_path(real_episode, codec):
    # This arm peaks at 151 mm/s, above what demonstrations can make the limits allow.
    limits = replace(Limits.from_demonstrations([real_episode]), step_m=0.02, speed_m_s=0.2)
    result, seen = roll_out(real_episode, oracle(real_episode, codec), limits)
    assert (result.holds, result.limited) == ({}, {})
    assert_same_path(setpoints(seen, "PSM2"), real_episode.arms["PSM2"].setpoint_pose)


@pytest.mark.parametrize("codec", CODECS)
def test_no_predicted_motion_means_no_drift(codec):
    time = np.arange(601) / 10
    episode = make_episode(time, camera_time=time - 0.15)
    result, seen = roll_out(episode, motionless(codec))
    arm = seen[-1].arms["PSM1"]
    assert np.linalg.norm(displacement(arm.measured_pose, arm.setpoint_pose)[0]) > 0.003
    assert (result.duration_s, result.holds, arm.commander) == (60, {}, Commander.POLICY)
    assert_same_path(setpoints(seen), episode.arms["PSM1"].setpoint_pose[0])


def test_the_predictor_sees_the_arms_as_at_its_images_time():
    episode = make_episode(TIME, {"PSM1": straight}, camera_time=TIME - 0.137)
    predictor = motionless()
    robot = FollowingRobot(episode)
    robot.observe = lambda: episode.observation(round(robot.now() * 10))
    roll_out(episode, predictor, robot=robot)
    captured = TIME[:-1] - 0.137
    np.testing.assert_allclose([observation.time for observation in predictor.seen], captured)
    poses, jaws = straight(np.maximum(captured, 0))
    np.testing.assert_allclose(setpoints(predictor.seen), poses, atol=1e-12)
    np.testing.assert_allclose([seen.arms["PSM1"].setpoint_jaw for seen in predictor.seen], jaws, atol=1e-12)


@pytest.mark.parametrize("blend_s", [0.15, -0.5, 0])
def test_the_blend_is_the_naive_weighted_sum(blend_s):
    rng, episode, ensemble = np.random.default_rng(0), make_episode(TIME), Ensemble(blend_s, max_age_s=0.8)
    votes = []
    for step in range(12):
        seen, rows = episode.observation(step), 3 if step == 6 else 15
        actions = rng.normal(0, 0.2, (rows, 7))
        ensemble.plans.append(anchor(ActionChunk({"PSM1": actions}, "step-delta", 10), seen))
        poses, jaws = CODECS["step-delta"].decode(seen.arms["PSM1"].setpoint_pose, actions)
        if step >= 3 and step != 6:  # The others are too old, or too short.
            weight = np.exp(-(11 - step) / 10 / blend_s) if blend_s else float(step == 11)
            votes.append((weight, poses[11 - step], jaws[11 - step]))
    ensemble.expire(1.1)
    goal = ensemble.goals_at(1.2)["PSM1"]
    weights, poses, jaws = map(np.array, zip(*votes, strict=True))
    np.testing.assert_allclose(goal.pose[:3, 3], np.average(poses[:, :3, 3], axis=0, weights=weights))
    mean = Rotation.from_matrix(poses[:, :3, :3]).mean(weights).as_matrix()
    np.testing.assert_allclose(goal.pose[:3, :3], mean, atol=1e-9)
    assert goal.jaw == pytest.approx(np.average(jaws, weights=weights))


@pytest.mark.parametrize(("delay_s", "holds"), [(0.15, 2), (0.3, 3), (0.9, 30)])
def test_the_arm_holds_until_a_chunk_is_ready_and_fresh(delay_s, holds):
    episode = make_episode(TIME, {"PSM1": straight})
    predictor = oracle(episode, steps=20)
    result, seen = roll_out(episode, predictor, inference_delay_s=delay_s)
    assert (result.holds, len(predictor.seen)) == ({"no_chunk": holds}, 30)
    assert [step.arms["PSM1"].commander for step in seen[1:]] == [2] * holds + [1] * (30 - holds)


@pytest.mark.parametrize(
    "change",
    [
        {"actions": {"PSM1": np.full((10, 7), np.nan)}},
        {"actions": {"PSM1": np.zeros((10, 8))}},
        {"actions": {"PSM1": np.zeros((0, 7))}},
        {"actions": {"PSM1": np.zeros(7)}},
        {"actions": {"PSM3": np.zeros((10, 7))}},
        {"actions": {}},
        {"actions": {"PSM1": np.zeros((10, 10))}, "codec": "hybrid-relative"},
        {"codec": "unknown"},
        {"rate_hz": 0},
    ],
)
def test_a_bad_chunk_holds_and_drops_the_queue(change):
    episode = make_episode(TIME, {"PSM1": straight})
    good, still = oracle(episode).answer, motionless().answer

    def answer(seen):
        step = round(seen.time * 10)
        return good(seen) if step < 10 else replace(good(seen), **change) if step == 10 else still(seen)

    result, seen = roll_out(episode, Scripted(answer))
    assert result.holds == {"invalid_chunk": 1}
    assert_same_path(setpoints(seen[10:]), episode.arms["PSM1"].setpoint_pose[10])


def test_goals_follow_the_newest_chunks_arms_and_commander():
    episode = make_episode(TIME, {"PSM1": straight, "PSM2": straight})
    good = oracle(episode).answer

    def answer(seen):
        chunk = good(seen)
        alone = replace(chunk, actions={"PSM1": chunk.actions["PSM1"]}, commander=Commander.DISTURBANCE)
        return chunk if seen.time < 0.95 else alone

    _, seen = roll_out(episode, Scripted(answer))
    assert [step.arms["PSM1"].commander for step in seen[10:12]] == [Commander.POLICY, Commander.DISTURBANCE]
    assert_same_path(setpoints(seen), episode.arms["PSM1"].setpoint_pose)
    assert_same_path(setpoints(seen[10:], "PSM2"), episode.arms["PSM2"].setpoint_pose[10])


def test_a_slow_predictor_skips_ticks_and_gains_no_speed():
    episode = make_episode(TIME, {"PSM1": straight})
    robot, good = FollowingRobot(episode), oracle(episode).answer

    def answer(seen):
        robot.sleep_until(robot.now() + 0.25)
        return good(seen)

    _, seen = roll_out(episode, Scripted(answer), Limits(speed_m_s=0.01), robot)
    np.testing.assert_allclose(np.diff([step.time for step in seen]), 0.3)
    np.testing.assert_allclose(np.diff(setpoints(seen)[:, 0, 3]), 0.01 * 0.05)


@pytest.mark.parametrize("ending", ["stop", "interrupt", "nan"])
def test_the_robot_is_left_holding(ending):
    episode, calls = make_episode(TIME, {"PSM1": idle}), []
    if ending == "nan":
        episode.arms["PSM1"].setpoint_jaw[2] = np.nan
    robot = FollowingRobot(episode)
    robot.observe = lambda: episode.observation(round(robot.now() * 10))
    robot.command, robot.hold = lambda *_, **__: calls.append("command"), lambda: calls.append("hold")

    def on_step(seen):
        if seen.time > 0.15 and ending == "interrupt":
            raise KeyboardInterrupt
        return seen.time > 0.15

    arguments = robot, robot, motionless(), LoopSettings(10, 3), Limits(), on_step
    if ending == "stop":
        assert not run_loop(*arguments).timed_out
    else:
        with pytest.raises(KeyboardInterrupt if ending == "interrupt" else InputError):
            run_loop(*arguments)
    assert calls == ["command", "command", "hold"]


def test_impossible_settings_are_refused():
    with pytest.raises(InputError, match="inference_delay_s"):
        LoopSettings(10, 3, inference_delay_s=-1)
