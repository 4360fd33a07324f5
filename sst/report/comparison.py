"""A comparison's three reports: Markdown, CSV, and one HTML file with videos of failures."""

from pathlib import Path

from robot.episode_file import read_episode
from robot.observation import LEFT
from sst.files import atomic
from sst.report import comparison_tables as tables
from sst.report import media
from sst.report.templates import render

PAGE = "report.html"
_FAILURES_SHOWN = 3  # Of each cell, the first.


def write_reports(out: Path, result: tables.Result) -> None:
    def video(cell: tables.Result, trial: tables.Result) -> str:
        episode = read_episode(out / cell["folder"] / trial["file"])
        return media.video([episode.rgb(LEFT, step) for step in range(len(episode))], episode.info.rate_hz)

    page = render("comparison.html.jinja", result=result, tables=tables, video=video, shown=_FAILURES_SHOWN)
    texts = {PAGE: page, "report.md": tables.markdown(result), "report.csv": tables.spreadsheet(result)}
    for name, text in texts.items():
        with atomic(out / name) as partial:
            partial.write_bytes(text.encode(errors="replace"))


def summarise(result: tables.Result) -> str:
    blocks = [f"{task}\n{tables.markdown_table(result, task)}" for task in result["tasks"]]
    return "\n\n".join(
        [*blocks, f"The report is {Path(result['out'], PAGE)}, with report.md and report.csv beside it."]
    )
