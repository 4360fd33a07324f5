import time

import numpy as np
import pytest

from robot.actions import CODECS
from robot.dvrk.memory import Bus, MemoryTransport
from robot.dvrk.messages import (
    Bool,
    CompressedImage,
    Image,
    JointState,
    Joy,
    OperatingState,
    PoseStamped,
    String,
    StringStamped,
)
from robot.dvrk.transport import Kind
from robot.frames import interpolate, make_pose
from robot.kinematics import JOINT_MAX, forward_kinematics
from robot.observation import Observation
from sst.cli.sim_dvrk import main
from sst.sim_dvrk import live
from sst.sim_dvrk.cameras import CameraSettings
from sst.sim_dvrk.faults import Fault
from sst.sim_dvrk.simulated_body import SimulatedBody
from sst.sim_dvrk.stepped import SteppedDvrk

EYES = CameraSettings().topics


@pytest.fixture
def dvrk():
    return SteppedDvrk()


def listen(dvrk, topic, message, kind=Kind.STREAM):
    heard = []
    dvrk.transport().subscribe(topic, message, kind, heard.append)
    return heard


def wait(dvrk, seconds=0.01):
    dvrk.sleep_until(dvrk.now() + seconds)


def send(dvrk, topic, message, wait_s=0.01):
    dvrk.transport().publisher(f"/PSM1/{topic}", type(message), Kind.COMMAND).publish(message)
    wait(dvrk, wait_s)


def servo_joint(dvrk, index, value):
    joints = dvrk.arms["PSM1"].setpoint[:6].copy()
    joints[index] = value
    send(dvrk, "servo_cp", PoseStamped.of(dvrk.body.frame_from_base["PSM1"] @ forward_kinematics(joints)))


def test_a_goal_is_the_setpoint_at_once_and_the_arm_follows(dvrk):
    setpoints, measured = (listen(dvrk, f"/PSM1/{name}_cp", PoseStamped) for name in ("setpoint", "measured"))
    wait(dvrk)
    goal = make_pose((0.01, 0, 0)) @ setpoints[-1].matrix()
    send(dvrk, "servo_cp", PoseStamped.of(goal))
    assert np.allclose(setpoints[-1].matrix(), goal) and not np.allclose(measured[-1].matrix(), goal)
    wait(dvrk, 0.5)
    assert np.allclose(measured[-1].matrix(), goal) and measured[-1].frame_id == "ECM"


def test_a_negative_jaw_goal_squeezes(dvrk):
    setpoints, measured = (listen(dvrk, f"/PSM1/jaw/{name}_js", JointState) for name in ("setpoint", "measured"))
    send(dvrk, "jaw/servo_jp", JointState((-0.3,)))
    wait(dvrk, 0.3)
    assert (setpoints[-1].position, measured[-1].position) == ((-0.3,), (0.0,))


def test_joints_are_clipped_in_silence(dvrk):
    errors = listen(dvrk, "/PSM1/error", String, Kind.EVENT)
    for angle in np.arange(0.1, 1.55, 0.1):
        servo_joint(dvrk, 5, angle)
    assert dvrk.arms["PSM1"].setpoint[5] == JOINT_MAX[5] and not errors


def test_a_goal_that_is_no_pose_is_an_error_but_no_fault(dvrk):
    errors = listen(dvrk, "/PSM1/error", String, Kind.EVENT)
    send(dvrk, "servo_cp", PoseStamped((np.nan, 0, 0, 0, 0, 0, 1)))
    assert len(errors) == 1 and dvrk.arms["PSM1"].ready


def test_a_jump_faults_the_arm_which_then_drops_commands(dvrk):
    poses = listen(dvrk, "/PSM1/measured_cp", PoseStamped)
    servo_joint(dvrk, 0, 1.2)
    before = dvrk.arms["PSM1"].setpoint
    servo_joint(dvrk, 0, 0.0)
    servo_joint(dvrk, 0, 0.0)
    assert np.allclose(dvrk.arms["PSM1"].setpoint, before) and poses[-1].stamp == 0
    assert len(listen(dvrk, "/PSM1/warning", String, Kind.EVENT)) == 1
    send(dvrk, "state_command", StringStamped("enable"))
    backlog = listen(dvrk, "/PSM1/operating_state", OperatingState, Kind.EVENT)
    assert [event.state for event in backlog] == ["DISABLED", "ENABLED", "FAULT", "ENABLED"]


def test_the_state_machine(dvrk):
    states = listen(dvrk, "/PSM1/operating_state", OperatingState, Kind.EVENT)
    for command, expected in [
        ("pause", ("PAUSED", True, False)),
        ("home", ("PAUSED", True, False)),
        ("disable", ("DISABLED", True, False)),
        ("unhome", ("DISABLED", False, False)),
        ("enable", ("ENABLED", False, False)),
        ("home", ("ENABLED", False, True)),
    ]:
        send(dvrk, "state_command", StringStamped(command))
        assert (states[-1].state, states[-1].is_homed, states[-1].is_busy) == expected
    wait(dvrk, 0.6)
    assert dvrk.arms["PSM1"].ready


