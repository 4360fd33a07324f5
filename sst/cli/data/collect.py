"""`sst-data collect`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from sst.cli.common import Count, Json, Seed, Workers, show_result


@dataclass(frozen=True, kw_only=True)
class Command:
    """Record the scripted expert's demonstrations in the simulator. The same command again adds what is missing."""

    out: Path
    """The folder for the episode files."""
    task: str = "peg"
    """peg, peg-wide, knot or gallbladder."""
    camera: Literal["calibrated", "uncalibrated"] = "calibrated"
    """uncalibrated gives 4:3 frames from converged, misaligned eyes, and stores no calibration."""
    wrist_cameras: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also record wrist_psm1 and wrist_psm2, which SRT reads. The endoscope's frames and the motion stay the same."""
    episodes: Count = 100
    seed: Seed = 0
    workers: Workers = None
    json: Json = False

    def run(self) -> None:
        from sst.data.collect import collect

        result = collect(self.out, self.task, self.episodes, self.seed, self.workers, self.camera, self.wrist_cameras)
        summary = f"{self.out} holds {self.episodes} demonstrations of seed {self.seed}; {result['successes']} succeed."
        show_result(result, summary, self.json)
