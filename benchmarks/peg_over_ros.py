"""Peg pickup by `sst-deploy --robot dvrk`, with the stock rig, against `sst-sim-dvrk` in real time.

    tests/ros/with-ros.sh ros2 .venv/bin/python benchmarks/peg_over_ros.py --policy runs/demo/policy

After a hold the pedal is pressed again, as an operator would, until the task's time is up.
Where the machine cannot render, infer and servo at once, --slowdown stretches the node's and the driver's clocks alike.
Inference then seems that much faster, so give the factor with the result.
"""

import json
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro

from sst.progress import progress
from surgical3d.tasks.peg import PegPickup

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "ros"))
from processes import Deploy, Node, require_loopback

SLOW_CLOCKS = """
import time
from robot.dvrk.{ros} import {transport}
from sst.dvrk import station
from sst.sim_dvrk import live
{transport}.now = lambda _: time.time() / {factor}
station.monotonic = lambda: time.monotonic() / {factor}
station.sleep = lambda seconds: time.sleep(seconds * {factor})
live.PERIOD_S *= {factor}
"""


def run_episode(folder, node, policy, slowdown, prelude):
    with Deploy(folder, node, policy, prelude=prelude) as deploy:
        deploy.confirm_start()
        deploy.enable()
        start = time.monotonic()
        end = start + slowdown * PegPickup.time_limit_s
        while not node.since(start, "success") and time.monotonic() < end:
            if deploy.held() and deploy.ready():
                deploy.enable()
            time.sleep(0.1)
        done = [event["time"] for event in node.since(start, "success") if event["time"] <= end]
        holds = deploy.holds()
        deploy.type("s" if done else "f")
        deploy.result()
    return {"success": bool(done), "seconds": round((done[0] - start) / slowdown, 1) if done else None, "holds": holds}


def main(
    policy: Path,
    episodes: int = 20,
    seed: int = 0,
    image_rate_hz: float = 15.0,
    slowdown: float = 1.0,
    out: Path | None = None,
):
    """Prints one JSON object.

    Args:
        policy: The folder that `sst-train policy` wrote.
        episodes: How many.
        seed: The scenes are those of `sst-deploy --robot sim` with this seed.
        image_rate_hz: The node's. A lower rate leaves more time for inference.
        slowdown: Real seconds for each of the robot's.
        out: A new folder in which to keep the rollouts and the logs.
    """
    ros, trials = require_loopback(), []
    prelude = SLOW_CLOCKS.format(ros=ros, transport=f"{ros.title()}Transport", factor=slowdown) if slowdown != 1 else ""
    flags = "--task", "peg", "--seed", seed, "--image-rate-hz", image_rate_hz
    with TemporaryDirectory() as scratch:
        folder = (out or Path(scratch)).resolve()
        with Node(folder / "node", *flags, prelude=prelude) as node:
            node.wait_until_started()
            for index in progress(range(episodes), "Running trials", episodes):
                trials.append(run_episode(folder / f"{index:05d}", node, policy.resolve(), slowdown, prelude))
                node.reset()
    result = {
        "ros": ros,
        "slowdown": slowdown,
        "success_rate": sum(trial["success"] for trial in trials) / episodes,
        "success_rate_without_holds": sum(trial["success"] and not trial["holds"] for trial in trials) / episodes,
        "holds": Counter(reason for trial in trials for reason in trial["holds"]),
        "trials": trials,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    tyro.cli(main)
