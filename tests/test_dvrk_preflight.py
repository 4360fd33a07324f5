import re
import subprocess
import sys
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import packages_distributions, requires
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from dvrk_bench import SIZE, Bench, drifting

from robot.dvrk.eyes import eyes_swapped
from robot.dvrk.messages import OLD_POSE_TYPE, Image, Message, OperatingState, StringStamped
from robot.dvrk.rig import Rig
from robot.dvrk.transport import Kind
from robot.errors import InputError
from sst.cli.deploy import main
from sst.dvrk.station import load_rig
from sst.sim_dvrk.cameras import CameraSettings
from sst.sim_dvrk.faults import Fault


@pytest.fixture
def make(monkeypatch, tmp_path):
    return partial(Bench, monkeypatch, tmp_path, timeouts={"connect_s": 0.2})


@dataclass(frozen=True)
class OldPose(Message):
    TYPE = OLD_POSE_TYPE


def publish(topic, message, kind):
    return lambda bench: bench.dvrk.transport().publisher(topic, type(message), kind).publish(message)


def inject(fault):
    return lambda bench: bench.dvrk.inject(fault)


def describe(**changes):
    return lambda bench: setattr(bench, "described", replace(bench.described, **changes))


def policy(**changes):
    return lambda bench: vars(bench.policy).update(changes)


def forget(topic):
    """Its publisher has latched nothing."""

    def change(bench):
        bench.dvrk.bus.publishers[topic][0].backlog.clear()

    return change


def shift_stamps(left_s, right_s):
    def change(bench):
        for eye, shift in (("left", left_s), ("right", right_s)):
            end = bench.dvrk.bus.publishers[f"/stereo/{eye}/image_raw"][0]
            end.publish = lambda x, send=end.publish, shift=shift: send(replace(x, stamp=x.stamp + shift))

    return change


def unreadable(bench):
    end = bench.dvrk.bus.publishers["/stereo/left/image_raw"][0]
    end.publish = lambda image, send=end.publish: send(replace(image, encoding="bayer_rggb8"))


def deafen(bench):
    del bench.dvrk.bus.subscribers["/PSM1/jaw/servo_jp"]


def roll_far(bench):
    bench.dvrk.arms["PSM1"].setpoint = bench.dvrk.body._joints["PSM1"] = np.array([0, 0, 0.12, 4.52, 0, 0, 0.5])


def state(*fields):
    return publish("/PSM1/operating_state", OperatingState(*fields), Kind.EVENT)


FAILURES = {
    "Nothing publishes /ECM/measured_cp": lambda bench: bench.dvrk.bus.publishers.pop("/ECM/measured_cp"),
    "TransformStamped.*2.2 or later": publish("/PSM1/measured_cp", OldPose(), Kind.STREAM),
    "carries crtk_msgs/StringStamped.*not sensor_msgs/Joy": publish("/console/clutch", StringStamped(""), Kind.EVENT),
    "Nothing listens to /PSM1/jaw/servo_jp": deafen,
    "PSM1 is in the state FAULT": inject(Fault.ARM_FAULT),
    "PSM1 is not homed": state("ENABLED", False, False),
    "PSM1 is busy": state("ENABLED", True, True),
    "has reported no state": forget("/PSM1/operating_state"),
    "Teleoperation is on": inject(Fault.TAKEOVER),
    "whether teleoperation is off": forget("/console/teleop/enabled"),
    "Nothing new has come on /PSM1/measured_cp": inject(Fault.STALE_POSES),
    "/PSM1/measured_cp is invalid": inject(Fault.INVALID_POSES),
    "No image has come": inject(Fault.STALE_IMAGES),
    "repeats one picture": inject(Fault.FROZEN_IMAGES),
    r"is 0\.\d+ s old": shift_stamps(-0.5, -0.5),
    "clock agrees": shift_stamps(30, 30),
    "encoded as bayer_rggb8": unreadable,
    "looks like the right eye": inject(Fault.SWAPPED_EYES),
    "images a second, and 30 are needed": describe(rate_hz=30.0),
    "roll is at 4.520 rad": roll_far,
    "moves PSM3": describe(arms=("PSM3",)),
    "frame Cart, but that reports them in ECM": describe(pose_frame="Cart"),
    "another shape": describe(input_size=(100, 100)),
    "reads the camera wrist": describe(cameras=("left", "right", "wrist")),
    "answers in 450 ms": policy(warm_up_s=0.45),
    "it lasts 0.2 s": describe(horizon_s=0.2),
    "not finite": policy(answer=partial(drifting, jaw=np.nan)),
    "tip of PSM1 is not found": policy(answer=lambda seen: replace(drifting(seen), keypoints={})),
    "not confirmed": lambda bench: setattr(bench.operator, "answers", ["", "maybe", "no", "yes"]),
    "nothing has moved": lambda bench: bench.operator.answers.clear(),
}


@pytest.mark.parametrize(("message", "change"), FAILURES.items(), ids=FAILURES)
def test_preflight_refuses_with_the_cause_and_sends_nothing(make, monkeypatch, message, change):
    monkeypatch.setattr("robot.dvrk.preflight._WATCH_S", 0.6 if "repeats" in message else 0.2)
    bench = make()
    change(bench)
    bench.press()
    with pytest.raises(InputError, match=message):
        bench.run()
    assert not bench.dvrk.received


def test_the_rig_can_turn_the_keypoint_guard_off(make):
    bench = make(lambda seen: replace(drifting(seen), keypoints={}), keypoints={"enabled": False})
    bench.press()
    assert bench.run(until=2.0) == ["operator"]


