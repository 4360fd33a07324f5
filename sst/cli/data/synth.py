"""`sst-data synth`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from robot.errors import InputError
from sst.cli.common import Count, Json, Seed, Workers, show_result


@dataclass(frozen=True, kw_only=True)
class Command:
    """Render Surgical3D: random stereo pairs with exact labels. The same command again adds what is missing."""

    out: Path
    """The folder for the pairs."""
    pairs: Count = 1000
    size: tuple[int, int] = (288, 512)
    """The images' height and width."""
    seed: Seed = 0
    assets: Path | None = None
    """A folder of your own meshes and textures, to put in the scenes."""
    scenes: Literal["close", "dry-lab"] = "close"
    """Mostly anatomy from close by; or mostly benches from afar, with cannulas in view, over analogue video."""
    shard: int = 0
    """Which share of the pairs to make, from 0, such as a job array's index."""
    shards: int = 1
    """How many shares there are."""
    workers: Workers = None
    json: Json = False

    def run(self) -> None:
        if not 0 <= self.shard < self.shards:
            raise InputError(f"--shard counts from 0 and must be under --shards ({self.shards}), not {self.shard}.")
        from sst.data.synth import synthesise

        indices = range(self.shard, self.pairs, self.shards)
        rendered = synthesise(self.out, indices, self.seed, self.size, self.assets, self.scenes, self.workers)
        share = f" in shard {self.shard}" if self.shards > 1 else ""
        summary = f"{self.out} holds {len(indices)} pairs of seed {self.seed}{share}; {rendered} are new."
        show_result({"out": str(self.out), "pairs": len(indices), "rendered": rendered}, summary, self.json)
