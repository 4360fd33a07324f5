"""The whole comparison from nothing: collect, train every row, and try each. Finished work is not done again."""

import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from robot.errors import InputError
from sst import processes
from sst.claims import claim_folder
from sst.data.collect import collect
from sst.evaluation.comparison import Cell, compare
from sst.evaluation.table_plan import Plan
from sst.evaluation.trials import EXPERT
from sst.geometry_files import load_geometry
from sst.parallel import map_jobs
from sst.progress import note
from sst.settings import PolicyTraining
from sst.training.policy import describe_policy, train_policy
from sst.training.run_folder import RESUME, is_finished

_DEMONSTRATIONS_SEED = 0


def make_table(
    plan: Plan, out: Path, tasks: Sequence[str], rows: Sequence[str], geometry: str | None, workers: int | None
) -> dict[str, Any]:
    """For `tasks` and `rows`, or else all the plan's."""
    budget, chosen = plan.budget, plan.choose(tasks, rows)
    runs, digest = _with_geometry(plan, geometry)
    remark = (
        f"Every policy of a task learned from the same {budget.demonstrations} demonstrations, in one training run, "
        f"whose time includes reading and caching. {'Each run had one core. ' * budget.one_core}{budget.remark}"
    ).strip()
    with claim_folder(out, "table", asdict(budget) | {"rows": plan.rows, "geometry": digest}):
        cells, unfinished = [], []
        for task, names in chosen.items():
            lacking = [runs[task][name] for name in names if not is_finished(runs[task][name].out)]
            if lacking:
                data, wrists = lacking[0].data, any(run.model.reads_wrists for run in runs[task].values())
                collect(data, task, budget.demonstrations, _DEMONSTRATIONS_SEED, workers, wrist_cameras=wrists)
            unfinished += lacking
            cells += [Cell(EXPERT, EXPERT, task), *(Cell(name, str(runs[task][name].out), task) for name in names)]
        unfinished.sort(key=lambda run: -(run.minutes or 0))  # So that no core is left alone with a long run.
        train, together = partial(_train, budget.one_core), workers if budget.one_core else 1
        for summary in map_jobs(train, unfinished, "Runs", together, lengthy=True):
            note(summary)
        return compare(cells, out / "comparison", budget.episodes, budget.seed, workers, remark)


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


def _train(one_core: bool, run: PolicyTraining) -> str:
    note(f"Training {run.out}")
    cache = run.out / "cache"
    if not (run.out / RESUME).exists():
        shutil.rmtree(cache, ignore_errors=True)  # The clock starts afresh, so this would have cost the run nothing.
    with processes.threads(1) if one_core else nullcontext():
        result = train_policy(run, processor_time=one_core and processes.device().type == "cpu")
    shutil.rmtree(cache, ignore_errors=True)
    return describe_policy(result)
