"""What the folders around a JHU episode say about it."""

import re
from pathlib import Path

from robot.episode_notices import LABEL_LEFT_OUT, Notice
from robot.errors import InputError
from sst.data.layouts.assembly import UNKNOWN, About
from sst.data.table import Table

_CLICKS = "clicked_point.csv"
_PHASE, _TISSUE = re.compile(r"\d+_\D|ACTUAL_CUTTING"), re.compile(r"tissue_(\d+)", re.I)


def about_episode(source: Path) -> About:
    """`source` is an episode's folder, or a long recording's table."""
    is_level = source.is_dir() or _PHASE.match(source.parent.name) or _TISSUE.fullmatch(source.parent.name)
    labels, notices = _folder_labels(source if is_level else source.parent), []
    if (source / _CLICKS).is_file():
        try:
            points = Table(source / _CLICKS, "x", "[xy]$").numbers(["x", "y"])
            if len(points) not in (1, 2):
                raise InputError(f"{source / _CLICKS} has {len(points)} points, not an entry and an exit.")
            labels |= {name: f"{x:g} {y:g}" for name, (x, y) in zip(("entry_px", "exit_px"), points, strict=False)}
        except InputError as error:
            notices.append(Notice(LABEL_LEFT_OUT, f"Leaving out the needle's points. {error}"))
    task = re.sub(r"^\d+_|_recovery$", "", labels.get("phase", UNKNOWN))
    return About(source, task, "ECM", labels, notices=notices)


def _folder_labels(episode_path: Path) -> dict[str, str]:
    """From `tissue_<N>/<k>_<phase>[_recovery]/[Corrections/]<episode>[_recovery]`, where any level may be absent."""
    *above, episode = episode_path.resolve().parts
    if above[-1].lower() == "corrections":
        above.pop()
    labels = {}
    for name in above[-2:]:
        if match := _TISSUE.fullmatch(name):
            labels["tissue"] = match[1]
    if not above[-1].lower().startswith("tissue_") and (labels or _PHASE.match(above[-1])):
        labels["phase"] = above[-1]
    recovery = any(name.lower().endswith("_recovery") for name in (above[-1], episode))
    return labels | {"recovery": str(recovery).lower()}
