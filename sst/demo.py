"""The main job from end to end, in the simulator. A stage that an earlier run finished is not done again."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from robot.errors import InputError
from sst.data.collect import collect
from sst.evaluation.trials import RESULTS, Trials, run_trials
from sst.files import check_empty, write_json
from sst.progress import note
from sst.report.demo import write_report
from sst.settings import PolicyTraining, load_settings
from sst.training.policy import describe_policy, train_policy
from sst.training.run_folder import is_finished
from surgical3d.tasks import find_task

_RECORD = "demo.json"


def run_demo(
    out: Path, *, task: str, demonstrations: int, steps: int | None, episodes: int, seed: int, workers: int | None
) -> dict[str, Any]:
    find_task(task)
    data, policy, rollouts, report = (out / name for name in ("demonstrations", "policy", "trials", "report.html"))
    training = load_settings(PolicyTraining, data=data, out=policy, seed=seed)
    training = training if steps is None else replace(training, steps=steps)
    record = {"task": task, "demonstrations": demonstrations, "steps": steps, "episodes": episodes, "seed": seed}
    _claim(out, record)
    try:
        with FileLock(out / ".lock", blocking=False):
            if is_finished(policy):
                note(f"Using the policy that is already in {policy}. Choose another --out to train a new one.")
            else:
                collect(data, task, demonstrations, seed, workers)
                note(describe_policy(train_policy(training)))
                shutil.rmtree(policy / "cache")  # Gigabytes that only training reads.
            if not (rollouts / RESULTS).exists():
                shutil.rmtree(rollouts, ignore_errors=True)  # From an interrupted run.
                run_trials(Trials(str(policy), task, episodes, seed), rollouts, workers)
            result = json.loads((rollouts / RESULTS).read_bytes())
            write_report(report, policy, rollouts, result)
    except Timeout:
        raise InputError(f"Another demo is running in {out}. Wait for it, or choose another --out.") from None
    return result | {"report": str(report)}


def _claim(out: Path, record: dict[str, Any]) -> None:
    """`out` must be new, or hold a demo with these very settings."""
    if not (out / _RECORD).exists():
        check_empty(out)
        out.mkdir(parents=True, exist_ok=True)
        write_json(out / _RECORD, record)
    elif json.loads((out / _RECORD).read_bytes()) != record:
        raise InputError(f"{out} holds a demo with other settings (see its {_RECORD}). Choose another --out.")
