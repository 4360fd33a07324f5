"""Finds and opens the episodes under a path, whatever their layout."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from robot.calibration_files import read_calibration
from robot.episode import Episode, check_episode
from robot.episode_file import SUFFIX, read_episode
from robot.errors import InputError
from robot.observation import LEFT
from sst.data.jhu import is_jhu_episode, read_jhu_episode
from sst.data.reading import ReadSettings
from sst.progress import note


class Layout(NamedTuple):
    description: str
    matches: Callable[[Path], bool]  # Whether a file or folder is one episode, or one dataset.
    read: Callable[[Path, ReadSettings], Sequence[Episode]]  # A dataset's are read only as they are indexed.


LAYOUTS = (
    Layout(
        "SST's .h5 files",
        lambda path: path.suffix == SUFFIX and not path.is_dir(),
        lambda path, _: [read_episode(path)],
    ),
    Layout("JHU folders with an ee_csv.csv", is_jhu_episode, lambda path, _: [read_jhu_episode(path)]),
)


def open_episodes(
    path: Path, calibration_files: Sequence[Path] = (), settings: ReadSettings | None = None
) -> list[Episode]:
    """Every episode at or under `path`, checked, in order of path. A calibration given here replaces their own."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a folder of episodes, or one episode.")
    calibration_for = cache(partial(read_calibration, calibration_files))
    episodes = []
    for episode in (
        x for source, layout in _find(path, set()) for x in layout.read(source, settings or ReadSettings())
    ):
        check_episode(episode)
        if calibration_files:
            calibration = calibration_for(episode.rgb(LEFT, 0).shape[:2])
            episode = replace(episode, info=replace(episode.info, calibration=calibration))
        episodes.append(episode)
    if not episodes:
        raise InputError(f"{path} holds no episodes. Looked for {' and '.join(x.description for x in LAYOUTS)}.")
    return episodes


def _find(path: Path, seen: set[Path]) -> Iterator[tuple[Path, Layout]]:
    """Links are followed, but what two of them reach is found once: it could otherwise both train and validate."""
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    if layout := next((layout for layout in LAYOUTS if layout.matches(path)), None):
        yield path, layout
    elif path.name.endswith(f"{SUFFIX}.partial"):
        note(f"Leaving out {path}: it is still being recorded, or was interrupted. To use it, drop '.partial'.")
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            if not child.name.startswith((".", "__MACOSX")):
                yield from _find(child, seen)
