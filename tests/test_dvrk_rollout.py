import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from dvrk_bench import Bench, drifting

from robot.actions import CODECS
from robot.dvrk.messages import PRESSED, RELEASED, Empty, Joy
from robot.dvrk.monitor import Monitor
from robot.dvrk.rig import Rig
from robot.dvrk.servo import Servo
from robot.dvrk.transport import Kind
from robot.errors import InputError
from robot.frames import displace, displacement
from robot.interfaces import ActionChunk
from robot.keypoints import ToolKeypoints
from robot.observation import Commander
from robot.safety import Limits
from sst.data.demonstrations import prepare
from sst.dvrk.deploy import Deployment
from sst.sim_dvrk.faults import Fault
from sst.sim_dvrk.stepped import ROS_EPOCH_S, SteppedDvrk

FAULT_AT = 2.0


@pytest.fixture
def make(monkeypatch, tmp_path):
    return partial(Bench, monkeypatch, tmp_path)


def test_a_rollout_moves_grips_and_is_saved(make):
    bench = make(arms=["PSM1", "PSM2"])
    start = bench.dvrk.arms["PSM2"].setpoint
    bench.press()
    bench.enter(3.0, "s")
    assert bench.run() == ["operator"]
    times, poses, jaws = bench.commands()
    np.testing.assert_allclose(np.diff(times), 0.005)
    assert np.linalg.norm(poses[0, :3, 3] - bench.servo.origin["PSM1"].setpoint_pose[:3, 3]) < 2e-5
    assert bench.dvrk.arms["PSM1"].setpoint[6] == pytest.approx(jaws[-1]) == pytest.approx(-0.35, abs=1e-3)
    assert bench.dvrk.arms["PSM2"].setpoint is start and not bench.sent(object, "PSM2")
    episode = bench.episode()
    assert (episode.info.success, [hold.reason for hold in episode.holds]) == (True, ["operator"])
    assert episode.holds[0].time == bench.hold_times()[0]
    assert set(episode.arms["PSM1"].commander) == {Commander.POLICY, Commander.HOLD}
    assert (bench.out / "start.jpg").exists()


@pytest.mark.parametrize("camera_delay_s", [0, 0.15])
def test_relative_actions_follow_a_known_path_without_crawling(make, camera_delay_s):
    def path(time):
        """A circle at 25 mm/s, entered from rest, while turning."""
        time = np.maximum(time - 1.8, 0)
        angle = 2.5 * (time - 0.3 * (1 - np.exp(-time / 0.3)))
        circle = 0.01 * np.stack([np.sin(angle), 1 - np.cos(angle), 0 * angle], axis=-1)
        return displace(np.eye(4), circle, np.outer(angle, (0, 0, 0.1)))

    def answer(seen):
        poses = path(seen.time + np.arange(11) / 10)
        return ActionChunk({"PSM1": CODECS["step-delta"].encode(poses[0], poses[1:], np.zeros(10))}, "step-delta", 10)

    bench = make(answer, delay_s=0.08, camera={"delay_s": camera_delay_s})
    bench.press()
    assert bench.run(until=4.5) == ["operator"]
    times, poses, _ = bench.commands()
    translation, turn = displacement(poses[0], poses)
    assert np.linalg.norm(translation - path(times)[:, :3, 3], axis=1).max() < 0.001
    assert np.abs(turn - displacement(np.eye(4), path(times))[1]).max() < 0.01
    speeds = np.linalg.norm(np.diff(translation, axis=0), axis=1)[times[1:] > 3.3] / 0.005
    assert speeds.min() > 0.023 and speeds.max() < 0.027


def inject(fault):
    return lambda bench: bench.dvrk.inject(fault)


def not_finite(bench):
    bench.policy.answer = partial(drifting, jaw=np.nan)


def move_another_arm(bench):
    bench.policy.answer = lambda seen: replace(drifting(seen), actions={"PSM2": np.zeros((10, 7))})


def ignore_commands(bench):
    bench.dvrk.arms["PSM1"].obey = lambda: None


def brief_fault(bench):
    bench.dvrk.inject(Fault.ARM_FAULT)
    bench.dvrk.clear()


def tap(bench):
    bench.dvrk.release("clutch")
    bench.dvrk.press("clutch")


