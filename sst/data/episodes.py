"""Finds and opens the episodes under a path, whatever their layout."""

import pkgutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from robot.calibration_files import read_calibration
from robot.episode import Episode, check_episode
from robot.episode_file import SUFFIX
from robot.episode_notices import BLOCKING, UNREADABLE, Notice, RecordingError
from robot.errors import InputError
from robot.observation import LEFT
from sst.data import layouts
from sst.data.layouts import Layout
from sst.data.reading import ReadSettings
from sst.data.selection import Selection, labels_of
from sst.progress import note


class Refused(NamedTuple):
    """An episode, or a whole dataset, that could not be read. The message names the file."""

    source: Path
    kind: str
    message: str


def open_episodes(
    path: Path,
    calibration_files: Sequence[Path] = (),
    settings: ReadSettings | None = None,
    tolerate: Collection[str] = (),
    select: Sequence[str] = (),
) -> list[Episode]:
    """Every episode at or under `path`, checked, in order of path. A calibration given here replaces their own.

    One that cannot be read is an error, and so is one with a `BLOCKING` notice whose kind is not in `tolerate`.
    Other notices are printed. `select` are the words of a `Selection`.
    """
    selection = Selection(select)
    found = [usable(episode, BLOCKING) for episode in scan_episodes(path, settings)]
    selection.check([labels_of(episode.info) for episode in found])
    chosen = (episode for episode in found if selection.takes(labels_of(episode.info)))
    episodes = [calibrated(usable(episode, tolerate), calibration_files) for episode in chosen]
    show_notices((episode.source, episode.info.notices) for episode in episodes)
    return episodes


def scan_episodes(path: Path, settings: ReadSettings | None = None) -> Iterator[Episode | Refused]:
    """The same episodes one at a time, whatever their notices, with a `Refused` for each that cannot be read.

    Raises only if `path` holds no recording at all.
    """
    for source, layout in find_sources(path):
        episodes = read_source(source, layout, settings or ReadSettings())
        if isinstance(episodes, Refused):
            yield episodes
        else:
            yield from (read_one(source, episodes, index) for index in range(len(episodes)))


def read_source(source: Path, layout: Layout, settings: ReadSettings) -> Sequence[Episode] | Refused:
    try:
        return layout.read(source, settings) or Refused(source, UNREADABLE, f"{source} holds no episodes.")
    except (InputError, OSError) as error:
        return refused(source, error)


def read_one(source: Path, episodes: Sequence[Episode], index: int) -> Episode | Refused:
    try:
        check_episode(episode := episodes[index])
    except (InputError, OSError) as error:
        return refused(source, error)
    return episode


def refused(source: Path, error: Exception) -> Refused:
    return Refused(source, error.kind if isinstance(error, RecordingError) else UNREADABLE, str(error))


def usable(found: Episode | Refused, tolerate: Collection[str] = ()) -> Episode:
    if isinstance(found, Refused):
        raise RecordingError(found.message, found.kind)
    if blocking := [x for x in found.info.notices if x.kind in BLOCKING and x.kind not in tolerate]:
        raise RecordingError(f"{found.source}: {' '.join(x.message for x in blocking)}", blocking[0].kind)
    return found


def calibrated(episode: Episode, files: Sequence[Path]) -> Episode:
    if not files or LEFT not in episode.cameras:
        return episode
    calibration = read_calibration(files, episode.rgb(LEFT, 0).shape[:2])
    return replace(episode, info=replace(episode.info, calibration=calibration))


def show_notices(episodes: Iterable[tuple[Path, Sequence[Notice]]]) -> None:
    """The first notice of each kind, and how many more there are."""
    first: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for source, notices in episodes:
        for notice in notices:
            first.setdefault(notice.kind, f"{source}: {notice.message}")
            counts[notice.kind] += 1
    for kind, message in first.items():
        note(message + (f" (And {counts[kind] - 1} more like it: see `sst-data check`.)" if counts[kind] > 1 else ""))


@cache
def all_layouts() -> tuple[Layout, ...]:
    modules = (import_module(f"{layouts.__name__}.{found.name}") for found in pkgutil.iter_modules(layouts.__path__))
    return tuple(module.LAYOUT for module in modules if hasattr(module, "LAYOUT"))


def layout_of(path: Path) -> Layout | None:
    return next((layout for layout in all_layouts() if layout.matches(path)), None)


def find_sources(path: Path) -> list[tuple[Path, Layout]]:
    """Each file or folder at or under `path` that is one episode or one dataset."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a folder of episodes, or one episode.")
    if not (sources := list(_find(path, set()))):
        raise InputError(f"{path} holds no episodes. Looked for {'; '.join(x.description for x in all_layouts())}.")
    return sources


def _find(path: Path, seen: set[Path]) -> Iterator[tuple[Path, Layout]]:
    """Links are followed, but what two of them reach is found once: it could otherwise both train and validate."""
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    if layout := layout_of(path):
        yield path, layout
    elif path.name.endswith(f"{SUFFIX}.partial"):
        note(f"Leaving out {path}: it is still being recorded, or was interrupted. To use it, drop '.partial'.")
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            if not child.name.startswith((".", "__MACOSX")):
                yield from _find(child, seen)
