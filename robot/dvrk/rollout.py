"""One rollout on a dVRK: wait for an enable, run the control loop until something holds, and wait again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from robot.dvrk.faults import Fault
from robot.dvrk.operator import ENDINGS, HOW_TO_END, Demonstration, Operator, ask_outcome
from robot.dvrk.pedal import Enable, Keyboard
from robot.dvrk.policy import Policy, Watched, loop_settings
from robot.dvrk.recorder import Recorder
from robot.dvrk.servo import Servo
from robot.episode import Hold
from robot.interfaces import Clock
from robot.loop import run_loop
from robot.observation import LEFT, Observation


@dataclass
class Rollout:
    """The servo must be anchored, and ticking. `narration` says what the policy is doing, or None once it is done."""

    servo: Servo
    clock: Clock
    policy: Policy
    rate_hz: float
    enable: Enable
    operator: Operator
    recorder: Recorder
    narration: Callable[[], str | None] = lambda: ""
    holds: list[Hold] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self._monitor, self._rig = self.servo.monitor, self.servo.monitor.rig
        self._deadline = math.inf  # Set by the first enable.
        self._ending: str | None = None  # What the operator entered to end the rollout.
        self._recorded_at, self._said = -math.inf, ""
        self._take_over = Demonstration()

    def run(self) -> None:
        self.operator.say(HOW_TO_END)
        while self._await_enable():
            self._drive()
        if self.holds:
            self.recorder.success = ask_outcome(self.operator, self._ending)

    def _await_enable(self) -> bool:
        """False if the rollout ends first. Running out of time does not cut a take-over short."""
        armed = False
        while True:
            self._step(self.servo.observe())
            now = self.clock.now()
            ended = self._ended(now)
            if ended and not (ended.reason == "max_duration" and self._monitor.teleoperating):
                return False
            if fault := self._broken() or self.servo.fault(now):
                armed = False
                self._say(f"Not ready ({fault.reason}): {fault.message}")
            elif not armed:
                armed = True
                self.enable.arm(self._monitor.robot_time())
                self._say(f"Ready: to move, {self.enable.instruction}.")
            elif self.enable.given(now):
                return True
            self.clock.sleep_until(now + 1 / self.rate_hz)

    def _drive(self) -> None:
        servo, now = self.servo, self.clock.now()
        self._deadline = min(self._deadline, now + self._rig.max_duration_s)
        watched = Watched(self.policy, servo, self.rate_hz, now)

        def check(now: float) -> Fault | None:
            return self._ended(now) or self.enable.fault(now) or self._broken() or watched.fault(now)

        def on_step(observation: Observation) -> bool:
            self._step(observation)
            if fault := check(self.clock.now()):
                servo.stop(fault)
            elif narration := self.narration():
                self._say(narration)
            return not servo.moving

        self._say("Enabled: a dry run, so nothing is commanded." if servo.dry_run else "Enabled: the arms may move.")
        servo.start(check)
        settings = loop_settings(self.rate_hz, self._rig.max_duration_s + 1)  # The servo keeps the exact deadline.
        try:
            run_loop(servo, self.clock, watched, settings, servo.limits, on_step, None, watched.on_hold, servo.origin)
        finally:
            servo.stop(Fault("stopped", "The control loop has stopped."))
            self.policy.reset()
        assert servo.stopped
        time, fault = servo.stopped
        self.holds.append(Hold(time, fault.reason))
        self.recorder.add_hold(self.holds[-1])
        self._say(f"Hold ({fault.reason}): {fault.message}")

    def _ended(self, now: float) -> Fault | None:
        if self.operator.interrupted:
            return Fault("interrupted", "Ctrl-C or a signal has ended the rollout.")
        if self._ending:
            return Fault("operator", "The operator has ended the rollout.")
        if self.narration() is None:
            return Fault("finished", "The motion is complete.")
        if now >= self._deadline:
            return Fault("max_duration", f"The rollout has lasted max_duration_s ({self._rig.max_duration_s:g} s).")
        return None

    def _broken(self) -> Fault | None:
        if self.policy.failure:
            return Fault("policy_dead", self.policy.failure)
        return Fault("recording_failed", self.recorder.failure) if self.recorder.failure else None

    def _step(self, observation: Observation) -> None:
        """What every tick does, moving or not: read the keyboard, record, and show the status."""
        now, started = observation.time, self._deadline < math.inf
        for line in self.operator.typed():
            if line in ENDINGS:
                self._ending = self._ending or line
            elif isinstance(self.enable, Keyboard):
                self.enable.enter(line, now)
        taken_over = self._monitor.teleoperating
        if started and now > self._recorded_at:
            self._recorded_at = now
            self.recorder.add(self._take_over.mark(observation, taken_over and not self._monitor.data_fault(now)))

        state = "MOVING" if self.servo.moving else "TELEOPERATED" if taken_over else "HOLDING"
        parts = [f"{state} (dry run)" if self.servo.dry_run else state]
        parts.append(f"{max(0.0, min(self._deadline - now, self._rig.max_duration_s)):.0f} s left")
        parts.append(f"image {1000 * (now - observation.images[LEFT].time):.0f} ms old")
        for name, origin in self.servo.origin.items():
            arm = observation.arms[name]
            x, y, z = 1000 * (arm.setpoint_pose - origin.setpoint_pose)[:3, 3]
            parts.append(f"{name} {x:+.0f} {y:+.0f} {z:+.0f} mm, jaw {arm.setpoint_jaw:+.2f}")
        self.operator.show(" | ".join(parts))

    def _say(self, message: str) -> None:
        """Says what has changed. Lines that differ only after their heading, as in an age, are one."""
        heading = message.partition(": ")[0]
        if heading != self._said:
            self._said = heading
            self.operator.say(message)
