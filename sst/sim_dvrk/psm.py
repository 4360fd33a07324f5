"""One PSM's controller: its topics, its state machine, and what it does with a command."""

from collections import deque
from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from robot.dvrk.messages import Empty, JointState, Message, OperatingState, PoseStamped, String, StringStamped
from robot.dvrk.transport import Kind, Transport
from robot.frames import invert
from robot.kinematics import JOINT_MAX, JOINT_MIN, JOINT_NAMES, forward_kinematics, inverse_kinematics
from sst.sim_dvrk.body import Body
from sst.sim_dvrk.faults import Fault

POSE_FRAME = "ECM"
_STREAMS = {
    f"{prefix}{source}_{suffix}": message
    for source in ("measured", "setpoint")
    for prefix, suffix, message in (("", "cp", PoseStamped), ("", "js", JointState), ("jaw/", "js", JointState))
}
_COMMANDS = {"servo_cp": PoseStamped, "jaw/servo_jp": JointState, "hold": Empty, "state_command": StringStamped}
# From each state, the commands that it accepts and where they lead.
_TRANSITIONS = {
    "DISABLED": {"enable": "ENABLED", "disable": "DISABLED", "unhome": "DISABLED"},
    "ENABLED": {"enable": "ENABLED", "disable": "DISABLED", "unhome": "ENABLED", "home": "ENABLED", "pause": "PAUSED"},
    "PAUSED": {"resume": "ENABLED", "disable": "DISABLED", "unhome": "PAUSED", "pause": "PAUSED"},
    "FAULT": {"enable": "ENABLED", "disable": "DISABLED", "unhome": "FAULT"},
}
_MAX_TRACKING_ERROR = np.array([0.5, 0.5, 0.05, 0.6, 0.6, 0.6])
_MIN_REACH_M = 0.045  # From the remote centre of motion.
_HOMING_S, _WARNING_PERIOD_S = 0.5, 2.0


class Psm:
    """It starts enabled and homed. `on_command` hears of each command as it arrives, on the transport's thread."""

    def __init__(self, transport: Transport, name: str, body: Body, on_command: Callable[[str, Message], None]) -> None:
        self.name, self._body, self._now, self._on_command = name, body, transport.now, on_command
        self.setpoint = body.measured(name)  # Replaced, never changed in place.
        self._streams = {
            topic: transport.publisher(f"/{name}/{topic}", message, Kind.STREAM) for topic, message in _STREAMS.items()
        }
        self._states = transport.publisher(f"/{name}/operating_state", OperatingState, Kind.EVENT)
        self._errors = transport.publisher(f"/{name}/error", String, Kind.EVENT)
        self._warnings = transport.publisher(f"/{name}/warning", String, Kind.EVENT)
        self._inbox: deque[Message] = deque()
        self._homed_at, self._warned_at = np.inf, -np.inf
        self._reported = self.setpoint, self.setpoint
        self._enter("DISABLED", homed=False)
        self.recover()
        for topic, message in _COMMANDS.items():
            transport.subscribe(f"/{name}/{topic}", message, Kind.COMMAND, partial(self._receive, f"/{name}/{topic}"))

    @property
    def ready(self) -> bool:
        return self.state.state == "ENABLED" and self.state.is_homed and not self.state.is_busy

    def recover(self) -> None:
        """As if the operator had enabled and homed the arm."""
        self._enter("ENABLED", homed=True)

    def fault(self, reason: str) -> None:
        self._errors.publish(String(f"{self.name}: {reason}"))
        self._enter("FAULT", self.state.is_homed)

    def obey(self) -> None:
        """Acts on the newest command of each topic, as the dVRK's queues are one deep."""
        if self._now() >= self._homed_at:
            self.recover()
        arrived = [self._inbox.popleft() for _ in range(len(self._inbox))]
        for command in {type(command): command for command in arrived}.values():
            if isinstance(command, StringStamped):
                self._change_state(command.string)
            elif not self.ready:
                self._warn("the arm is not ready, so a command was dropped")
            elif isinstance(command, PoseStamped):
                self._servo(command)
            elif isinstance(command, JointState):
                self._servo_jaw(command.position)
            # `hold` keeps the setpoint, which nothing here moves unasked.

    def report(self, faults: Collection[Fault]) -> None:
        measured = self._body.measured(self.name)
        if self.ready and (abs(self.setpoint - measured)[:6] > _MAX_TRACKING_ERROR).any():
            self.fault("PID tracking error")
        powered = self.state.state in ("ENABLED", "PAUSED")
        if not powered:
            self.setpoint = measured
        if Fault.STALE_POSES in faults:
            return
        stamp = 0.0
        if powered and self.state.is_homed and Fault.INVALID_POSES not in faults:
            stamp, self._reported = self._now(), (measured, self.setpoint)
        for source, joints in zip(("measured", "setpoint"), self._reported, strict=True):
            pose = self._body.frame_from_base[self.name] @ forward_kinematics(joints[:6])
            *arm, jaw = joints.tolist()
            self._streams[f"{source}_cp"].publish(PoseStamped.of(pose, stamp, POSE_FRAME))
            self._streams[f"{source}_js"].publish(JointState(tuple(arm), JOINT_NAMES, stamp=stamp))
            self._streams[f"jaw/{source}_js"].publish(JointState((jaw,), ("jaw",), stamp=stamp))

    def _receive(self, topic: str, command: Message) -> None:
        self._on_command(topic, command)
        self._inbox.append(command)

    def _servo(self, command: PoseStamped) -> None:
        """The goal becomes the setpoint at once, however far away it is, with each joint clipped without a word."""
        if command.is_pose:
            goal = invert(self._body.frame_from_base[self.name]) @ command.matrix()
            if np.linalg.norm(goal[:3, 3]) >= _MIN_REACH_M:
                joints = inverse_kinematics(goal, self.setpoint[3])
                if np.isfinite(joints).all():
                    self.setpoint = np.append(np.clip(joints, JOINT_MIN, JOINT_MAX), self.setpoint[6])
                    return
        self._errors.publish(String(f"{self.name}: unable to solve inverse kinematics"))

    def _servo_jaw(self, position: tuple[float, ...]) -> None:
        if len(position) == 1 and np.isfinite(position[0]):
            self.setpoint = np.append(self.setpoint[:6], position)
        else:
            self._errors.publish(String(f"{self.name}: a jaw goal is one finite angle"))

    def _change_state(self, command: str) -> None:
        state = _TRANSITIONS[self.state.state].get(command)
        if state is None:
            self._warnings.publish(String(f"{self.name}: {command} is not accepted in {self.state.state}"))
        elif command == "home":
            self._enter(state, self.state.is_homed, busy=True)
        else:
            self._enter(state, self.state.is_homed and command != "unhome")

    def _enter(self, state: str, homed: bool, busy: bool = False) -> None:
        self._homed_at = self._now() + _HOMING_S if busy else np.inf
        self.state = OperatingState(state, homed, busy, stamp=self._now())
        self._states.publish(self.state)

    def _warn(self, text: str) -> None:
        if self._now() - self._warned_at >= _WARNING_PERIOD_S:
            self._warned_at = self._now()
            self._warnings.publish(String(f"{self.name}: {text}"))