# What goes wrong, the hold's reason, and the latest time after the fault at which it is due.
HOLDS = {
    "stale images": (inject(Fault.STALE_IMAGES), "stale_image", 0.3),
    "frozen images": (inject(Fault.FROZEN_IMAGES), "frozen_image", 0.5),
    "stale poses": (inject(Fault.STALE_POSES), "stale_pose", 0.1),
    "invalid poses": (inject(Fault.INVALID_POSES), "invalid_pose", 0),
    "fault": (inject(Fault.ARM_FAULT), "arm_state", 0),
    "fault between ticks": (brief_fault, "arm_state", 0),
    "moving endoscope": (inject(Fault.MOVING_ENDOSCOPE), "endoscope_moved", 0.1),
    "camera pedal": (lambda bench: bench.dvrk.press("camera"), "endoscope_moved", 0),
    "blocked arm": (inject(Fault.BLOCKED), "tracking_error", 1.0),
    "lost commands": (ignore_commands, "tracking_error", 0.4),
    "pedal": (lambda bench: bench.dvrk.release("clutch"), "pedal_released", 0),
    "pedal between ticks": (tap, "pedal_released", 0),
    "not finite": (not_finite, "invalid_action", 0.1),
    "another arm": (move_another_arm, "invalid_action", 0.2),
    "late policy": (lambda bench: setattr(bench.policy, "silent", True), "policy_late", 0.7),
    "dead policy": (lambda bench: setattr(bench.policy, "failure", "It died."), "policy_dead", 0),
    "full disk": (lambda bench: setattr(bench.writer, "failure", "Disk full."), "recording_failed", 0),
    "interrupt": (lambda bench: setattr(bench.operator, "interrupted", True), "interrupted", 0),
}


@pytest.mark.parametrize(("cause", "reason", "within_s"), HOLDS.values(), ids=HOLDS)
def test_a_fault_holds_in_time_keeps_the_grip_and_needs_a_new_enable(make, cause, reason, within_s):
    bench, over = make(), FAULT_AT + within_s + 0.05
    bench.press()
    bench.dvrk.at(FAULT_AT, partial(cause, bench))
    bench.dvrk.at(over, bench.dvrk.clear)
    bench.dvrk.at(over, lambda: vars(bench.policy).update(failure=None, silent=False, answer=drifting))
    bench.dvrk.at(over, lambda: setattr(bench.writer, "failure", None))
    assert bench.run(until=over + 0.5) == [reason]
    (held_at,), (times, _, jaws) = bench.hold_times(), bench.commands()
    assert FAULT_AT <= held_at <= FAULT_AT + within_s + 0.02
    assert times[-1] < held_at + 1e-9 and jaws[-1] < -0.3
    assert [(hold.time, hold.reason) for hold in bench.episode().holds] == [(held_at, reason)]


def test_a_stalled_servo_holds_and_a_late_tick_makes_no_jump(make):
    bench = make()
    bench.press()
    for time, stalled in ((2.0, True), (2.08, False), (2.3, True), (2.6, False)):
        bench.dvrk.at(time, partial(setattr, bench, "servo_stalled", stalled))
    assert bench.run(until=2.9) == ["servo_stalled"]
    times, poses, _ = bench.commands()
    assert times[-1] < 2.3 and np.diff(times).max() > 0.07
    assert np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).max() < 0.0005


def test_the_servos_thread_holds_when_a_tick_raises():
    dvrk, held = SteppedDvrk(), threading.Event()
    transport = dvrk.transport()
    transport.subscribe("/PSM1/hold", Empty, Kind.COMMAND, lambda _: held.set())
    servo = Servo(Monitor(Rig(), transport, dvrk), transport, dvrk, ["PSM1"], Limits(), dry_run=False)
    dvrk.sleep_until(0.2)
    servo.anchor()
    servo.start(lambda now: 1 / 0)
    with servo.running():
        assert held.wait(60)
    assert servo.stopped[1].reason == "servo_error" and [x.topic for x in dvrk.received] == ["/PSM1/hold"]


def test_a_stalled_loop_stops_at_its_last_goal(make):
    def answer(seen):
        if 2.0 < bench.now() < 2.5:
            stalled.append(bench.now())
            bench.sleep_until(2.8)
        return drifting(seen)

    bench, stalled = make(answer), []
    bench.press()
    assert bench.run(until=3.0) == ["loop_stalled"]
    times, poses, _ = bench.commands()
    assert bench.hold_times()[0] < stalled[0] + 0.05 + 0.2 + 0.02
    assert np.ptp(poses[times >= stalled[0], 0, 3]) < 0.01 * 0.05 + 1e-4


def test_enabling_again_drops_old_actions_and_keeps_the_workspace(make):
    bench = make()
    bench.press()
    bench.dvrk.at(2.0, lambda: bench.dvrk.release("clutch"))
    bench.dvrk.at(2.05, lambda: setattr(bench.policy, "answer", partial(drifting, step=(0, 0.001, 0))))
    bench.press(2.3)
    bench.press(3.2)
    bench.press(3.6)
    box = (-0.004,) * 3, (0.008, 0.004, 0.004)
    assert bench.run(until=4.5, limits=Limits(workspace_m={"PSM1": box})) == ["pedal_released"] * 2 + ["operator"]
    times, poses, _ = bench.commands()
    offsets = (poses - bench.servo.origin["PSM1"].setpoint_pose)[:, :3, 3]
    assert np.ptp(offsets[times > 1.99, 0]) < 1e-6
    assert offsets[:, 1].max() == pytest.approx(0.004, abs=1e-6)


def test_a_joint_stops_at_its_margin(make):
    def answer(seen):
        return ActionChunk({"PSM1": np.tile([0, 0, 0, 0.1, 0, 0, 0.5], (10, 1))}, "step-delta", 10)

    bench = make(answer)
    bench.press()
    assert bench.run(until=3.6) == ["joint_limit"]
    assert abs(bench.dvrk.arms["PSM1"].setpoint[5]) == pytest.approx(1.39626 - 0.05 - 0.004, abs=0.004)


