"""`sst-data import`."""

from dataclasses import dataclass, field
from pathlib import Path

import tyro

from robot.errors import InputError
from sst.cli.common import Json, Workers, show_result
from sst.data.reading import ReadSettings, Select

_SHOWN_FAILURES = 10


@dataclass(frozen=True, kw_only=True)
class Command:
    """Convert recordings of any layout to SST's episode files. The same command again adds what is missing."""

    source: tyro.conf.Positional[Path]
    """One recording, or a folder with recordings at any depth. It is only read."""
    out: Path
    """The folder for the episode files."""
    calibration: tuple[Path, ...] = ()
    """The stereo calibration's files, to store in every episode."""
    select: Select = ()
    rate_hz: float | None = None
    """Resample to this rate. None keeps every step."""
    size: tuple[int, int] | None = None
    """Resize the eyes' images to this height and width. None keeps them, and copies JPEG frames as they are."""
    lag_ms: float = 0.0
    """How far the video lags the motion, as `sst-data check` measures it. Negative if the video is ahead."""
    read: ReadSettings = field(default_factory=ReadSettings)
    workers: Workers = None
    json: Json = False

    def run(self) -> None:
        for flag, values, low, high in (
            ("rate-hz", () if self.rate_hz is None else (self.rate_hz,), 0.5, 1000),
            ("size", self.size or (), 16, 4096),
            ("lag-ms", (self.lag_ms,), -10_000, 10_000),
        ):
            if not all(low <= value <= high for value in values):
                raise InputError(f"--{flag} must be from {low} to {high}, not {' '.join(map(str, values))}.")

        from sst.data.conversion import Conversion
        from sst.data.importing import import_episodes

        conversion = Conversion(self.calibration, self.rate_hz, self.size, self.lag_ms)
        result = import_episodes(self.source, self.out, self.read, conversion, self.select, self.workers)
        summary = (
            f"Imported {result['imported']} episodes of {result['steps']} steps in all into {self.out}; "
            f"{result['already_there']} were there already, and {result['not_selected']} were not selected."
        )
        failed = [failure["message"] for failure in result["failed"]]
        if result["imported"] or result["already_there"] or not failed:
            show_result(result, summary, self.json)
        if failed:
            causes = list(dict.fromkeys(failed))
            more = ["`sst-data check` lists the rest."] if len(causes) > _SHOWN_FAILURES else []
            raise InputError("\n".join([f"{len(failed)} could not be imported.", *causes[:_SHOWN_FAILURES], *more]))
