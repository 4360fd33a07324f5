"""`sst-data`: make demonstrations and synthetic stereo pairs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro

from robot.errors import InputError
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


@dataclass(frozen=True, kw_only=True)
class Record:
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


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        commands: dict[str, Any] = {"collect": Collect, "record": Record, "synth": Synth}
        tyro.extras.subcommand_cli_from_dict(commands, prog="sst-data", args=argv).run()