@pytest.mark.parametrize("compressed", [False, True])
def test_each_eye_has_its_own_stamps_and_changing_pictures(compressed):
    settings = CameraSettings(rate_hz=30, compressed=compressed)
    dvrk = SteppedDvrk(cameras=settings)
    left, right = (listen(dvrk, topic, CompressedImage if compressed else Image) for topic in settings.topics)
    wait(dvrk, 0.99)
    assert len(left) == len(right) == len({image.data for image in left}) == 30
    assert 0 < abs(left[0].stamp - right[0].stamp) < 0.005 and left[0].rgb("left").shape == (144, 256, 3)


@pytest.mark.parametrize("fault", Fault)
def test_each_fault_shows_alone_and_clears(dvrk, fault):
    left, right = (listen(dvrk, topic, Image) for topic in EYES)
    poses, endoscope = (listen(dvrk, f"/{arm}/measured_cp", PoseStamped) for arm in ("PSM1", "ECM"))
    teleoperation = listen(dvrk, "/console/teleop/enabled", Bool, Kind.EVENT)
    psm = dvrk.arms["PSM1"]

    def symptoms():
        for heard in (left, right, poses, endoscope):
            heard.clear()
        servo_joint(dvrk, 0, psm.setpoint[0] + 0.05)
        setpoint = psm.setpoint
        wait(dvrk, 0.3)
        shown = {
            Fault.STALE_IMAGES: not left,
            Fault.FROZEN_IMAGES: len({image.data for image in left}) == 1,
            Fault.SWAPPED_EYES: bool(left) and abs(left[-1].rgb("")[0, 10:] / 1 - right[-1].rgb("")[0, :-10]).max() > 9,
            Fault.STALE_POSES: not poses,
            Fault.INVALID_POSES: psm.ready and bool(poses) and poses[-1].stamp == 0,
            Fault.ARM_FAULT: psm.state.state == "FAULT",
            Fault.MOVING_ENDOSCOPE: endoscope[0].xyz_xyzw != endoscope[-1].xyz_xyzw,
            Fault.BLOCKED: abs(psm.setpoint - dvrk.body.measured("PSM1"))[0] > 0.04,
            Fault.TAKEOVER: teleoperation[-1].data and not np.allclose(psm.setpoint, setpoint),
        }
        return {name for name, present in shown.items() if present}

    dvrk.inject(fault)
    assert symptoms() == {fault}
    dvrk.clear()
    assert not symptoms()


def test_a_late_subscriber_is_handed_old_pedal_presses(dvrk):
    dvrk.at(0.1, dvrk.press)
    wait(dvrk, 0.2)
    assert [event.buttons for event in listen(dvrk, "/console/clutch", Joy, Kind.EVENT)] == [(0,), (1,)]


def test_the_expert_picks_up_the_peg_through_the_topics():
    body = SimulatedBody("peg", 0, (36, 64))
    dvrk = SteppedDvrk(body, CameraSettings(rate_hz=1))
    left = listen(dvrk, EYES[0], Image)
    expert, simulator = body.task.expert(), body.task.simulator
    expert.reset()
    while not body.success and dvrk.now() < body.task.time_limit_s:
        state = simulator.arms["PSM1"].state()
        chunk = expert.predict([Observation(dvrk.now(), {}, {"PSM1": state})])
        poses, jaws = CODECS[chunk.codec].decode(state.setpoint_pose, chunk.actions["PSM1"])
        send(dvrk, "jaw/servo_jp", JointState((jaws[0],)), wait_s=0)
        for fraction in np.linspace(0.2, 1, 5):
            send(dvrk, "servo_cp", PoseStamped.of(interpolate(state.setpoint_pose, poses[0], fraction)), wait_s=0.02)
    assert body.success and left[-1].rgb("left").shape == (36, 64, 3)
    dvrk.next_scene()
    wait(dvrk, 0.1)
    assert not body.success and dvrk.arms["PSM1"].ready


@pytest.mark.parametrize("robot_first", [True, False])
def test_the_command_never_runs_beside_a_robot(monkeypatch, capsys, robot_first):
    bus = Bus(time.time)
    robot = MemoryTransport(bus)

    def start_robot(_=None):
        robot.publisher("/PSM1/operating_state", OperatingState, Kind.EVENT)

    if robot_first:
        start_robot()
    else:
        robot.subscribe("/PSM1/measured_cp", PoseStamped, Kind.STREAM, start_robot)
    monkeypatch.setattr(live, "open_transport", lambda *_: MemoryTransport(bus))
    with pytest.raises(SystemExit, match="2"):
        main(["--kinematics-only"])
    assert ("already has a publisher" if robot_first else "gained another publisher") in capsys.readouterr().err
