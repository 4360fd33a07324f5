"""`sst-deploy --robot dvrk`: preflight, the start pose, and one recorded rollout."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from robot.dvrk import jog
from robot.dvrk.eyes import comparison
from robot.dvrk.messages import Joy
from robot.dvrk.monitor import Monitor
from robot.dvrk.pedal import Enable, Keyboard, Pedal
from robot.dvrk.policy import Policy
from robot.dvrk.preflight import Preflight
from robot.dvrk.recorder import Recorder
from robot.dvrk.rollout import Rollout
from robot.dvrk.servo import Servo
from robot.episode import EpisodeInfo
from robot.errors import InputError
from robot.images import encode_jpeg
from robot.observation import LEFT
from robot.safety import Limits
from sst.dvrk.station import Station
from sst.files import atomic
from sst.serving.description import PolicyDescription

START_PICTURE, EPISODE = "start.jpg", "rollout.h5"
_SAME_PLACE_M = 0.002


class Deployment:
    def __init__(self, station: Station, out: Path, dry_run: bool) -> None:
        self._station, self._out, self._dry_run = station, out, dry_run
        rig, transport, clock = station.rig, station.transport, station.clock
        self._monitor = Monitor(rig, transport, clock)
        self._preflight = Preflight(self._monitor, transport, clock)
        self._enable: Enable = Keyboard(rig.timeouts.keyboard_s)
        self._topics = dict(self._monitor.types)
        if rig.enable == "pedal":
            self._enable = Pedal(rig.topics.enable_pedal, transport, clock)
            self._topics[rig.topics.enable_pedal] = Joy

    def run_policy(self, policy: Policy, described: PolicyDescription) -> dict[str, Any]:
        rig, preflight, passed = self._station.rig, self._preflight, self._station.passed
        if others := set(described.cameras) - self._monitor.cameras.topics.keys():
            raise InputError(
                f"The policy in {described.name} reads the camera {min(others)}, which the rig lacks. "
                "Give its topic under `topics` in the rig file, as wrist_psm1, wrist_psm2 or wrist_psm3."
            )
        described.check_fits("the rig", rig.arms, described.pose_frame, described.input_size)
        servo = self._check_robot(described.arms, described.limits, described.rate_hz)
        size = self._monitor.cameras.images()[LEFT].rgb.shape[:2]
        described.check_fits("the rig", rig.arms, preflight.pose_frame(described.arms), size)
        passed("The policy's arms, frame and cameras are the rig's.")
        passed(preflight.eye_order(described.start_images))
        passed(preflight.policy(policy, described.arms, described.rate_hz, described.horizon_s))
        self._confirm_start(servo, described.start_images[LEFT])
        return self._roll_out(servo, policy, described.rate_hz, described.name, lambda: "")

    def run_jog(self) -> dict[str, Any]:
        motion = jog.Jog(self._station.rig)
        servo = self._check_robot(self._station.rig.arms, motion.limits, jog.RATE_HZ)
        self._station.passed(f"The arms report in the frame {self._preflight.pose_frame(servo.arms)}.")
        self._confirm_start(servo, None)
        return self._roll_out(servo, motion, jog.RATE_HZ, "jog", motion.narration)

    def _check_robot(self, arms: tuple[str, ...], limits: Limits, rate_hz: float) -> Servo:
        station, preflight = self._station, self._preflight
        station.passed(preflight.topics(self._topics))
        limits = station.rig.limits.cap(limits, arms)
        servo = Servo(self._monitor, station.transport, station.clock, arms, limits, self._dry_run)
        station.passed(preflight.listeners(servo))
        station.passed(preflight.streams(self._monitor.fault, rate_hz))
        station.passed(preflight.joints(arms))
        return servo

    def _confirm_start(self, servo: Servo, stored: np.ndarray | None) -> None:
        """Anchors the workspace on the poses that the operator was shown."""
        operator, picture = self._station.operator, self._out / START_PICTURE
        self._out.mkdir(parents=True, exist_ok=True)
        operator.say(
            f"Preflight passed. {', '.join(servo.arms)} may move at up to {1000 * servo.limits.speed_m_s:.0f} mm/s."
        )
        while True:
            self._preflight.await_clear(self._monitor.data_fault)
            servo.anchor()
            if stored is None:
                question = f"Is there {2000 * jog.DISTANCE_M:g} mm of free space all round each tool?"
            else:
                with atomic(picture) as partial:
                    partial.write_bytes(encode_jpeg(comparison(self._monitor.cameras.images()[LEFT].rgb, stored)))
                question = f"Open {picture}. Do the tools start as in the demonstration?"
            answer = operator.ask(f"Confirm the start pose. {question} Enter yes, no, or nothing to look again.")
            if answer in (None, "n", "no"):
                raise InputError("The start pose was not confirmed, so nothing has moved. Enter yes to confirm it.")
            shifts = [self._monitor.arm(arm).setpoint_pose - start.setpoint_pose for arm, start in servo.origin.items()]
            if np.linalg.norm(np.array(shifts)[:, :3, 3], axis=1).max() > _SAME_PLACE_M or servo.endoscope_fault():
                operator.say("The arms or the endoscope have moved since the question.")
            elif answer in ("y", "yes"):
                return

    def _roll_out(
        self, servo: Servo, policy: Policy, rate_hz: float, name: str, narration: Callable[[], str | None]
    ) -> dict[str, Any]:
        station, path = self._station, self._out / EPISODE
        labels = {"policy": name, "dry_run": str(self._dry_run).lower()}
        frame = self._monitor.pose_frame(servo.arms[0])
        info = EpisodeInfo("rollout", frame, rate_hz, start_ns=station.start_ns(), labels=labels)
        station.operator.defer_interrupts()
        with Recorder(path, info) as recorder, servo.running():
            rollout = Rollout(
                servo, station.clock, policy, rate_hz, self._enable, station.operator, recorder, narration
            )
            rollout.run()
        if recorder.failure:
            raise InputError(recorder.failure)
        return {
            "episode": str(path) if path.exists() else None,
            "success": recorder.success,
            "holds": [asdict(hold) for hold in rollout.holds],
            "dry_run": self._dry_run,
            "limits": servo.limits.to_json(),
        }


def summarise(result: dict[str, Any]) -> str:
    if not result["episode"]:
        return "Nothing was enabled, so nothing has moved and no episode was saved."
    outcome = {True: "success", False: "failure", None: "unknown"}[result["success"]]
    return f"Saved {result['episode']}. Outcome: {outcome}. Holds: {', '.join(x['reason'] for x in result['holds'])}."
