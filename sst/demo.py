"""The main job from end to end, in the simulator. A stage that an earlier run finished is not done again."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from sst.claims import claim_folder
from sst.data.collect import collect
from sst.evaluation.trials import Trials, finish_trials
from sst.progress import note
from sst.report.demo import write_report
from sst.settings import PolicyTraining, load_settings
from sst.training.policy import describe_policy, train_policy
from sst.training.run_folder import is_finished
from surgical3d.tasks import find_task


def run_demo(
    out: Path, *, task: str, demonstrations: int, steps: int | None, episodes: int, seed: int, workers: int | None
) -> dict[str, Any]:
    find_task(task)
    data, policy, rollouts, report = (out / name for name in ("demonstrations", "policy", "trials", "report.html"))
    training = load_settings(PolicyTraining, data=data, out=policy, seed=seed)
    training = training if steps is None else replace(training, steps=steps)
    record = {"task": task, "demonstrations": demonstrations, "steps": steps, "episodes": episodes, "seed": seed}
    with claim_folder(out, "demo", record):
        if is_finished(policy):
            note(f"Using the policy that is already in {policy}. Choose another --out to train a new one.")
        else:
            collect(data, task, demonstrations, seed, workers)
            note(describe_policy(train_policy(training)))
            shutil.rmtree(policy / "cache")  # Gigabytes that only training reads.
        result = finish_trials(Trials(str(policy), task, episodes, seed), rollouts, workers)
        write_report(report, policy, rollouts, result)
    return result | {"report": str(report)}
