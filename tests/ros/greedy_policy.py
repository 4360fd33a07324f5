"""A policy server without torch. It asks for far more than its limits allow, and misbehaves when told to on stdin."""

import sys
import time
from threading import Event, Thread

import numpy as np

from robot.interfaces import ActionChunk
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
    """Lunges one way, then the other, with its jaws clamped."""

    def __init__(self, arms, steps):
        self.arms, self.steps, self.finite, self.awake = arms, steps, True, Event()
        self.awake.set()

    def reset(self):
        pass

    def predict(self, observations):
        self.awake.wait()
        way = 1.0 if observations[-1].time % 3 < 1.5 else -1.0
        step = np.array([0.05 * way, 0, 0, 0, 0, 0.2 * way, -2.0 if self.finite else np.nan])
        return ActionChunk(dict.fromkeys(self.arms, np.tile(step, (self.steps, 1))), "step-delta", 10.0)

    def take_orders(self):
        for order in sys.stdin:
            self.finite = order != "nan\n"
            (self.awake.clear if order == "late\n" else self.awake.set)()
            print(time.monotonic(), flush=True)


def main():
    """Arguments: the horizon in seconds, then the arms. Prints its address, then the time of each order."""
    horizon_s, arms = float(sys.argv[1]), tuple(sys.argv[2:])
    left, right = KinematicBody().look()
    description = PolicyDescription(
        name="greedy",
        arms=arms,
        idle_arms=(),
        pose_frame="ECM",
        cameras=("left", "right"),
        input_size=left.shape[:2],
        rate_hz=10.0,
        horizon_s=horizon_s,
        limits=LIMITS,
        start_images={"left": left, "right": right},
    )
    policy, server = GreedyPolicy(arms, round(10 * horizon_s)), Server("127.0.0.1", 0, b"")
    print(server.address, flush=True)
    Thread(target=policy.take_orders, daemon=True).start()
    server.serve(policy, description)