def test_the_start_is_asked_about_again_if_the_arms_have_moved(make):
    def move_and_agree():
        bench.dvrk.arms["PSM1"].setpoint = bench.dvrk.arms["PSM1"].setpoint + 0.01
        bench.sleep_until(bench.now() + 0.1)
        return "yes"

    bench = make()
    bench.operator.answers = [move_and_agree, "yes"]
    bench.run(until=1.3)
    assert sum(line.startswith("Confirm the start pose") for line in bench.operator.said) == 2
    assert bench.servo.origin["PSM1"].setpoint_jaw == pytest.approx(0.51)


def test_a_stale_picture_is_never_offered_for_confirmation(make):
    def stop_the_cameras():
        bench.dvrk.inject(Fault.STALE_IMAGES)
        bench.sleep_until(bench.now() + 0.4)
        return ""

    bench = make()
    bench.operator.answers = [stop_the_cameras, "yes"]
    with pytest.raises(InputError, match="newest image"):
        bench.run()


@pytest.mark.parametrize(("right_s", "paired"), [(-0.015, True), (-1 / 15, True), (-0.033, False)])
def test_the_eyes_are_paired_by_their_stamps(make, right_s, paired):
    bench = make(camera={"skew_s": 0.02})
    shift_stamps(0, right_s)(bench)
    if not paired:
        with pytest.raises(InputError, match="not stamped within"):
            bench.run()
        return
    bench.run(until=1.3)
    images = bench.servo.observe().images
    assert abs(images["left"].time - images["right"].time) < 0.02


def test_compressed_frames_are_recorded_as_they_came(make):
    topics = {eye: f"/stereo/{eye}/image_raw/compressed" for eye in ("left", "right")}
    bench = make(cameras=CameraSettings(compressed=True), camera={"encoding": "compressed"}, topics=topics)
    sent = []
    kind = bench.dvrk.bus.publishers[topics["left"]][0].message
    assert kind is not Image
    bench.dvrk.transport().subscribe(topics["left"], kind, Kind.STREAM, lambda image: sent.append(image.data))
    bench.press()
    bench.run(until=2.0)
    episode = bench.episode()
    assert set(episode.cameras["left"].frames) <= set(sent) and episode.rgb("left", 0).shape == (*SIZE, 3)


def converged(seed, offset_px):
    """A bulge on a slope, whose disparity is of either sign."""
    blotches = np.random.default_rng(seed).integers(0, 255, (48, 64, 3), np.uint8)
    left = cv2.resize(blotches, (256, 192), interpolation=cv2.INTER_CUBIC)
    y, x = np.mgrid[:192, :256].astype(np.float32)
    disparity = offset_px + (y - 96) / 48 + 3 * np.exp(-((x - 128) ** 2 + (y - 96) ** 2) / 3000)
    return {"left": left, "right": cv2.remap(left, x + disparity, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)}


@pytest.mark.parametrize("offset_px", [-8, 0, 3, 12])
def test_eye_order_goes_by_the_stored_pair_and_not_by_sign(offset_px):
    stored, live = converged(0, offset_px), converged(1, offset_px + 0.5)
    assert not eyes_swapped(live, stored)
    assert not eyes_swapped(converged(1, -offset_px), stored)
    assert eyes_swapped({"left": live["right"], "right": live["left"]}, stored)


def test_the_example_rig_is_the_defaults_in_full():
    def names(values):
        return {key: names(value) if isinstance(value, dict) else None for key, value in values.items()}

    example = files("configs") / "dvrk.yaml"
    assert load_rig(example) == load_rig(None) == Rig()
    assert names(yaml.safe_load(example.read_text())) == names(asdict(Rig()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limits: {speed_m_s: .nan}", "`limits.speed_m_s` must be positive"),
        ("limits: {sped_m_s: 0.01}", "Did you mean speed_m_s"),
        ("limits: {joint_margin_rad: 2}", "must be below `joint_max`"),
        ("timeouts: {pose_s: .inf}", "`timeouts.pose_s` must be positive and finite"),
        ("camera: {delay_s: 80}", "from 0 to 0.5 seconds"),
        ("topics: {left: /stereo/right/image_raw}", "are the same"),
        ("topics: {left: left image}", "full ROS name"),
        ("arms: [PSM1, PSM1]", "each arm once"),
        ("arms: [", "not valid YAML"),
    ],
)
def test_a_bad_rig_is_refused_by_name(tmp_path, capsys, text, message):
    (rig := tmp_path / "rig.yaml").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        main(["--robot", "dvrk", "--jog", "--rig", str(rig)])
    error = capsys.readouterr().err
    assert message in error and str(rig) in error


def test_the_robot_side_imports_only_the_libraries_that_the_manual_installs():
    modules = "sst.cli.data, sst.cli.deploy, sst.dvrk.deploy, sst.dvrk.record, sst.serving.client"
    check = f"import sys, {modules}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    owners = packages_distributions()
    used = {name.lower() for module in imported for name in owners.get(module, ())}
    declared = {re.match(r"[\w-]+", line)[0].lower() for line in requires("sst") if "extra ==" not in line}
    listed = re.search(r"pip install (numpy .*)", (Path(__file__).parents[1] / "docs/ros.md").read_text("utf-8"))[1]
    assert {"numpy", "pillow"} <= used & declared <= set(listed.split())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dvrk --episodes 3", "--episodes is for --robot sim or replay, not dvrk"),
        ("sim --dry-run", "--dry-run is for --robot dvrk, not sim"),
        ("sim --read.rate-hz 30", "--read.* is for --robot replay, not sim"),
        ("replay --wrong-images", "--wrong-images is for --robot sim, not replay"),
    ],
)
def test_another_robots_flag_is_refused(words, message, refusal):
    assert message in refusal(main, "--policy", "run", "--robot", *words.split())
