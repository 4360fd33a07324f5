"""The servo's period, its time to hold and its memory, with 1280x720 stereo at 30 Hz and the stock rig.

    tests/ros/with-ros.sh ros2 .venv/bin/python benchmarks/servo.py --minutes 10

The rollout is recorded, as always, into a temporary folder: allow half a gigabyte a minute.
"""

import json
import math
import os
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tyro

from robot.dvrk.messages import PoseStamped
from robot.dvrk.rig import Rig
from robot.dvrk.transport import Kind, open_transport
from sst.sim_dvrk.node import ENDOSCOPE_SWING_M

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "ros"))
from processes import Deploy, Node, Policy, require_loopback, wait_for

RIG, POLICY_PERIOD_S = Rig(), 0.1
FAULTS = {
    "fault stale_images": "stale_image",
    "fault frozen_images": "frozen_image",
    "fault stale_poses": "stale_pose",
    "fault invalid_poses": "invalid_pose",
    "fault moving_endoscope": "endoscope_moved",
    "release": "pedal_released",
    "fault blocked": "tracking_error",
    "fault arm_fault": "arm_state",
    "nan": "invalid_action",
    "late": "policy_late",
}


class Bench:
    def __init__(self, node, policy, deploy, transport):
        self.node, self.policy, self.deploy = node, policy, deploy
        self.ros_ahead_s = transport.now() - time.monotonic()
        self.transport, self.poses = transport, {}

    def stream(self, minutes):
        """Keeps the arms moving. The gap across a hold is no servo period."""
        periods, resident_mb, end = [], [], time.monotonic() + 60 * minutes
        while time.monotonic() < end:
            start = time.monotonic()
            self.deploy.enable()
            while time.monotonic() < end and not self.deploy.held():
                pages = int(Path(f"/proc/{self.deploy.pid}/statm").read_text().split()[1])
                resident_mb.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
                time.sleep(1)
            times = [(pose["time"], pose["stamp"]) for pose in self.node.since(start, "PSM1/servo_cp")]
            periods += np.diff(times, axis=0).tolist()
        unasked = Counter(self.deploy.holds())
        self.node.order("release")
        self.deploy.wait_until_ready()
        received, stamped = (1000 * np.percentile(periods, (50, 99, 100), axis=0)).round(2).T
        tenths = np.array_split(resident_mb, min(10, len(resident_mb)))
        return {
            "servo_period_ms": dict(zip(("median", "p99", "max"), received, strict=True)),
            "servo_period_by_stamps_ms": dict(zip(("median", "p99", "max"), stamped, strict=True)),
            "periods": len(periods),
            "resident_mb_by_tenth": [round(np.median(part), 1) for part in tenths],
            "unasked_holds": unasked,
        }

    def watch_poses(self):
        for arm in RIG.arms:
            self.transport.subscribe(
                f"/{arm}/measured_cp", PoseStamped, Kind.STREAM, lambda pose, arm=arm: self.poses.update({arm: pose})
            )

    def milliseconds_to_hold(self, order):
        """From the deadline to the node's receiving `hold`. None if the arms held for another reason."""
        self.deploy.enable()
        time.sleep(0.5)
        start = time.monotonic()
        if order == "kill":
            self.policy.kill()
        else:
            (self.policy if order in ("nan", "late") else self.node).type(order)
        reason = wait_for(self.deploy.held, "a hold", [self.deploy])
        time.sleep(0.1)
        poses, holds = dict(self.poses), self.node.since(start, "/hold")
        self.node.order("clear")
        asked = holds and reason == FAULTS.get(order, "policy_dead")
        late_ms = round(1000 * (holds[0]["time"] - self.deadline(order, start, poses)), 1) if asked else None
        if order != "kill":
            self.policy.type("sound")
        return late_ms

    def deadline(self, order, start, poses):
        """When the rig's settings make this a fault. Time in transit counts against the servo.

        A late policy can be held before its deadline, when its actions run out.
        """
        timeouts, answers = RIG.timeouts, self.policy.printed()[1:]
        if order == "kill":
            return start
        if order == "nan":
            return next(answer["time"] for answer in answers if answer["time"] > start and answer["mode"] == "nan")
        if order == "late":  # The next request waits for the loop's next tick.
            last = max(
                answer["time"] for answer in answers if answer["time"] < self.node.since(start, "/hold")[0]["time"]
            )
            return last + timeouts.policy_s + POLICY_PERIOD_S
        if order.endswith("_images"):
            cleared = self.node.since(start, "clear")[0]
            allowed_s = timeouts.image_s if "stale" in order else timeouts.frozen_s
            return cleared["time"] - cleared["picture_age_s"] + allowed_s
        if order == "fault stale_poses":
            return min(pose.stamp for pose in poses.values()) - self.ros_ahead_s + timeouts.pose_s
        if order == "fault blocked":
            return min(
                command["stamp"] - self.ros_ahead_s
                for arm, stuck in poses.items()
                for command in self.node.since(start, f"{arm}/servo_cp")
                if math.dist(command["xyz_xyzw"][:3], stuck.xyz_xyzw[:3]) > RIG.limits.tracking_m
            )
        injected = self.node.since(start, order)[0]["time"]
        return injected + (RIG.limits.endoscope_m / ENDOSCOPE_SWING_M if "endoscope" in order else 0.0)


def main(minutes: float = 10.0, repeats: int = 5):
    """Prints one JSON object.

    Args:
        minutes: Of unbroken motion, for the period and the memory.
        repeats: Of each fault. The policy is killed only once.
    """
    ros = require_loopback()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        (folder / "rig.yaml").write_text("max_duration_s: 100000.0")
        node = stack.enter_context(
            Node(folder / "node", "--kinematics-only", "--image-size", 720, 1280, "--image-rate-hz", 30)
        )
        policy = stack.enter_context(Policy(folder / "policy", *RIG.arms))
        node.wait_until_started()
        deploy = stack.enter_context(Deploy(folder / "deploy", node, policy.address(), "--rig", folder / "rig.yaml"))
        deploy.confirm_start()
        bench = Bench(node, policy, deploy, stack.enter_context(closing(open_transport("sst_benchmark", ros))))
        result = {"ros": ros, "minutes": minutes, "cores": len(os.sched_getaffinity(0)), **bench.stream(minutes)}
        bench.watch_poses()
        result["deadline_to_hold_ms"] = {
            **{
                order.removeprefix("fault "): [bench.milliseconds_to_hold(order) for _ in range(repeats)]
                for order in FAULTS
            },
            "killed_policy": [bench.milliseconds_to_hold("kill")],
        }
    print(json.dumps(result))


if __name__ == "__main__":
    tyro.cli(main)
