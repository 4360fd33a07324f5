"""The checks before any motion. Each raises an `InputError` with the cause and the remedy, or says what it found."""

import math
from collections.abc import Callable, Mapping
from statistics import median

import numpy as np

from robot.camera import size_text
from robot.dvrk.eyes import Pair, eyes_swapped
from robot.dvrk.faults import Fault
from robot.dvrk.messages import OLD_POSE_TYPE, Message
from robot.dvrk.monitor import Monitor
from robot.dvrk.motion import joint_fault
from robot.dvrk.policy import Policy, loop_settings
from robot.dvrk.servo import Servo
from robot.dvrk.transport import Transport
from robot.ensemble import anchor
from robot.errors import InputError
from robot.interfaces import Clock
from robot.keypoints import VisibilityGuard
from robot.observation import LEFT, RIGHT
from robot.timing import SAME_TIME_S

_POLL_S, _WATCH_S = 0.05, 1.0
_SLOWEST_SHARE = 0.8  # Of the rate wanted. Real cameras of 30 Hz deliver from about 24.
_TIMED_PREDICTIONS = 3


class Preflight:
    def __init__(self, monitor: Monitor, transport: Transport, clock: Clock) -> None:
        self._monitor, self._transport, self._clock, self._rig = monitor, transport, clock, monitor.rig

    def topics(self, wanted: Mapping[str, type[Message]]) -> str:
        def problem() -> str | None:
            found = self._transport.topic_types()
            for topic, message in wanted.items():
                if (types := found.get(topic)) and types != {message.TYPE}:
                    remedy = "Upgrade the dVRK to 2.2 or later" if OLD_POSE_TYPE in types else "Correct the rig file"
                    raise InputError(f"{topic} carries {', '.join(sorted(types))}, not {message.TYPE}. {remedy}.")
            if missing := [topic for topic in wanted if topic not in found]:
                return (
                    f"Nothing publishes {', '.join(missing)}. Start the dVRK and its cameras, check ROS_DOMAIN_ID or "
                    "ROS_MASTER_URI, and name this robot's arms and topics in a file for --rig."
                )
            return None

        self._wait(problem)
        return f"{len(wanted)} topics have the right types."

    def listeners(self, servo: Servo) -> str:
        def problem() -> str | None:
            deaf = ", ".join(topic for topic, publisher in servo.publishers.items() if not publisher.matched())
            return deaf and f"Nothing listens to {deaf}. Check that the dVRK's computer can reach this one by name."

        self._wait(problem)
        return "A dry run sends no commands." if servo.dry_run else "The dVRK listens to the commands."

    def await_clear(self, fault: Callable[[float], Fault | None]) -> None:
        """`fault` is one of the monitor's."""

        def problem() -> str | None:
            self._monitor.cameras.images()
            found = fault(self._clock.now())
            return found.message if found else None

        self._wait(problem)

    def streams(self, fault: Callable[[float], Fault | None], rate_hz: float) -> str:
        """Watching for a while also lets every latched backlog arrive."""
        cameras, clock = self._monitor.cameras, self._clock
        self.await_clear(fault)
        start, before = clock.now(), dict(cameras.counts)
        clock.sleep_until(start + _WATCH_S)
        rate, eye = min(((cameras.counts[eye] - before[eye]) / (clock.now() - start), eye) for eye in before)
        self.await_clear(fault)
        if rate < _SLOWEST_SHARE * rate_hz:
            raise InputError(
                f"{cameras.topics[eye]} delivers {rate:.0f} images a second, and {rate_hz:g} are needed. Raise the "
                "camera's rate, or, if images are lost on the way, use smaller or compressed ones."
            )
        left, right = (size_text(cameras.images()[eye].rgb.shape[:2]) for eye in (LEFT, RIGHT))
        if left != right:
            raise InputError(f"The left images are {left} and the right {right}. Give both cameras one format.")
        return (
            f"The arms report, and {left} pairs come at {rate:.0f} Hz, {1000 * cameras.age_s(clock.now()):.0f} ms old."
        )

    def pose_frame(self, arms: tuple[str, ...]) -> str:
        """The one frame in which these arms report."""
        frames = {arm: self._monitor.pose_frame(arm) for arm in arms}
        if len(set(frames.values())) > 1:
            found = ", ".join(f"{arm} in {frame}" for arm, frame in frames.items())
            raise InputError(f"The arms report in different frames: {found}. Give them one base frame in the dVRK.")
        return frames[arms[0]]

    def joints(self, arms: tuple[str, ...]) -> str:
        low, high = self._rig.limits.joint_range()
        for arm in arms:
            joints = np.array(self._monitor.of_arm(arm, "measured_js").position)
            for joint in np.flatnonzero((joints < low) | (joints > high)):
                raise InputError(joint_fault(arm, int(joint), joints[joint], self._rig.limits).message)
        return "The joints are clear of their limits."

    def eye_order(self, stored: Pair) -> str:
        live = {eye: image.rgb for eye, image in self._monitor.cameras.images().items()}
        if eyes_swapped(live, stored):
            topics = self._monitor.cameras.topics
            raise InputError(
                f"Beside the demonstration's stereo pair, {topics[LEFT]} looks like the right eye and {topics[RIGHT]} "
                "like the left. Exchange topics.left and topics.right in the rig file, or the cameras' cables."
            )
        return "The eyes do not look swapped."

    def policy(self, policy: Policy, arms: tuple[str, ...], rate_hz: float, horizon_s: float) -> str:
        """Warms it up, then checks its answers, their latency and its keypoints."""
        clock, rig = self._clock, self._rig
        guard, latencies, ages = VisibilityGuard(rig.keypoints), [], []
        for _ in range(1 + _TIMED_PREDICTIONS):
            seen = self._monitor.observe()
            chunk = policy.predict([seen])
            latencies.append(clock.now() - seen.time)
            ages.append(seen.time - seen.images[LEFT].time)
            guard.update(seen.time, chunk.keypoints)
            if anchor(chunk, seen) is None:
                raise InputError("The policy's actions are misshapen or not finite. Train it again.")
        if chunk.keypoints is not None and (missing := guard.missing(arms)):
            raise InputError(
                f"The tip of {', '.join(missing)} is not found in the view. Bring it into view, or, to run without "
                "this guard, set keypoints.enabled to false in the rig file."
            )
        # A chunk is first used a cycle after its image was taken, and must last until the next one is.
        latency_s, settings = median(latencies[1:]), loop_settings(rate_hz, rig.max_duration_s)
        cycle_s = math.ceil(latency_s * rate_hz + SAME_TIME_S) / rate_hz
        needed_s, lasts_s = median(ages) + 2 * cycle_s + settings.lead_s, min(horizon_s, settings.max_age_s)
        found = (
            f"The policy answers in {1000 * latency_s:.0f} ms, so each chunk is needed until its image is "
            f"{needed_s:.2f} s old; it lasts {lasts_s:g} s."
        )
        if needed_s > lasts_s or latency_s > rig.timeouts.policy_s:
            raise InputError(
                f"{found} timeouts.policy_s is {rig.timeouts.policy_s:g}. Run the policy on a faster machine with "
                "sst-serve, shorten the camera's delay, or train with a longer horizon."
            )
        return found

    def _wait(self, problem: Callable[[], str | None]) -> None:
        deadline = self._clock.now() + self._rig.timeouts.connect_s
        while found := problem():
            if self._clock.now() >= deadline:
                raise InputError(found)
            self._clock.sleep_until(self._clock.now() + _POLL_S)
