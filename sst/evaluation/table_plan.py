"""What `sst-eval table` trains and tries: a preset or a YAML file, then flags."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from importlib.resources import files
from pathlib import Path
from typing import Any

from policies.settings import require, require_positive
from robot.errors import InputError
from sst.evaluation.trials import EXPERT
from sst.settings import PolicyTraining, load_settings
from sst.typed import build, parse_yaml
from surgical3d.tasks import find_task

_PRESETS = ("comparison", "comparison-paper")


@dataclass(frozen=True)
class Budget:
    demonstrations: int
    episodes: int
    seed: int  # Of the trials.
    minutes: float
    long_minutes: float
    one_core: bool = False  # Whether each run has one core, so that several train at once. Otherwise it has all.
    remark: str = ""

    def __post_init__(self) -> None:
        require_positive(self, "demonstrations", "episodes", "minutes", "long_minutes")
        require(self, "seed", self.seed >= 0, "at least 0")


@dataclass(frozen=True)
class Row:
    name: str
    config: str
    tasks: tuple[str, ...]
    long: bool = False

    def __post_init__(self) -> None:
        plain = bool(re.fullmatch(r"\w[\w.-]{0,39}", self.name, re.ASCII)) and self.name != EXPERT
        require(self, "name", plain, f"up to 40 letters, digits, dots and dashes, and other than {EXPERT}")
        require(self, "tasks", bool(self.tasks), "a list of one or more")
        for task in self.tasks:
            find_task(task)


@dataclass(frozen=True)
class Plan:
    budget: Budget
    runs: dict[str, dict[str, PolicyTraining]]  # By task, then by row.
    rows: list[dict[str, Any]]  # As they were written.

    def choose(self, tasks: Sequence[str], names: Sequence[str]) -> dict[str, list[str]]:
        """The names of rows, by task. To give none of either is to take all."""
        if unknown := set(tasks) - self.runs.keys():
            raise InputError(f"The table has no row for the task {min(unknown)}. Its tasks are {', '.join(self.runs)}.")
        runs = {task: self.runs[task] for task in tasks or self.runs}
        known = dict.fromkeys(name for rows in runs.values() for name in rows)
        if unknown := set(names) - known.keys():
            raise InputError(f"No row is called {min(unknown)} in {', '.join(runs)}. There are {', '.join(known)}.")
        chosen = {task: [name for name in rows if name in (names or known)] for task, rows in runs.items()}
        return {task: rows for task, rows in chosen.items() if rows}


def read_plan(config: str, out: Path, flags: Mapping[str, Any]) -> Plan:
    """`flags` override the `Budget`."""
    source = files("configs") / f"{config}.yaml" if config in _PRESETS else Path(config)
    if not source.is_file():
        raise InputError(f"{config} is neither a file nor one of the presets {' and '.join(_PRESETS)}.")
    values = parse_yaml(source.read_bytes(), config)
    rows = values.pop("rows", None) if isinstance(values, dict) else None
    if not (rows and isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        raise InputError(f"{config} needs `rows`: a list, each with a name, a config and tasks.")
    plan = Plan(build(Budget, values | dict(flags), config), {}, rows)
    for number, written in enumerate(rows, 1):
        where, training = f"{config}, row {number}", {str(key): value for key, value in written.items()}
        row = build(Row, {x.name: training.pop(x.name) for x in fields(Row) if x.name in training}, where)
        if not training.keys() & {"minutes", "steps", "epochs"}:
            training["minutes"] = plan.budget.long_minutes if row.long else plan.budget.minutes
        for task in row.tasks:
            runs = plan.runs.setdefault(task, {})
            if row.name in runs:
                raise InputError(f"{where}: {task} already has a row called {row.name}.")
            folders = {"data": out / "demonstrations" / task, "out": out / "runs" / task / row.name}
            try:
                runs[row.name] = load_settings(PolicyTraining, row.config, **training | folders)
            except InputError as error:
                raise InputError(f"{where}: {error}") from None
    return plan
