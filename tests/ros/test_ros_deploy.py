"""sst-deploy and sst-data record against sst-sim-dvrk, each in its own process."""

import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from greedy_policy import LIMITS, REACH_M, SQUEEZE_RAD
from processes import PATIENCE_S, Command, Deploy, Policy, wait_for

from robot.dvrk.follower import LONGEST_STEP_S
from robot.episode_file import read_episode
from robot.frames import displacement, pose_from_xyz_xyzw
from robot.kinematics import forward_kinematics
from robot.observation import Commander
from sst.sim_dvrk.body import KinematicBody

RIG = Path(__file__).with_name("rig.yaml").resolve()
# A starved process earns these holds by itself. A trial that ends in one, unasked, is run again.
STARVED = {"stale_image", "stale_pose", "policy_late", "tracking_error", "loop_stalled", "servo_stalled"}
TRIALS = 6
WATCH_S = 0.3  # Long enough for a press that was wrongly accepted to bring commands.


class Session:
    def __init__(self, node, policy, deploy):
        self.node, self.policy, self.deploy, self.began = node, policy, deploy, time.monotonic()

    def commands(self, name="", start=None):
        return [entry for entry in self.node.since(start or self.began, name) if "topic" in entry]

    def wait_for(self, condition, what):
        return wait_for(condition, what, [self.deploy, self.node])

    def move_until(self, enough):
        """Enables, and returns while the arms move, once `enough` accepts PSM1's poses since the enable."""
        for _ in range(TRIALS):
            if self._move_once(enough):
                return
            assert self.deploy.held() in STARVED
        pytest.fail(self.deploy.said())

    def _move_once(self, enough):
        start = time.monotonic()
        self.deploy.enable()
        self.wait_for(lambda: self.deploy.held() or enough(self.commands("PSM1/servo_cp", start)), "motion")
        return not self.deploy.held()

    def move(self):
        self.move_until(lambda poses: len(poses) >= 10)

    def provoke(self, cause, reason):
        """Brings `cause` on during motion until it gives this hold. Returns a time just before the cause."""
        for _ in range(TRIALS):
            self.move()
            start = time.monotonic()
            cause()
            seen = self.wait_for(self.deploy.held, reason)
            self.held_at = time.time()
            if seen == reason:
                return start
            assert seen in STARVED
            self.mend()
        pytest.fail(self.deploy.said())

    def mend(self):
        self.policy.type("sound")
        self.node.order("clear")
        self.node.order("release camera")
        self.deploy.wait_until_ready()

    def check_told_to_hold(self, start):
        self.wait_for(lambda: len({hold["topic"] for hold in self.commands("/hold", start)}) == 2, "both holds")

    def check_still(self):
        time.sleep(WATCH_S)
        assert not [command for command in self.commands() if command.get("stamp", 0) > self.held_at]

    def check_limits(self):
        for arm in ("PSM1", "PSM2"):
            sent = self.commands(f"{arm}/servo_cp")
            poses = pose_from_xyz_xyzw([command["xyz_xyzw"] for command in sent])
            assert abs(poses[:, :3, 3] - start_position(arm)).max() <= REACH_M + 1e-9
            squeezes = self.commands(f"{arm}/jaw/servo_jp")
            jaws = np.array([command["position"] for command in squeezes])
            assert LIMITS.jaw_range_rad[0] <= jaws.min() <= jaws.max() <= LIMITS.jaw_range_rad[1]
            for lag in (1, 8):
                translations, turns = displacement(poses[:-lag], poses[lag:])
                check_speed(translations, sent, lag, LIMITS.speed_m_s)
                check_speed(turns, sent, lag, LIMITS.turn_speed_rad_s)
                check_speed(jaws[lag:] - jaws[:-lag], squeezes, lag, LIMITS.jaw_speed_rad_s)


def check_speed(motions, commands, lag, limit):
    """A command is stamped up to one step after the time that it is for."""
    stamps = np.array([command["stamp"] for command in commands])
    assert (np.linalg.norm(motions, axis=1) <= limit * (stamps[lag:] - stamps[:-lag] + LONGEST_STEP_S)).all()


def start_position(arm):
    body = KinematicBody()
    return (body.frame_from_base[arm] @ forward_kinematics(body.measured(arm)[:6]))[:3, 3]


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    with Policy(tmp_path_factory.mktemp("ros") / "policy", "PSM1", "PSM2") as process:
        yield process


@contextmanager
def deployed(node, policy, folder, *flags):
    node.reset()
    policy.type("sound")
    node.order("press")  # An old press, which must start nothing.
    with Deploy(folder / "deploy", node, policy.address(), "--rig", RIG, *flags) as deploy:
        session = Session(node, policy, deploy)
        deploy.confirm_start()
        deploy.wait_until_ready()
        time.sleep(WATCH_S)
        assert "Enabled" not in deploy.said() and not session.commands()
        yield session


