import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from recordings import Scripted, idle, make_episode, straight, winding

from robot.actions import CODECS
from robot.errors import InputError
from robot.frames import displacement
from robot.interfaces import ActionChunk
from robot.loop import LoopSettings, run_loop
from robot.observation import Commander
from robot.replay import FollowingRobot
from robot.safety import Limits

TIME = np.arange(31) / 10
BOX = ((-0.01, -0.02, 0.0), (0.015, 0.005, 0.03))
LIMITS = Limits(workspace_m={"PSM1": BOX})
EPISODE = make_episode(TIME, {"PSM1": winding, "PSM2": idle})


def commands(chunks, episode=EPISODE, rate_hz=10):
    """PSM1's setpoint at the start, then every goal that it is sent."""
    robot, remaining = FollowingRobot(episode), iter(chunks)
    arm, obey = episode.arms["PSM1"], robot.command
    poses, jaws = [arm.setpoint_pose[0]], [arm.setpoint_jaw[0]]

    def command(goals, arrive_at):
        poses.append(goals["PSM1"].pose)
        jaws.append(goals["PSM1"].jaw)
        obey(goals, arrive_at)

    robot.command = command
    settings = LoopSettings(rate_hz, len(chunks) / rate_hz)
    result = run_loop(robot, robot, Scripted(lambda _: next(remaining)), settings, LIMITS, lambda _: False)
    return np.array(poses), np.array(jaws), result


@st.composite
def chunks(draw):
    codec = draw(st.sampled_from(list(CODECS)))
    numbers = draw(st.sampled_from([st.floats(-0.05, 0.05), st.floats(-4, 4), st.floats(-1e6, 1e6), st.floats()]))
    actions = draw(arrays(float, (2, draw(st.integers(1, 8)), CODECS[codec].width), elements=numbers))
    return ActionChunk({"PSM1": actions[0], "PSM2": actions[1]}, codec, draw(st.sampled_from([0.5, 3, 10, 30])))


@given(st.lists(chunks(), min_size=6, max_size=12), st.sampled_from([4, 10, 30]))
def test_no_prediction_breaks_a_limit(chunks, rate_hz):
    poses, jaws, _ = commands(chunks, rate_hz=rate_hz)
    slack = 1e-9
    offsets = poses[:, :3, 3] - poses[0, :3, 3]
    assert (offsets > np.array(BOX[0]) - slack).all() and (offsets < np.array(BOX[1]) + slack).all()
    assert (jaws > -0.7 - slack).all() and (jaws < 1.39 + slack).all()
    np.testing.assert_allclose(np.linalg.det(poses), 1)
    translation, turn = displacement(poses[:-1], poses[1:])
    assert (np.linalg.norm(translation, axis=1) < min(0.01, 0.08 / rate_hz) + slack).all()
    assert (np.linalg.norm(turn, axis=1) < 1.5 / rate_hz + slack).all()
    assert (np.abs(np.diff(jaws)) < 6 / rate_hz + slack).all()


def repeated(row, count=10):
    return [ActionChunk({"PSM1": np.tile(row, (10, 1))}, "step-delta", 10)] * count


def test_a_lunge_is_slowed_stopped_at_the_wall_and_counted():
    poses, jaws, result = commands(repeated([1, 0, 0, 0, 0, 0.5, -5]))
    np.testing.assert_allclose(poses[:4, 0, 3] - poses[0, 0, 3], [0, 0.008, 0.015, 0.015])
    np.testing.assert_allclose(jaws[:4], [0, -0.6, -0.7, -0.7])
    assert result.limited == {"workspace": 10, "jaw_range": 10, "speed": 1, "turn_speed": 10, "jaw_speed": 1}
    assert commands(repeated([1, 0, 0, 0, 0, 0, 0]), rate_hz=4)[2].limited["step"] == 1


@pytest.mark.parametrize(("goal", "expected"), [(3.0, [2.5, 2.5, 2.5]), (0.0, [2.5, 1.9, 1.3])])
def test_a_jaw_that_starts_out_of_range_does_not_jump(goal, expected):
    arm = replace(EPISODE.arms["PSM1"], setpoint_jaw=np.full(len(TIME), 2.5))
    _, jaws, _ = commands(repeated([0, 0, 0, 0, 0, 0, goal], 2), replace(EPISODE, arms={"PSM1": arm}))
    np.testing.assert_allclose(jaws, expected)


def test_limits_come_from_the_demonstrators_motion_alone():
    episodes = [make_episode(TIME, {"PSM1": straight, "PSM2": idle}) for _ in range(2)]
    arm = episodes[1].arms["PSM1"]
    arm.setpoint_pose[:, :3, 3] += 0.05  # Another day's kinematic offset.
    arm.setpoint_pose[-1, 1, 3] += 0.04
    arm.commander[-1] = Commander.POLICY
    limits = Limits.from_demonstrations(episodes)
    assert (limits.speed_m_s, limits.turn_speed_rad_s, limits.jaw_speed_rad_s) == pytest.approx((0.015, 0.15, 0.5))
    assert limits.jaw_range_rad == pytest.approx((-0.1, 0.4))
    np.testing.assert_allclose(limits.workspace_m["PSM1"], [[-0.01] * 3, [0.04, 0.01, 0.01]])
    np.testing.assert_allclose(limits.workspace_m["PSM2"], [[-0.01] * 3, [0.01] * 3])
    assert Limits.from_json(json.loads(json.dumps(limits.to_json()))) == limits


def test_wild_demonstrations_meet_the_ceilings():
    limits = Limits.from_demonstrations([make_episode(TIME, {"PSM1": lambda time: straight(100 * time)})])
    assert (limits.speed_m_s, limits.turn_speed_rad_s, limits.jaw_speed_rad_s) == (0.15, 3, 12)
    assert (limits.jaw_range_rad[1], limits.workspace_m["PSM1"][1][0]) == (1.39, 0.15)


@pytest.mark.parametrize(
    "values", [{"speed_m_s": np.nan}, {"jaw_range_rad": (1, 0)}, {"workspace_m": {"PSM1": ((1, 1, 1), (2, 2, 2))}}]
)
def test_limits_that_limit_nothing_are_refused(values):
    with pytest.raises(InputError):
        Limits(**values)
