"""The page of `sst-data check`: the findings, plots of the episodes that show them, and every episode's measures."""

import os
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import gettempdir

from matplotlib.figure import Figure

from robot.errors import InputError
from sst.data.checks.endoscope import MAX_SHIFT
from sst.data.checks.episode import Checked
from sst.data.checks.findings import grouped
from sst.data.checks.recordings import Outcome
from sst.report import check_text, media
from sst.report.templates import render

_FOLDER = Path("runs/checks")
_SUFFIXES = (".html", ".htm")


def page_path(source: Path, out: Path | None) -> Path:
    """Never inside `source`. Asked before the checks run, so that a mistake costs no time."""

    def inside(path: Path) -> bool:
        return path.resolve().is_relative_to(source.resolve())

    if out is None:
        out = Path(gettempdir()) if inside(_FOLDER) or not os.access(".", os.W_OK) else _FOLDER
    is_page = out.suffix.lower() in _SUFFIXES
    if inside(out):
        raise InputError(f"{out} lies inside {source}, which is only read. Give --out a place outside it.")
    if out.exists() and (is_page or not out.is_dir()):
        raise InputError(f"{out} already exists. Give --out a new .html file, or a folder.")
    return out if is_page else out / f"check-{source.resolve().stem[:100]}.html"


def write_page(path: Path, outcome: Outcome) -> Path:
    """Returns where it went: `path`, numbered if that is taken."""
    page = render(
        "check.html.jinja",
        outcome=outcome,
        groups=grouped([*outcome.findings, *outcome.notes]),
        text=check_text,
        name=partial(check_text.short_name, outcome),
        picture=media.picture,
        plots=lambda checked: media.plot(episode_plots(checked)),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    numbered = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    free = next(candidate for candidate in numbered if not os.path.lexists(candidate))
    with free.open("x", encoding="utf-8", errors="replace") as file:
        file.write(page)
    return free


def episode_plots(checked: Checked) -> Figure:
    traces = checked.traces
    lag_ms = checked.measures.lag_ms if checked.measures else None
    panels = [
        panel
        for panel in (
            (traces.speeds, "Speed (the picture's is scaled)", "s", "mm/s"),
            (
                traces.lag_fits,
                "Lag: " + ("unclear" if lag_ms is None else f"{lag_ms} ms"),
                "ms late",
                "motion explained",
            ),
            (traces.periods_ms, "Time between samples", "s", "ms"),
            (traces.jaws_deg, "Jaw setpoint (grips below 0)", "s", "degrees"),
            (traces.shifts_percent, "Shift of the whole picture", "s", "% of width"),
        )
        if panel[0]
    ]
    rows = (len(panels) + 2) // 3
    figure = Figure((10.2, 2.5 * rows), layout="constrained")
    for number, (curves, title, across, up) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, 3, number)
        lines = [
            axes.plot(*curve, linewidth=1.2, color="k" if x == "picture" else None)[0] for x, curve in curves.items()
        ]
        axes.set(xlabel=across, ylabel=up)
        axes.set_title(title, fontsize=10)
        axes.axhline(0, color="0.7", linewidth=0.6, zorder=0)
        if curves is traces.lag_fits:
            axes.axvline(0, color="0.7", linewidth=0.6, zorder=0)
        elif curves is traces.shifts_percent:
            axes.axhline(100 * MAX_SHIFT, color="tab:red", linestyle=":", linewidth=1)
        else:
            for label in axes.legend(lines, list(curves), fontsize=8, frameon=False).get_texts():
                label.set_parse_math(False)  # Names come from the user's files.
    return figure