@pytest.mark.parametrize("stamped", [True, False])
def test_old_pedal_presses_never_enable(make, stamped):
    bench = make()
    pedal = bench.dvrk.transport().publisher("/console/clutch", Joy, Kind.EVENT)

    def late_backlog():
        for button in (RELEASED, PRESSED, RELEASED, PRESSED):
            pedal.publish(Joy((button,), stamp=stamped * (ROS_EPOCH_S - 5)))

    bench.dvrk.press("clutch")
    bench.press(0.5)
    bench.dvrk.at(1.6, late_backlog)
    assert bench.run(until=2.2) == []
    assert not bench.dvrk.received and bench.result["episode"] is None


def test_a_keyboard_enable_is_fresh_and_expires(make):
    bench = make(enable="keyboard", timeouts={"keyboard_s": 0.5})
    bench.press()
    for time, line in ((0.9, "go"), (1.3, ""), (1.75, "go"), (2.05, ""), (2.85, "")):
        bench.enter(time, line)
    assert bench.run(until=3.1) == ["enable_expired"]
    assert bench.commands()[0][0] > 1.75
    assert 2.55 <= bench.hold_times()[0] <= 2.67


def test_the_maximum_duration_ends_the_rollout_and_the_outcome_is_asked(make):
    bench = make(max_duration_s=0.5)
    bench.press()
    bench.operator.answers.append("f")
    assert bench.run() == ["max_duration"]
    assert np.ptp(bench.commands()[0]) < 0.5 and bench.episode().info.success is False


def test_a_dry_run_has_no_publisher(make):
    bench = make()
    bench.press()
    assert bench.run(until=3.0, dry_run=True) == ["operator"]
    assert not [topic for topic in bench.station.transport.topic_types() if topic.endswith(("servo_cp", "_jp", "hold"))]
    episode = bench.episode()
    assert set(episode.arms["PSM1"].commander) == {Commander.HOLD} and episode.info.success is None


def test_a_take_over_silences_the_servo_and_trains_as_a_recovery(make):
    bench = make(max_duration_s=1.0)
    bench.press()
    bench.dvrk.at(FAULT_AT, partial(bench.dvrk.inject, Fault.TAKEOVER))
    bench.enter(3.2, "f")
    assert bench.run() == ["teleoperation"]
    assert max(x.time for x in bench.dvrk.received) < FAULT_AT
    episode = bench.episode()
    demonstrated = episode.time[episode.arms["PSM1"].commander == Commander.DEMONSTRATOR]
    assert FAULT_AT < demonstrated[0] < FAULT_AT + 0.25 and demonstrated[-1] > 3.1
    assert len(prepare([episode], None, 0).training) == 1

    def commanded_by(commander):
        arms = {name: replace(arm, commander=0 * arm.commander + commander) for name, arm in episode.arms.items()}
        return replace(episode, arms=arms)

    with pytest.raises(InputError, match="marked as a failure"):
        prepare([commanded_by(Commander.POLICY), commanded_by(Commander.DEMONSTRATOR)], None, 0)


def test_a_tip_that_leaves_the_view_slows_then_holds_and_cannot_be_enabled(make):
    def answer(seen):
        chances = [1.0, 0, 0] if seen.time > FAULT_AT else [0, 1.0, 0]
        tool = ToolKeypoints(("tip",), np.zeros((1, 2)), np.array([chances]))
        return replace(drifting(seen), keypoints={"PSM1": tool})

    bench = make(answer)
    bench.press()
    bench.press(3.5)
    assert bench.run(until=4.0, limits=Limits(speed_m_s=0.015)) == ["tool_outside", "tool_lost"]
    times, poses, _ = bench.commands()
    speeds = np.diff(poses[:, 0, 3]) / 0.005
    assert speeds[times[1:] < 2.2][-1] == pytest.approx(0.01, rel=0.1)
    assert speeds[-1] == pytest.approx(0.3 * 0.015) and times[-1] < FAULT_AT + 1.15


@pytest.mark.parametrize(("frame", "sign"), [("dvrk", -1), ("opencv", 1)])
def test_the_jog_goes_where_it_says_and_comes_back(make, frame, sign):
    bench = make(arms=["PSM2"], camera={"frame": frame})
    bench.press()
    result = Deployment(bench.station, bench.out, False).run_jog()
    assert [hold["reason"] for hold in result["holds"]] == ["finished"]
    times, poses, jaws = bench.commands("PSM2")
    offsets = 1000 * (poses - poses[0])[:, :3, 3]
    reached = offsets[np.searchsorted(times, times[0] + np.array([1, 3, 5, 5.9]))]
    np.testing.assert_allclose(reached, [[5 * sign, 0, 0], [0, -5 * sign, 0], [0, 0, -5], [0, 0, 0]], atol=1)
    assert np.ptp(jaws) < 1e-9
    assert "PSM2 should move 5 mm right in the image, and back." in bench.operator.said
