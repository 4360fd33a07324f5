"""`sst-data`: make demonstrations and synthetic stereo pairs."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from sst.cli.common import Count, Json, Seed, Workers, show_result, user_errors


@dataclass(frozen=True, kw_only=True)
class Collect:
    """Record the scripted expert's demonstrations in the simulator. The same command again adds what is missing."""

    out: Path
    """The folder for the episode files."""
    task: str = "peg"
    """peg or peg-wide."""
    episodes: Count = 100
    seed: Seed = 0
    workers: Workers = None
    json: Json = False

    def run(self) -> None:
        from sst.data.collect import collect

        result = collect(self.out, self.task, self.episodes, self.seed, self.workers)
        summary = f"{self.out} holds {self.episodes} demonstrations of seed {self.seed}; {result['successes']} succeed."
        show_result(result, summary, self.json)


@dataclass(frozen=True, kw_only=True)
class Synth:
    """Render Surgical3D: random stereo pairs with exact depth. The same command again adds what is missing."""

    out: Path
    """The folder for the pairs."""
    pairs: Count = 1000
    size: tuple[int, int] = (288, 512)
    """The images' height and width."""
    seed: Seed = 0
    workers: Workers = None
    json: Json = False

    def run(self) -> None:
        from sst.data.synth import synthesise

        rendered = synthesise(self.out, self.pairs, self.seed, self.size, self.workers)
        summary = f"{self.out} holds {self.pairs} pairs of seed {self.seed}; {rendered} are new."
        show_result({"out": str(self.out), "pairs": self.pairs, "rendered": rendered}, summary, self.json)


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        tyro.extras.subcommand_cli_from_dict({"collect": Collect, "synth": Synth}, prog="sst-data", args=argv).run()
