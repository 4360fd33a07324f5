"""A comparison as tables. Runs' names stay text in Markdown and in a spreadsheet."""

import csv
import html
import io
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

Result = Mapping[str, Any]

# By key: the heading and the format.
MEASURES = {
    "time_s": ("Time (s)", ".1f"),
    "jerk_m_s3": ("Jerk (m/s³)", ".3f"),
    "latency_ms": ("Latency (ms)", ".1f"),
    "samples_seen": ("Samples seen", ","),
    "training_minutes": ("Training (min)", ".1f"),
}
_NOTHING = "\N{EN DASH}"


def preamble(result: Result) -> list[str]:
    devices = sorted({device for cell in result["cells"] for device in cell["devices"]})
    paragraphs = [
        f"These are simulated trials, not a real robot's. Every policy met the same {result['episodes']} scenes of "
        f"each task, from seed {result['seed']}, and none of them is a demonstration's.",
        result["remark"],
        "Stages give the trials that reached them, with 95% Wilson intervals. Time is the median of the successes. "
        "Jerk is the median trial's root mean square, of the tools' measured positions: lower is smoother, but a "
        "policy that stands still has none. The expert reads the simulator's state, and trembles and slips on purpose.",
        devices
        and f"Latency is the median real time of one prediction, on {'; '.join(devices)}. "
        "Simulated time stands still meanwhile, so it costs no policy a trial.",
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def cells_of(result: Result, task: str) -> list[Result]:
    return [cell for cell in result["cells"] if cell["task"] == task]


def headings(cell: Result) -> list[str]:
    return ["Policy", *map(str.capitalize, cell["stages"]), *(heading for heading, _ in MEASURES.values())]


def stage_text(stage: Result, episodes: int) -> str:
    low, high = stage["interval_95"]
    return f"{stage['successes']}/{episodes} ({100 * low:.0f}{_NOTHING}{high:.0%})"


def measure_texts(cell: Result) -> list[str]:
    return [_NOTHING if cell[key] is None else format(cell[key], form) for key, (_, form) in MEASURES.items()]


def cause(trial: Result) -> str:
    """Of a failure."""
    missed = next(stage for stage, reached in trial["stages"].items() if not reached)
    return trial["failure"] or f"out of time before {'the end' if missed == 'whole' else f'the {missed}'}"


def causes(cell: Result) -> str:
    return "; ".join(f"{text} ({count})" for text, count in Counter(map(cause, cell["failed"])).most_common())


def markdown_table(result: Result, task: str) -> str:
    cells = cells_of(result, task)
    rows = [headings(cells[0]), ["---", *["--:"] * (len(headings(cells[0])) - 1)]]
    for cell in cells:
        stages = [stage_text(stage, result["episodes"]) for stage in cell["stages"].values()]
        rows.append([_markdown_text(cell["name"]), *stages, *measure_texts(cell)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def markdown(result: Result) -> str:
    blocks = ["# Comparison in simulation", *map(_markdown_text, preamble(result))]
    for task, text in result["tasks"].items():
        blocks += [f"## {task}", text["goal"], markdown_table(result, task), f"**Simplified:** {text['simplified']}"]
        if failing := [cell for cell in cells_of(result, task) if cell["failed"]]:
            blocks += ["Failures:", "\n".join(f"- Of {_markdown_text(c['name'])}: {causes(c)}" for c in failing)]
    return "\n\n".join(blocks) + "\n"


def spreadsheet(result: Result) -> str:
    """CSV, with a row for each stage of each cell."""
    file = io.StringIO()
    writer, episodes = csv.writer(file), result["episodes"]
    writer.writerow(
        ["task", "policy", "stage", "successes", "episodes", "rate", "low_95", "high_95", *MEASURES, "simplified"]
    )
    for cell in result["cells"]:
        name = re.sub(r"^(?=[\s=+\-@])", "'", cell["name"])  # Or a spreadsheet would run it as a formula.
        rest = [*(cell[key] for key in MEASURES), result["tasks"][cell["task"]]["simplified"]]
        for stage, score in cell["stages"].items():
            rate = [score["successes"], episodes, score["successes"] / episodes, *score["interval_95"]]
            writer.writerow([cell["task"], name, stage, *rate, *rest])
    return file.getvalue()


def _markdown_text(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return re.sub(r"([\\`*_\[\]|~$])", r"\\\1", html.escape(printable, quote=False))