class TestOneRollout:
    @pytest.fixture(scope="class")
    @classmethod
    def session(cls, running_node, policy, tmp_path_factory):
        with deployed(running_node, policy, tmp_path_factory.mktemp("ros")) as session:
            yield session

    def test_a_greedy_policy_gets_to_the_limits_and_grips(self, session):
        def at_the_wall(poses):
            return poses and abs(poses[-1]["xyz_xyzw"][0] - start_position("PSM1")[0]) > REACH_M - 0.001

        session.move_until(at_the_wall)
        session.wait_for(lambda: session.commands("jaw/servo_jp")[-1]["position"][0] < SQUEEZE_RAD + 0.01, "a grip")
        session.node.order("release")
        session.wait_for(session.deploy.held, "the hold")
        session.check_limits()

    @pytest.mark.parametrize(
        ("order", "reason"),
        [
            ("fault stale_images", "stale_image"),
            ("fault frozen_images", "frozen_image"),
            ("fault stale_poses", "stale_pose"),
            ("fault invalid_poses", "invalid_pose"),
            ("fault moving_endoscope", "endoscope_moved"),
            ("press camera", "endoscope_moved"),
            ("release", "pedal_released"),
            ("fault blocked", "tracking_error"),
            ("fault arm_fault", "arm_state"),
            ("nan", "invalid_action"),
            ("late", "policy_late"),
            ("outside", "tool_outside"),
            ("lost", "tool_lost"),
        ],
    )
    def test_a_fault_holds_until_a_new_enable(self, session, order, reason):
        culprit = session.node if order.startswith(("fault", "press", "release")) else session.policy
        start = session.provoke(lambda: culprit.type(order), reason)
        session.check_told_to_hold(start)
        session.mend()
        session.check_still()
        session.check_limits()

    def test_nothing_is_published_after_a_take_over(self, session):
        """The last of this rollout, as the operator may leave the workspace."""
        start = session.provoke(lambda: session.node.type("fault takeover"), "teleoperation")
        session.node.order("release")
        session.node.order("press")
        time.sleep(1)  # Of teleoperation, for the episode.
        session.deploy.type("f")
        result = session.deploy.result()
        session.check_still()
        assert not session.commands("/hold", start)
        session.check_limits()

        episode = read_episode(Path(result["episode"]))
        assert [hold.reason for hold in episode.holds] == session.deploy.holds() and episode.info.success is False
        arm = episode.arms["PSM1"]
        assert Commander.DEMONSTRATOR in arm.commander[episode.time > episode.holds[-1].time]
        assert arm.setpoint_jaw.min() == pytest.approx(SQUEEZE_RAD, abs=0.01)  # As the node reported it while held.


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_holds_and_exits(running_node, policy, tmp_path, number):
    with deployed(running_node, policy, tmp_path) as session:
        session.move()
        session.deploy.send_signal(number)
        result = session.deploy.result()
        assert session.deploy.returncode == 130 and "Traceback" not in session.deploy.said()
        assert read_episode(Path(result["episode"])).holds[-1].reason in {"interrupted", *STARVED}
        last_pose = session.commands("servo_cp")[-1]["time"]
        wait_for(lambda: len(session.commands("/hold", last_pose - WATCH_S)) >= 2, "both holds", [running_node])
        session.check_limits()


def test_a_dry_run_publishes_nothing(running_node, policy, tmp_path):
    with deployed(running_node, policy, tmp_path, "--dry-run") as session:
        answers = len(policy.printed())
        session.deploy.enable()
        session.wait_for(lambda: len(policy.printed()) > answers + 5 or session.deploy.held(), "predictions")
        session.deploy.type("s")
        assert session.deploy.result()["holds"] and session.deploy.returncode == 0
        running_node.order("clear")
        assert not session.commands()


def test_a_dead_policy_holds_for_good(running_node, tmp_path):
    with Policy(tmp_path / "policy", "PSM1", "PSM2") as policy, deployed(running_node, policy, tmp_path) as session:
        session.move()
        policy.kill()
        assert session.wait_for(session.deploy.held, "the hold") in {"policy_dead", *STARVED}
        session.held_at = time.time()
        session.check_told_to_hold(session.commands("servo_cp")[-1]["time"] - WATCH_S)
        session.wait_for(lambda: "Not ready (policy_dead)" in session.deploy.said(), "the diagnosis")
        running_node.order("release")
        running_node.order("press")
        session.check_still()
        session.check_limits()


def kill_a_recording(folder):
    """Kills the writing process too. Returns what is left, and how many seconds are missing from its end."""
    flags = "record", "--out", folder / "out", "--rig", RIG
    with Command(folder, "sst.cli.data", *flags, start_new_session=True) as record:
        wait_for(lambda: "Recording" in record.said(), "the recording", [record])
        time.sleep(2.4)  # Of teleoperation.
        killed_at = time.time()
        os.killpg(record.pid, signal.SIGKILL)
        record.wait(PATIENCE_S)
    [path] = (folder / "out").iterdir()
    episode = read_episode(path)
    return episode, killed_at - (1e-9 * episode.info.start_ns + episode.time[-1])


def test_a_killed_recording_loses_at_most_a_second(node, tmp_path):
    start = node.order("fault takeover")
    for trial in range(TRIALS):  # A starved writer falls behind.
        episode, lost_s = kill_a_recording(tmp_path / str(trial))
        if lost_s <= 1:
            break
    assert lost_s <= 1 and episode.rgb("right", len(episode) - 1).shape == (144, 256, 3)
    assert Commander.DEMONSTRATOR in episode.arms["PSM1"].commander
    assert not [entry for entry in node.since(start) if "topic" in entry]
