"""`sst-eval table`."""

from dataclasses import dataclass
from pathlib import Path

from sst.cli.common import Json, Workers, show_result

_BUDGET = ("demonstrations", "episodes", "seed", "minutes", "long_minutes")


@dataclass(frozen=True, kw_only=True)
class Command:
    """Reproduce the whole comparison in simulation: collect, train every method for the same time, and compare.

    By default it takes about 7 hours on two cores. The same command again carries on from where it was stopped.
    """

    out: Path = Path("runs", "table")
    """The folder for everything. The reports go in its `comparison` subfolder."""
    config: str = "comparison"
    """comparison (for a CPU), comparison-paper (the paper's sizes, for a GPU) or a YAML file. Flags override it."""
    task: tuple[str, ...] = ()
    """Do only these tasks now. Later commands add the others."""
    row: tuple[str, ...] = ()
    """Likewise, only the rows with these names."""
    geometry: str | None = None
    """The geometry model of SST's rows. comparison-paper needs a fine-tuned MASt3R."""
    demonstrations: int | None = None
    """Demonstrations of each task."""
    episodes: int | None = None
    """Trials of each policy on each task."""
    seed: int | None = None
    """Decides the trials' scenes."""
    minutes: float | None = None
    """Each run's training time."""
    long_minutes: float | None = None
    """That of the baselines' long runs."""
    workers: Workers = None
    json: Json = False

    def run(self) -> None:
        from sst.evaluation.table import make_table
        from sst.evaluation.table_plan import read_plan
        from sst.report.comparison import summarise

        flags = {name: getattr(self, name) for name in _BUDGET if getattr(self, name) is not None}
        plan = read_plan(self.config, self.out, flags)
        result = make_table(plan, self.out, self.task, self.row, self.geometry, self.workers)
        show_result(result, summarise(result), self.json)
