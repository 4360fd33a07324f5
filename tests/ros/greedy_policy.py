"""A policy server without torch. It asks for far more than its limits allow, and misbehaves when told to on stdin."""

import json
import sys
import time
from threading import Thread

import numpy as np

from robot.interfaces import ActionChunk
from robot.keypoints import ToolKeypoints
from robot.safety import Limits
from sst.serving.description import PolicyDescription
from sst.serving.server import Server
from sst.sim_dvrk.body import KinematicBody

REACH_M, SQUEEZE_RAD = 0.02, -0.3
LIMITS = Limits(
    speed_m_s=0.03,
    turn_speed_rad_s=0.3,
    jaw_speed_rad_s=4.0,
    jaw_range_rad=(SQUEEZE_RAD, 1.0),
    workspace_m=dict.fromkeys(("PSM1", "PSM2"), ((-REACH_M,) * 3, (REACH_M,) * 3)),
)


class GreedyPolicy:
    """Lunges one way, then the other, with its jaws clamped. Its modes are sound, nan, late, outside and lost."""

    def __init__(self, arms):
        self.arms, self.mode = arms, "sound"

    def reset(self):
        pass

    def predict(self, observations):
        while (mode := self.mode) == "late":
            time.sleep(0.01)
        way = 1.0 if observations[-1].time % 3 < 1.5 else -1.0
        step = np.array([0.05 * way, 0, 0, 0, 0, 0.2 * way, np.nan if mode == "nan" else -2.0])
        tip = ToolKeypoints(("tip",), np.zeros((1, 2)), np.eye(3)[[0 if mode == "outside" else 2]])
        print(json.dumps({"time": time.monotonic(), "mode": mode}), flush=True)
        return ActionChunk(
            dict.fromkeys(self.arms, np.tile(step, (10, 1))),
            "step-delta",
            10.0,
            keypoints={} if mode == "lost" else dict.fromkeys(self.arms, tip),
        )

    def take_orders(self):
        for line in sys.stdin:
            self.mode = line.strip()


def main():
    """The arguments are the arms. Prints its address, then the time and mode of each answer."""
    arms = tuple(sys.argv[1:])
    left, right = KinematicBody().look()
    description = PolicyDescription(
        name="greedy",
        arms=arms,
        idle_arms=(),
        pose_frame="ECM",
        cameras=("left", "right"),
        input_size=left.shape[:2],
        rate_hz=10.0,
        horizon_s=1.0,
        limits=LIMITS,
        start_images={"left": left, "right": right},
        gives_keypoints=True,
    )
    policy, server = GreedyPolicy(arms), Server("127.0.0.1", 0, b"")
    print(json.dumps(server.address), flush=True)
    Thread(target=policy.take_orders, daemon=True).start()
    server.serve(policy, description)
