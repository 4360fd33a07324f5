"""`sst-data collect`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sst.cli.common import Count, Json, Seed, Workers, show_result


@dataclass(frozen=True, kw_only=True)
class Command:
    """Record the scripted expert's demonstrations in the simulator. The same command again adds what is missing."""

    out: Path
    """The folder for the episode files."""
    task: str = "peg"
    """peg or peg-wide."""
    camera: Literal["calibrated", "uncalibrated"] = "calibrated"
    """uncalibrated gives 4:3 frames from converged, misaligned eyes, and stores no calibration."""
    episodes: Count = 100
    seed: Seed = 0
    workers: Workers = None
    json: Json = False

    def run(self) -> None:
        from sst.data.collect import collect

        result = collect(self.out, self.task, self.episodes, self.seed, self.workers, self.camera)
        summary = f"{self.out} holds {self.episodes} demonstrations of seed {self.seed}; {result['successes']} succeed."
        show_result(result, summary, self.json)
