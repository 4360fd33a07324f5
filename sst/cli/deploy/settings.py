"""The flags of `sst-deploy`."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

import tyro

from sst.cli.common import Count, Json, Milliseconds, Seed, WantedPrecision, Workers
from sst.data.reading import ReadSettings, Select

RobotName = Literal["dvrk", "sim", "replay"]  # Each is a module beside this one.


@dataclass(frozen=True, kw_only=True)
class Deploy:
    """Run a policy in closed loop on a dVRK or in the simulator, or on recorded demonstrations."""

    robot: RobotName
    """dvrk drives the arms; sim scores success at a task; replay scores the distance from what a demonstrator did."""
    policy: str = ""
    """The folder that `sst-train policy` wrote; for dvrk also `sst-serve`'s tcp://HOST:PORT; for sim also `expert`."""
    rig: Path | None = None
    """For dvrk: a YAML file of what differs from a stock rig. docs/dvrk.md describes it."""
    dry_run: tyro.conf.FlagCreatePairsOff[bool] = False
    """For dvrk: do everything but command the arms."""
    jog: tyro.conf.FlagCreatePairsOff[bool] = False
    """For dvrk: in place of a policy, move each tool 5 mm in three directions, to check the frames."""
    token_file: Path | None = None
    """For dvrk: the file with the token of a policy server."""
    geometry: str | None = None
    """Where the policy's MASt3R is now, if it has moved."""
    precision: WantedPrecision = None
    data: Path | None = None
    """For replay: the recordings."""
    select: Select = ()
    read: ReadSettings = field(default_factory=ReadSettings)
    rerun: tyro.conf.FlagCreatePairsOff[bool] = False
    """For replay: show --episodes of them in Rerun, or save them with --out NAME.rrd. Needs the rerun extra."""
    task: str = "peg"
    """For sim: peg, peg-wide, knot or gallbladder."""
    camera: Literal["calibrated", "uncalibrated"] | None = None
    """For sim: the endoscope, as in `sst-data collect`. By default, the one that the policy was trained on."""
    episodes: Count = 10
    seed: Seed = 0
    out: Path | None = None
    """For sim and dvrk: a new folder for the rollouts. By default, one named by the time, in runs/trials."""
    camera_delay_ms: Milliseconds = 0.0
    """For sim: how old each image is when it arrives."""
    inference_delay_ms: Milliseconds = 0.0
    """How long each prediction takes, in the robot's time."""
    wrong_images: tyro.conf.FlagCreatePairsOff[bool] = False
    """For sim: show the policy another episode's images. One that relies on what it sees must then fail."""
    workers: Workers = None
    json: Json = False

    def rollouts_folder(self) -> Path:
        return self.out or Path("runs", "trials", f"{datetime.now():%Y%m%d-%H%M%S-%f}")
