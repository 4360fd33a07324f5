"""`sst-data export`."""

from dataclasses import dataclass, field
from pathlib import Path

import tyro

from robot.errors import InputError
from sst.cli.common import Json, Workers, show_result
from sst.data.reading import ReadSettings, Select

_MAX_FPS = 1000


@dataclass(frozen=True, kw_only=True)
class Command:
    """Write recordings of any layout as a LeRobot v3.0 dataset, in the layout of Open-H's JHU sets."""

    source: tyro.conf.Positional[Path]
    """One episode, or a folder with episodes at any depth."""
    out: Path
    """A new or empty folder."""
    fps: int | None = None
    """The dataset's rate. None is the whole number nearest to the recordings' median rate."""
    cameras: tuple[str, ...] | None = None
    """Write only these, such as left right. None is all of them."""
    calibration: tuple[Path, ...] = ()
    """The stereo calibration's files, which replace the episodes' own."""
    select: Select = ()
    read: ReadSettings = field(default_factory=ReadSettings)
    workers: Workers = None
    json: Json = False

    def run(self) -> None:
        from sst.data.export import export

        if self.fps is not None and not 1 <= self.fps <= _MAX_FPS:
            raise InputError(f"--fps must be from 1 to {_MAX_FPS}, not {self.fps}.")
        result = export(
            self.source, self.out, self.read, self.calibration, self.select, self.fps, self.cameras, self.workers
        )
        summary = f"{self.out} holds {result['episodes']} episodes, {result['frames']} frames at {result['fps']} Hz."
        show_result(result, summary, self.json)
