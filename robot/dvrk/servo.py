"""The only code that publishes to a dVRK: a `Robot` that checks every reason to hold before each command."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from robot.dvrk.faults import Fault
from robot.dvrk.messages import Empty, JointState, Message, PoseStamped
from robot.dvrk.monitor import TELEOPERATION, Monitor, apart
from robot.dvrk.motion import SERVO_PERIOD_S, Motion
from robot.dvrk.real_time import prioritise_thread
from robot.dvrk.transport import Kind, Publisher, Transport
from robot.interfaces import ArmGoal, Clock
from robot.observation import ArmState, Commander, Observation
from robot.safety import Limits

_COMMANDS: dict[str, type[Message]] = {"servo_cp": PoseStamped, "jaw/servo_jp": JointState, "hold": Empty}

Check = Callable[[float], Fault | None]


class Servo:
    """Holds until `start`, and again from the first fault. In a dry run it has no publishers."""

    def __init__(
        self, monitor: Monitor, transport: Transport, clock: Clock, arms: Sequence[str], limits: Limits, dry_run: bool
    ) -> None:
        self.monitor, self.arms, self.limits, self.dry_run = monitor, tuple(arms), limits, dry_run
        self._transport, self._clock, self._rig = transport, clock, monitor.rig
        self.publishers: dict[str, Publisher] = {}
        for arm in () if dry_run else arms:
            for name, message in _COMMANDS.items():
                topic = self._rig.topics.of_arm(arm, name)
                self.publishers[topic] = transport.publisher(topic, message, Kind.COMMAND)
        self.origin: dict[str, ArmState] = {}
        self.speed_scale = 1.0
        self.stopped: tuple[float, Fault] | None = None  # When and why the last motion ended.
        self._endoscope: tuple[float, ...] | None = None
        self._lock = threading.RLock()
        self._motion: Motion | None = None
        self._check: Check = lambda _: None
        self._arrive_at: float | None = None  # None until the motion has a goal.
        self._ticked_at = -math.inf

    @property
    def moving(self) -> bool:
        return self._motion is not None

    def anchor(self) -> None:
        """Take the present poses as the start, around which the workspace stays."""
        self.origin = {name: self.monitor.arm(name) for name in self.arms}
        self._endoscope = self.monitor.endoscope()

    def fault(self, now: float) -> Fault | None:
        """Why the robot cannot start, or go on."""
        return self.monitor.fault(now) or self.endoscope_fault()

    def endoscope_fault(self) -> Fault | None:
        if self._endoscope and (endoscope := self.monitor.endoscope()):
            distance, angle = apart(self._endoscope, endoscope)
            if distance > self._rig.limits.endoscope_m or angle > self._rig.limits.endoscope_rad:
                return Fault(
                    "endoscope_moved",
                    "The endoscope has left the start's pose, and would drag the workspace with it. Bring it back, or "
                    "end this rollout and confirm a new start.",
                )
        return None

    def start(self, check: Check) -> None:
        """`check` runs on every tick, on the servo's thread, and gives further reasons to hold."""
        motion = Motion(self.monitor, self.limits, self.origin)
        with self._lock:
            self.monitor.incident, self.stopped, self.speed_scale = None, None, 1.0
            self._motion, self._check, self._arrive_at, self._ticked_at = motion, check, None, self._clock.now()

    def stop(self, fault: Fault) -> None:
        with self._lock:
            if not self._motion:
                return
            self._motion, self.stopped = None, (self._clock.now(), fault)
            if fault is not TELEOPERATION:
                for arm in self.arms:
                    self._publish(arm, "hold", Empty())

    def observe(self) -> Observation:
        """While it commands, the setpoints are the servo's own. The reported ones trail them by a round trip, and
        chunks anchored on those would lose that much way each time."""
        observation = self.monitor.observe()
        with self._lock:
            if self.dry_run or not self._motion or self._arrive_at is None:
                return observation
            follower, arms = self._motion.follower, dict(observation.arms)
            for name, pose, jaw in zip(follower.names, follower.poses, follower.jaws, strict=True):
                arms[name] = replace(arms[name], setpoint_pose=pose, setpoint_jaw=jaw, commander=Commander.POLICY)
        return replace(observation, arms=arms)

    def command(self, goals: Mapping[str, ArmGoal], arrive_at: float) -> None:
        finite = all(np.isfinite(goal.pose).all() and math.isfinite(goal.jaw) for goal in goals.values())
        with self._lock:
            if not finite:
                self.stop(Fault("invalid_action", "A goal is not finite."))
            elif self._motion:
                self._motion.follower.aim(goals, arrive_at)
                self._arrive_at = arrive_at

    def hold(self) -> None:
        """Before the first goal, this is only the wait for the policy's first answer."""
        if self._arrive_at is not None:
            self.stop(Fault("stopped", "The control loop has stopped."))

    def tick(self, now: float) -> None:
        with self._lock:
            if not (motion := self._motion) or (elapsed_s := now - self._ticked_at) <= 0:
                return
            self._ticked_at = now
            fault = self._late(now, elapsed_s) or self.fault(now) or self.monitor.incident or self._check(now)
            if not fault and not self.dry_run:
                fault = motion.tracking_fault()
            if not fault and self._arrive_at is not None:
                fault = motion.advance(now, elapsed_s, self.speed_scale)
            if fault:
                self.stop(fault)
            elif self._arrive_at is not None:
                stamp = self._transport.now()
                for (arm, pose), jaw in zip(motion.commands.items(), motion.follower.jaws, strict=True):
                    frame = self.monitor.pose_frame(arm)
                    self._publish(arm, "servo_cp", PoseStamped(pose, stamp=stamp, frame_id=frame))
                    self._publish(arm, "jaw/servo_jp", JointState((float(jaw),), ("jaw",), stamp=stamp))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Ticks on a thread of its own, and holds on the way out."""
        done = threading.Event()

        def run() -> None:
            prioritise_thread()
            due = self._clock.now()
            while not done.is_set():
                try:
                    self.tick(self._clock.now())
                except Exception as error:
                    self.stop(Fault("servo_error", f"The servo has failed: {error!r}."))
                due = max(due + SERVO_PERIOD_S, self._clock.now() + SERVO_PERIOD_S / 5)
                self._clock.sleep_until(due)

        thread = threading.Thread(target=run, name="servo", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            self.stop(Fault("stopped", "The servo has stopped."))
            thread.join()

    def _late(self, now: float, elapsed_s: float) -> Fault | None:
        timeouts = self._rig.timeouts
        if elapsed_s > timeouts.servo_s:
            return Fault("servo_stalled", f"The servo did not run for {elapsed_s:.2f} s. Close other programs.")
        if self._arrive_at is not None and now > self._arrive_at + timeouts.loop_s:
            return Fault("loop_stalled", "The control loop has sent no new goal. Close other programs.")
        return None

    def _publish(self, arm: str, name: str, message: Message) -> None:
        if not self.dry_run and not self.monitor.teleoperating:
            self.publishers[self._rig.topics.of_arm(arm, name)].publish(message)
