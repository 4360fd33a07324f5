"""`sst-data synth`."""

from dataclasses import dataclass
from pathlib import Path

from sst.cli.common import Count, Json, Seed, Workers, show_result


@dataclass(frozen=True, kw_only=True)
class Command:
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
