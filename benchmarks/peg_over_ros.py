"""Peg pickup by `sst-deploy --robot dvrk`, with the stock rig, against `sst-sim-dvrk` in real time.

    tests/ros/with-ros.sh ros2 .venv/bin/python benchmarks/peg_over_ros.py --policy runs/demo/policy

After a hold the pedal is pressed again, as an operator would, until the task's time is up.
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


def run_episode(folder, node, policy):
    with Deploy(folder, node, policy) as deploy:
        deploy.confirm_start()
        deploy.enable()
        start = time.monotonic()
        end = start + PegPickup.time_limit_s
        while not node.since(start, "success") and time.monotonic() < end:
            if deploy.held() and deploy.ready():
                deploy.enable()
            time.sleep(0.1)
        done = [event["time"] for event in node.since(start, "success") if event["time"] <= end]
        holds = deploy.holds()
        deploy.type("s" if done else "f")
        deploy.result()
    return {"success": bool(done), "seconds": round(done[0] - start, 1) if done else None, "holds": holds}


def main(policy: Path, episodes: int = 20, seed: int = 0, image_rate_hz: float = 15.0, out: Path | None = None):
    """Prints one JSON object.

    Args:
        policy: The folder that `sst-train policy` wrote.
        episodes: How many.
        seed: The scenes are those of `sst-deploy --robot sim` with this seed.
        image_rate_hz: The node's. A lower rate leaves more time for inference.
        out: A new folder in which to keep the rollouts and the logs.
    """
    ros, trials = require_loopback(), []
    with TemporaryDirectory() as scratch:
        folder = (out or Path(scratch)).resolve()
        with Node(folder / "node", "--task", "peg", "--seed", seed, "--image-rate-hz", image_rate_hz) as node:
            node.wait_until_started()
            for index in progress(range(episodes), "Running trials", episodes):
                trials.append(run_episode(folder / f"{index:05d}", node, policy.resolve()))
                node.reset()
    result = {
        "ros": ros,
        "success_rate": sum(trial["success"] for trial in trials) / episodes,
        "success_rate_without_holds": sum(trial["success"] and not trial["holds"] for trial in trials) / episodes,
        "holds": Counter(reason for trial in trials for reason in trial["holds"]),
        "trials": trials,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    tyro.cli(main)
