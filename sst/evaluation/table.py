"""The whole comparison from nothing: collect, train every row, and try each. Finished work is not done again."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from robot.errors import InputError
from sst.claims import claim_folder
from sst.data.collect import collect
from sst.evaluation.comparison import Cell, compare
from sst.evaluation.table_plan import Plan
from sst.evaluation.trials import EXPERT
from sst.geometry_files import load_geometry
from sst.progress import note
from sst.settings import PolicyTraining
from sst.training.policy import describe_policy, train_policy
from sst.training.run_folder import RESUME, is_finished

_DEMONSTRATIONS_SEED = 0


def make_table(
    plan: Plan, out: Path, tasks: Sequence[str], geometry: str | None, workers: int | None
) -> dict[str, Any]:
    """For `tasks`, or else all the plan's. The reports are brought up to date after each task."""
    if unknown := set(tasks) - plan.runs.keys():
        raise InputError(f"The table has no row for the task {min(unknown)}. Its tasks are {', '.join(plan.runs)}.")
    budget = plan.budget
    runs, digest = _with_geometry(plan, geometry)
    remark = (
        f"Every policy of a task learned from the same {budget.demonstrations} demonstrations, in one training run, "
        f"whose time includes reading and caching. {budget.remark}"
    ).strip()
    with claim_folder(out, "table", asdict(budget) | {"rows": plan.rows, "geometry": digest}):
        for task in tasks or runs:
            unfinished = [run for run in runs[task].values() if not is_finished(run.out)]
            if unfinished:
                data, wrists = unfinished[0].data, any(run.model.reads_wrists for run in runs[task].values())
                collect(data, task, budget.demonstrations, _DEMONSTRATIONS_SEED, workers, wrist_cameras=wrists)
            for run in unfinished:
                _train(run)
            cells = [Cell(EXPERT, EXPERT, task), *(Cell(name, str(run.out), task) for name, run in runs[task].items())]
            result = compare(cells, out / "comparison", budget.episodes, budget.seed, workers, remark)
    return result


def _with_geometry(plan: Plan, geometry: str | None) -> tuple[dict[str, dict[str, PolicyTraining]], str | None]:
    """The plan's runs, with `geometry` in those that take its kind and name no other; and its digest."""
    loaded = load_geometry(geometry, heads=False) if geometry else None

    def given(name: str, run: PolicyTraining) -> PolicyTraining:
        if run.geometry or not run.model.reads_geometry:
            return run
        if loaded and loaded.backbone == run.backbone:
            return replace(run, geometry=geometry)
        if run.backbone == "mast3r":
            raise InputError(
                f"The row {name} needs a fine-tuned MASt3R, named with --geometry. "
                "`sst-train geometry --config geometry-mast3r` makes one."
            )
        return run

    runs = {task: {name: given(name, run) for name, run in rows.items()} for task, rows in plan.runs.items()}
    if loaded and runs == plan.runs:
        raise InputError(f"No row would use {geometry}, a {loaded.backbone} model. Choose another --config.")
    return runs, loaded.digest if loaded else None


def _train(run: PolicyTraining) -> None:
    note(f"Training {run.out}")
    cache = run.out / "cache"
    if not (run.out / RESUME).exists():
        shutil.rmtree(cache, ignore_errors=True)  # The clock starts afresh, so this would have cost the run nothing.
    note(describe_policy(train_policy(run)))
    shutil.rmtree(cache, ignore_errors=True)
