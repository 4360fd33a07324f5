"""Listens to a dVRK, and says what it reports and what is wrong with that. It publishes nothing."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robot.dvrk.cameras import Cameras
from robot.dvrk.faults import Fault
from robot.dvrk.messages import PRESSED, Bool, JointState, Joy, Message, OperatingState, PoseStamped
from robot.dvrk.rig import Rig
from robot.dvrk.transport import Kind, Transport
from robot.frames import pose_from_xyz_xyzw
from robot.interfaces import Clock
from robot.observation import ArmState, Commander, Observation

_POSES = ("measured_cp", "setpoint_cp")
_JOINTS = {"measured_js": 6, "jaw/measured_js": 1, "jaw/setpoint_js": 1}
TELEOPERATION = Fault("teleoperation", "Teleoperation is on. Switch it off at the console.")


class _Sample(NamedTuple):
    message: Any
    time: float  # Of its arrival.


class Monitor:
    """Callbacks only replace whole values, so any thread can read without a lock."""

    def __init__(self, rig: Rig, transport: Transport, clock: Clock) -> None:
        self.rig, self._transport, self._clock = rig, transport, clock
        self.cameras = Cameras(rig, transport, clock)
        self.types: dict[str, type[Message]] = dict.fromkeys(self.cameras.topics.values(), self.cameras.kind)
        self.incident: Fault | None = None  # The newest fault that a message showed, however briefly.
        self._streams: dict[str, _Sample | None] = {}  # The newest valid message.
        self._faults: dict[str, Fault | None] = {}  # What the newest message showed.
        topics = rig.topics
        if topics.teleoperation:
            self._watch(topics.teleoperation, Bool, Kind.EVENT, lambda _, on: TELEOPERATION if on.data else None)
        for arm in rig.arms:
            self._watch(topics.of_arm(arm, "operating_state"), OperatingState, Kind.EVENT, partial(_judge_state, arm))
            for name in _POSES:
                self._watch(topics.of_arm(arm, name), PoseStamped, Kind.STREAM, self._judge_pose)
            for name, count in _JOINTS.items():
                self._watch(topics.of_arm(arm, name), JointState, Kind.STREAM, partial(_judge_joints, count))
        if topics.endoscope:
            self._watch(topics.endoscope, PoseStamped, Kind.STREAM, self._judge_pose)
        if topics.camera_pedal:
            self._watch(topics.camera_pedal, Joy, Kind.EVENT, _judge_camera_pedal)

    @property
    def teleoperating(self) -> bool:
        return self._faults.get(self.rig.topics.teleoperation or "") is TELEOPERATION

    def fault(self, now: float) -> Fault | None:
        """The first reason, in what the dVRK reports, not to command it."""
        topics = self.rig.topics
        if topics.teleoperation and topics.teleoperation not in self._faults:
            return Fault(
                "teleoperation",
                f"{topics.teleoperation} has not said whether teleoperation is off. Switch it on and off at the "
                "console, or, if the rig has none, set topics.teleoperation to null.",
            )
        if self.teleoperating:
            return TELEOPERATION
        for arm in self.rig.arms:
            topic = topics.of_arm(arm, "operating_state")
            if topic not in self._faults:
                return Fault("arm_state", f"{topic} has reported no state. Power {arm} on and home it at the console.")
            if fault := self._faults[topic]:
                return fault
        return self.data_fault(now)

    def data_fault(self, now: float) -> Fault | None:
        """The first reason not to trust an observation, whoever commands."""
        for topic, sample in self._streams.items():
            if fault := self._faults.get(topic):
                return fault
            if not sample or now - sample.time > self.rig.timeouts.pose_s:
                return Fault(
                    "stale_pose",
                    f"Nothing new has come on {topic} within timeouts.pose_s ({self.rig.timeouts.pose_s:g} s). "
                    "Check that the arm has power and an engaged tool, and check the network.",
                )
        return self.cameras.fault(now) or self._faults.get(self.rig.topics.camera_pedal or "")

    def newest(self, topic: str) -> Any:
        """The newest valid message of a stream. `data_fault` must once have been None."""
        sample = self._streams[topic]
        assert sample
        return sample.message

    def of_arm(self, arm: str, name: str) -> Any:
        return self.newest(self.rig.topics.of_arm(arm, name))

    def pose_frame(self, arm: str) -> str:
        return self.of_arm(arm, "setpoint_cp").frame_id

    def robot_time(self) -> float:
        return self.of_arm(self.rig.arms[0], "measured_cp").stamp

    def endoscope(self) -> tuple[float, ...] | None:
        return self.newest(self.rig.topics.endoscope).xyz_xyzw if self.rig.topics.endoscope else None

    def arm(self, name: str, commander: Commander = Commander.HOLD) -> ArmState:
        measured, setpoint = pose_from_xyz_xyzw([self.of_arm(name, topic).xyz_xyzw for topic in _POSES])
        joints, measured_jaw, setpoint_jaw = (self.of_arm(name, topic).position for topic in _JOINTS)
        return ArmState(measured, setpoint, measured_jaw[0], setpoint_jaw[0], np.array(joints), commander)

    def observe(self, commander: Commander = Commander.HOLD) -> Observation:
        images, endoscope = self.cameras.images(), self.endoscope()
        arms = {name: self.arm(name, commander) for name in self.rig.arms}
        return Observation(self._clock.now(), images, arms, pose_from_xyz_xyzw(endoscope) if endoscope else None)

    def _watch(self, topic: str, message: type[Message], kind: Kind, judge: Callable[[str, Any], Fault | None]) -> None:
        def receive(received: Any) -> None:
            self._faults[topic] = fault = judge(topic, received)
            if fault:
                self.incident = fault
            elif kind is Kind.STREAM:
                last = self._streams[topic]
                if not last or received.stamp != last.message.stamp:
                    self._streams[topic] = _Sample(received, self._clock.now())

        self.types[topic] = message
        if kind is Kind.STREAM:
            self._streams[topic] = None
        self._transport.subscribe(topic, message, kind, receive)

    def _judge_pose(self, topic: str, message: PoseStamped) -> Fault | None:
        if not (message.stamp and message.is_pose):
            return _invalid(topic)
        last = self._streams[topic]
        if last and last.message.frame_id != message.frame_id:
            frames = f"from {last.message.frame_id} to {message.frame_id}"
            return Fault("invalid_pose", f"{topic} has changed its frame {frames}. Start again.")
        return None


def _judge_joints(count: int, topic: str, message: JointState) -> Fault | None:
    valid = message.stamp and len(message.position) == count and all(map(math.isfinite, message.position))
    return None if valid else _invalid(topic)


def _invalid(topic: str) -> Fault:
    return Fault("invalid_pose", f"{topic} is invalid. Check the arm's power, its tool and its base frame.")


def _judge_state(arm: str, _: str, message: OperatingState) -> Fault | None:
    if message.state != "ENABLED":
        return Fault("arm_state", f"{arm} is in the state {message.state}. Enable and home it at the console.")
    if not message.is_homed:
        return Fault("arm_state", f"{arm} is not homed. Home it at the console.")
    if message.is_busy:
        return Fault("arm_state", f"{arm} is busy: homing, engaging a tool or being moved. Let it finish.")
    return None


def _judge_camera_pedal(_: str, message: Joy) -> Fault | None:
    pressed = message.buttons[:1] == (PRESSED,)
    return Fault("endoscope_moved", "The camera pedal is down, so the endoscope can move.") if pressed else None


def apart(a: tuple[float, ...], b: tuple[float, ...]) -> tuple[float, float]:
    """The distance and the angle between two poses given as `xyz_xyzw`. Quick enough for every servo tick."""
    cosine = abs(sum(p * q for p, q in zip(a[3:], b[3:], strict=True))) / (math.hypot(*a[3:]) * math.hypot(*b[3:]))
    return math.dist(a[:3], b[:3]), 2 * math.acos(min(cosine, 1.0))
