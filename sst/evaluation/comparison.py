"""Policies side by side on the same simulated scenes. A comparison's folder keeps every cell that it has been given."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from robot.errors import InputError
from sst.claims import claim_folder
from sst.evaluation.measures import wilson_interval
from sst.evaluation.trials import EXPERT, RESULTS, Trials, check_policy, finish_trials
from sst.files import file_digest, write_json
from sst.progress import note
from sst.report.comparison import write_reports
from surgical3d.tasks import describe_task


@dataclass(frozen=True)
class Cell:
    name: str
    policy: str  # A run's folder, or `EXPERT`.
    task: str


def compare(
    cells: Sequence[Cell], out: Path, episodes: int, seed: int, workers: int | None = None, remark: str = ""
) -> dict[str, Any]:
    """Runs the trials that `out` lacks, and writes the reports. `remark` heads them."""
    trials = {cell: Trials(cell.policy, cell.task, episodes, seed) for cell in cells}
    for cell in trials:
        check_policy(trials[cell])
    folders = {cell: _folder(cell) for cell in trials}
    with claim_folder(out, "comparison", {"episodes": episodes, "seed": seed}):
        earlier = json.loads((out / RESULTS).read_bytes())["cells"] if (out / RESULTS).exists() else []
        rows = {(row["task"], row["name"]): row for row in earlier}
        for cell, folder in folders.items():
            if (cell.task, cell.name) in rows and rows[cell.task, cell.name]["folder"] != folder:
                raise InputError(f"{cell.policy} has changed since its trials in {out}. Choose another --out.")
        for cell, folder in folders.items():
            note(f"{cell.name} on {cell.task}")
            row = {"task": cell.task, "name": cell.name, "folder": folder} | _training(cell.policy)
            rows[cell.task, cell.name] = row | _scores(finish_trials(trials[cell], out / folder, workers))
        result = {
            "out": str(out),
            "episodes": episodes,
            "seed": seed,
            "remark": remark,
            "tasks": {task: describe_task(task) for task, _ in rows},
            "cells": list(rows.values()),
        }
        write_json(out / RESULTS, result)
        write_reports(out, result)
    return result


def _folder(cell: Cell) -> str:
    """Named after the weights too, so that trials of different ones never mix."""
    if cell.policy == EXPERT:
        return f"trials/{cell.task}/{EXPERT}"
    from sst.checkpoint import DESCRIPTION  # The expert needs no torch.

    name = re.sub(r"\W+", "-", Path(cell.name).name, flags=re.ASCII).strip("-")[:40] or "run"
    return f"trials/{cell.task}/{name}-{file_digest(Path(cell.policy, DESCRIPTION))[:12]}"


def _scores(result: Mapping[str, Any]) -> dict[str, Any]:
    trials = result["trials"]

    def middle(key: str, rows: Sequence[Mapping[str, Any]] = trials) -> float | None:
        values = [row[key] for row in rows if row[key] is not None]
        return median(values) if values else None

    return {
        "success_rate": result["success_rate"],
        "stages": {
            stage: {"successes": count, "interval_95": wilson_interval(count, len(trials))}
            for stage, count in result["stages"].items()
        },
        "time_s": middle("duration_s", [row for row in trials if row["success"]]),
        "jerk_m_s3": middle("jerk_m_s3"),
        "latency_ms": middle("latency_ms"),
        "devices": sorted({row["device"] for row in trials if row["device"]}),
        "failed": [{key: row[key] for key in ("file", "stages", "failure")} for row in trials if not row["success"]],
    }


def _training(policy: str) -> dict[str, Any]:
    """None for the expert, and for what a run has not recorded."""
    record = {}
    if policy != EXPERT:
        from sst.model_files import read_json
        from sst.training.run_folder import RECORD, VERSION

        record = read_json(Path(policy, RECORD), VERSION) if Path(policy, RECORD).exists() else {}
    return {key: record.get(key) for key in ("samples_seen", "training_minutes")}
