"""`sst-data check`."""

from dataclasses import dataclass, field
from pathlib import Path

import tyro

from sst.cli.common import Json, Workers, show_result
from sst.data.reading import ReadSettings


@dataclass(frozen=True, kw_only=True)
class Command:
    """Say what is wrong with recordings or stereo pairs. Exits 1 if a finding would make a policy wrong or unsafe."""

    path: tyro.conf.Positional[Path]
    """Recordings of any layout, or a folder of left and right images. It is only read."""
    calibration: tuple[Path, ...] = ()
    """The stereo calibration's files, to check against the images."""
    out: Path | None = None
    """A new .html file, or a folder, for the page of plots. None is runs/checks."""
    page: bool = True
    """Write the page."""
    read: ReadSettings = field(default_factory=ReadSettings)
    workers: Workers = None
    json: Json = False

    def run(self) -> None:
        from sst.data.checks.recordings import check_recordings
        from sst.report.check import page_path, write_page
        from sst.report.check_text import summary

        page = page_path(self.path, self.out) if self.page else None
        outcome = check_recordings(self.path, self.calibration, self.read, self.workers)
        if page:
            page = write_page(page, outcome)
        text = summary(outcome) + (f"\nPlots: {page}" if page else "")
        show_result(outcome.to_json() | {"report": page and str(page)}, text, self.json)
        if outcome.blocking:
            raise SystemExit(1)
