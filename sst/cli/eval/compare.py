"""`sst-eval compare`."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from robot.errors import InputError
from sst.cli.common import Count, Json, Seed, Workers, show_result


@dataclass(frozen=True, kw_only=True)
class Command:
    """Run policies on the same simulated scenes, and write a table as Markdown, CSV and an HTML page with videos."""

    runs: tyro.conf.Positional[tuple[str, ...]]
    """Folders that `sst-train policy` wrote, or `expert`."""
    task: tuple[str, ...] = ("peg",)
    """One or more of peg, peg-wide, knot and gallbladder."""
    episodes: Count = 50
    seed: Seed = 0
    out: Path = Path("runs", "comparison")
    """The comparison's folder. The same command again resumes it, and other runs or tasks are added to it."""
    workers: Workers = None
    json: Json = False

    def run(self) -> None:
        if not (self.runs and self.task):
            raise InputError("Name at least one run and one task, as in: sst-eval compare runs/peg expert --task peg")
        from sst.evaluation.comparison import Cell, compare
        from sst.report.comparison import summarise

        cells = [Cell(run.rstrip("/"), run, task) for task in self.task for run in self.runs]
        result = compare(cells, self.out, self.episodes, self.seed, self.workers)
        show_result(result, summarise(result), self.json)
