"""`sst-data record`."""

from dataclasses import dataclass
from pathlib import Path

from robot.errors import InputError
from sst.cli.common import Count, Json, show_result


@dataclass(frozen=True, kw_only=True)
class Command:
    """Record teleoperated demonstrations from a dVRK. Nothing is ever sent to the robot."""

    out: Path
    """The folder for the episode files, which are named by the time."""
    rig: Path | None = None
    """A YAML file of what differs from a stock rig. docs/dvrk.md describes it."""
    task: str = "demonstration"
    """The task's name, to store with each episode."""
    episodes: Count = 1
    rate_hz: float = 15.0
    """Steps a second, at most the cameras' rate."""
    max_duration_s: float = 1800.0
    """Of each episode."""
    json: Json = False

    def run(self) -> None:
        if not (1 <= self.rate_hz <= 100 and 0 < self.max_duration_s <= 10_000):
            raise InputError("--rate-hz must be from 1 to 100, and --max-duration-s above 0 and at most 10000.")
        from sst.dvrk.record import record
        from sst.dvrk.station import load_rig, open_station

        with open_station(load_rig(self.rig), "sst_record") as station:
            saved = record(station, self.out, self.task, self.episodes, self.rate_hz, self.max_duration_s)
        show_result(
            {"out": str(self.out), "episodes": saved}, f"Episodes saved in {self.out}: {len(saved)}.", self.json
        )
