"""`sst-demo`: the whole job in the simulator."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from sst.cli.common import Count, Json, Seed, Workers, show_result, user_errors


@dataclass(frozen=True, kw_only=True)
class Demo:
    """Collect demonstrations, train a policy from nothing, try it in new scenes, and write a report.

    The same command again carries on from where it was stopped.
    """

    out: Path = Path("runs/demo")
    """The folder for everything. The policy goes in its `policy` subfolder."""
    task: str = "peg"
    """peg or peg-wide."""
    demonstrations: Count = 150
    steps: int | None = None
    """Training steps, in place of the preset's."""
    episodes: Count = 50
    seed: Seed = 0
    workers: Workers = None
    json: Json = False


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        settings = tyro.cli(Demo, prog="sst-demo", args=argv)
        from sst.demo import run_demo
        from sst.evaluation.trials import summarise_trials

        result = run_demo(
            settings.out,
            task=settings.task,
            demonstrations=settings.demonstrations,
            steps=settings.steps,
            episodes=settings.episodes,
            seed=settings.seed,
            workers=settings.workers,
        )
        show_result(result, f"{summarise_trials(result)}\nThe report is {result['report']}", settings.json)
