"""What a rollout needs of a policy, and the watch that is kept on it."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from robot.dvrk.faults import Fault
from robot.dvrk.servo import Servo
from robot.inference import Inference
from robot.interfaces import ActionChunk, Predictor
from robot.keypoints import VisibilityGuard
from robot.loop import LoopSettings
from robot.observation import Observation

_LEAD_S = 0.05  # Covers the loop's own work in a tick, so that the servo never slows to wait for a goal.
_INVALID = Fault("invalid_action", "The policy's actions are misshapen or not finite.")
_UNSEEN = {
    "tool_outside": "A moving tool's tip has stayed outside the view.",
    "tool_lost": "A moving tool cannot be found in the view.",
    "tool_occluded": "A moving tool's tip has been hidden for longer than keypoints.max_occluded_s.",
    "stale_keypoints": "The tools' keypoints are too old.",
}


class Policy(Inference, Predictor, Protocol):
    """`reset` also abandons every answer that has not been polled."""

    failure: str | None

    def unread(self) -> Sequence[ActionChunk]:
        """The answers that await `poll`. Called from the servo's thread."""


def loop_settings(rate_hz: float, max_duration_s: float) -> LoopSettings:
    return LoopSettings(rate_hz, max_duration_s, lead_s=_LEAD_S)


class Watched:
    """A policy's `Inference` from one enable to the next hold. Nothing asked for earlier comes through."""

    def __init__(self, policy: Policy, servo: Servo, rate_hz: float, now: float) -> None:
        rig = servo.monitor.rig
        self._policy, self._servo, self._guard = policy, servo, VisibilityGuard(rig.keypoints)
        self._patience_s = rig.timeouts.policy_s + 1 / rate_hz  # The next request waits for a tick.
        self._answered_at, self._answers = now, 0
        self._newest: ActionChunk | None = None
        policy.reset()

    def submit(self, observations: Sequence[Observation], now: float) -> None:
        self._policy.submit(observations, now)

    def poll(self, now: float) -> Iterator[tuple[ActionChunk, Observation]]:
        for chunk, seen in self._policy.poll(now):
            if not chunk.actions.keys() <= set(self._servo.arms):
                self.on_hold("invalid_chunk")
                return
            self._guard.update(seen.time, chunk.keypoints)
            # Or each new enable would let an unseen tool move a little further.
            if not self._answers and chunk.keypoints is not None and self._guard.missing(self._servo.arms):
                self._servo.stop(Fault("tool_lost", _UNSEEN["tool_lost"]))
            self._note_arrival(chunk, now)
            self._answers += 1
            yield chunk, seen

    def on_hold(self, reason: str) -> None:
        if reason == "invalid_chunk":
            self._servo.stop(_INVALID)
        elif self._answers:
            self._servo.stop(Fault("policy_late", "The policy's actions have run out. Use a faster machine."))

    def fault(self, now: float) -> Fault | None:
        """For each tick of the servo, which this also slows."""
        if unread := self._policy.unread():  # The control loop will see these only on its next tick.
            self._note_arrival(unread[-1], now)
            if not all(np.isfinite(rows).all() for chunk in unread for rows in chunk.actions.values()):
                return _INVALID
        if now - self._answered_at > self._patience_s:
            return Fault("policy_late", "The policy has not answered within timeouts.policy_s.")
        self._servo.speed_scale, reason = self._guard.verdict(now, self._servo.arms)
        return Fault(reason, _UNSEEN[reason]) if reason else None

    def _note_arrival(self, chunk: ActionChunk, now: float) -> None:
        if chunk is not self._newest:
            self._newest, self._answered_at = chunk, now
