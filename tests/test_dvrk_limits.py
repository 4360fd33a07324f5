"""Whatever a policy asks for, what reaches the robot is within every limit."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from dvrk_bench import Bench
from hypothesis import given, settings
from hypothesis import strategies as st

from robot.actions import CODECS
from robot.dvrk.follower import LONGEST_STEP_S, Follower
from robot.dvrk.rig import Caps
from robot.frames import displace, displacement, invert
from robot.interfaces import ActionChunk, ArmGoal
from robot.kinematics import inverse_kinematics
from robot.observation import ArmState
from robot.safety import Limits

LIMITS = Limits(jaw_range_rad=(-0.35, 0.9), workspace_m={"PSM1": ((-0.004, -0.01, 0), (0.006, 0.002, 0.02))})
SEEDS = st.integers(0, 2**32 - 1)


def assert_within(limits, caps, origin, periods, poses, jaws):
    """The commands start from rest at `origin`, and each is one of `periods` after the one before."""
    poses, jaws = np.array([origin.setpoint_pose, *poses]), np.array([origin.setpoint_jaw, *jaws])
    low, high = limits.box("PSM1", origin)
    assert (poses[:, :3, 3] >= low - 1e-12).all() and (poses[:, :3, 3] <= high + 1e-12).all()
    assert limits.jaw_range_rad[0] <= jaws.min() and jaws.max() <= limits.jaw_range_rad[1]
    assert (np.abs(np.diff(jaws)) / periods).max() <= limits.jaw_speed_rad_s + 1e-6
    speeds = limits.speed_m_s, limits.turn_speed_rad_s
    accelerations = caps.acceleration_m_s2, caps.turn_acceleration_rad_s2
    for steps, speed, acceleration in zip(displacement(poses[:-1], poses[1:]), speeds, accelerations, strict=True):
        velocity = steps / periods[:, None]
        assert np.linalg.norm(velocity, axis=1).max() <= speed + 1e-6
        assert (np.linalg.norm(np.diff(velocity, axis=0, prepend=0), axis=1) / periods).max() <= acceleration + 1e-4


@settings(max_examples=20, deadline=None, derandomize=True)
@given(SEEDS)
def test_no_goals_or_timing_take_the_servo_past_a_limit(seed):
    rng, caps, origin = np.random.default_rng(seed), Caps(), ArmState(np.eye(4), np.eye(4), 0.5, 0.5)
    follower = Follower(LIMITS, caps, {"PSM1": origin}, {"PSM1": origin})
    periods, poses, jaws = rng.choice([0.001, 0.005, 0.012, 0.09], 150), [], []
    for now, period in zip(periods.cumsum(), periods, strict=True):
        if not poses or rng.random() < 0.1:
            size = 10 ** rng.uniform(-3, 3)
            goal = ArmGoal(displace(np.eye(4), rng.normal(0, size, 3), rng.normal(0, 2, 3)), rng.normal(0, 3))
            follower.aim({"PSM1": goal}, now + rng.uniform(-0.1, 0.2))
        follower.step(now, period, rng.choice([0.3, 1, 1, 1]))
        poses.append(follower.poses[0])
        jaws.append(follower.jaws[0])
    assert_within(LIMITS, caps, origin, np.minimum(periods, LONGEST_STEP_S), poses, jaws)
    assert np.ptp(np.array(poses)[:, :3, 3], axis=0).max() > 0.001


@settings(max_examples=8, deadline=None, derandomize=True)
@given(SEEDS, st.sampled_from(sorted(CODECS)))
def test_no_policy_output_gives_a_command_outside_a_limit(tmp_path_factory, seed, codec):
    rng = np.random.default_rng(seed)

    def answer(seen):
        actions = rng.normal(0, 10 ** rng.uniform(-3, 4), (rng.integers(5, 20), CODECS[codec].width))
        if seen.time > 1.8 and rng.random() < 0.1:
            actions.flat[rng.integers(actions.size)] = rng.choice([np.nan, np.inf, -1e300])
        return ActionChunk({"PSM1": actions}, codec, 10.0)

    wrist = {"joint_min": [-1, -1, 0, -0.5, -0.5, -0.5], "joint_max": [1, 1, 0.24, 0.5, 0.5, 0.5]}
    with pytest.MonkeyPatch.context() as monkeypatch:
        bench = Bench(monkeypatch, tmp_path_factory.mktemp("rollout"), answer, limits=wrist)
        bench.press()
        bench.dvrk.at(2.4, partial(bench.dvrk.release, "clutch"))
        bench.press(2.7)
        bench.run(until=3.4, limits=LIMITS)
    caps, (times, poses, jaws) = bench.station.rig.limits, bench.commands()
    limits, origin = replace(LIMITS, speed_m_s=caps.speed_m_s), bench.servo.origin["PSM1"]
    # A hold stops the arm at once, so each motion is checked from rest, within the one workspace.
    for motion in np.split(np.arange(len(times)), np.flatnonzero(np.diff(times) > 0.006) + 1):
        before = motion[0] - 1
        start = origin if before < 0 else replace(origin, setpoint_pose=poses[before], setpoint_jaw=jaws[before])
        box = limits.box("PSM1", origin) - start.setpoint_pose[:3, 3]
        here = replace(limits, workspace_m={"PSM1": (np.minimum(box[0], 0), np.maximum(box[1], 0))})
        assert_within(here, caps, start, np.full(len(motion), 0.005), poses[motion], jaws[motion])
    base_from_frame, (low, high) = invert(bench.dvrk.body.frame_from_base["PSM1"]), caps.joint_range()
    joints = np.array([inverse_kinematics(base_from_frame @ pose) for pose in poses])
    assert len(joints) > 30 and (joints >= low - 1e-9).all() and (joints <= high + 1e-9).all()


def test_the_tighter_of_the_policys_and_the_rigs_limits_applies():
    caps = Caps(speed_m_s=0.01, jaw_speed_rad_s=20.0, jaw_range_rad=(-0.2, 1.0), workspace_m=0.005)
    boxes = {"PSM1": ((-0.004, -0.005, 0), (0.005, 0.002, 0.005)), "PSM2": ((-0.005,) * 3, (0.005,) * 3)}
    assert caps.cap(LIMITS, ("PSM1", "PSM2")) == Limits(speed_m_s=0.01, jaw_range_rad=(-0.2, 0.9), workspace_m=boxes)
