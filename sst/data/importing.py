"""Recordings of any layout to a folder of SST's episode files, in parallel, and again only what is missing."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from robot.episode import Episode, check_episode
from robot.episode_file import SUFFIX, read_episode, write_episode
from robot.episode_hdf5 import open_hdf5
from robot.episode_notices import Notice
from robot.errors import InputError
from sst.data.conversion import Conversion
from sst.data.episodes import Refused, all_layouts, find_sources, read_one, read_source, refused, show_notices, usable
from sst.data.reading import ReadSettings
from sst.data.selection import Selection, labels_of
from sst.files import atomic, begin_folder, file_digest, write_json
from sst.parallel import map_jobs

RECIPE = "import.json"
_SIGNATURE = "source_signature"
IMPORTED, PRESENT, UNSELECTED = "imported", "already_there", "not_selected"


class _Job(NamedTuple):
    source: Path
    layout: int  # In `all_layouts()`.
    episode: int | None = None  # One of a dataset's episodes, or else everything in `source`.
    signature: str | None = None  # A dataset's, which is taken once.


class _Done(NamedTuple):
    source: Path
    status: str
    steps: int
    labels: Mapping[str, str]
    notices: Sequence[Notice]


def import_episodes(
    source: Path, out: Path, read: ReadSettings, conversion: Conversion, select: Sequence[str], workers: int | None
) -> dict[str, Any]:
    """Returns what `sst-data import --json` prints. An episode that fails is listed there, and stops no other."""
    if out.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(out.resolve()):
        raise InputError(f"{out} and {source} lie one inside the other. Give --out a folder apart from the recordings.")
    importer = _Importer(source, out, read, conversion, Selection(select))
    recipe = asdict(conversion) | {"calibration": sorted(map(file_digest, conversion.calibration))}
    recipe |= {f"read.{name}": value for name, value in asdict(read).items()}
    jobs = list(importer.jobs())
    begin_folder(out / RECIPE, recipe)
    try:
        with FileLock(out / ".lock", blocking=False):
            _claim(out, recipe)
            outcomes = [x for some in map_jobs(importer.run, jobs, "Importing", workers) for x in some]
    except Timeout:
        raise InputError(f"Another import is writing to {out}. Wait for it, or choose another --out.") from None
    finally:
        _episodes_of.cache_clear()
    done = [outcome for outcome in outcomes if isinstance(outcome, _Done)]
    failed = [outcome for outcome in outcomes if isinstance(outcome, Refused)]
    show_notices((outcome.source, outcome.notices) for outcome in done if outcome.status == IMPORTED)
    if not failed:  # What could not be read may be what was selected.
        importer.selection.check([outcome.labels for outcome in done])
    counts = Counter(outcome.status for outcome in done)
    return {
        "out": str(out),
        **{status: counts[status] for status in (IMPORTED, PRESENT, UNSELECTED)},
        "steps": sum(outcome.steps for outcome in done if outcome.status == IMPORTED),
        "failed": [{**outcome._asdict(), "source": str(outcome.source)} for outcome in failed],
    }


def _claim(out: Path, recipe: Mapping[str, Any]) -> None:
    """Settings bind a folder from its first episode on, so that an import that was refused can be put right."""
    if not any(out.rglob(f"*{SUFFIX}")):
        write_json(out / RECIPE, recipe)
    try:
        earlier = dict(json.loads((out / RECIPE).read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{out / RECIPE} is damaged. Give --out a new folder.") from None
    if changed := [name for name, value in json.loads(json.dumps(recipe)).items() if earlier.get(name) != value]:
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in changed)
        raise InputError(
            f"{out} holds episodes imported with another {flags}. Repeat the settings in its {RECIPE}, or give --out "
            "a new folder."
        )


@lru_cache(maxsize=1)
def _episodes_of(source: Path, layout: int, read: ReadSettings) -> Sequence[Episode] | Refused:
    return read_source(source, all_layouts()[layout], read)


@dataclass(frozen=True)
class _Importer:
    root: Path
    out: Path
    read: ReadSettings
    conversion: Conversion
    selection: Selection

    def jobs(self) -> Iterator[_Job]:
        claimed: dict[Path, Path] = {}
        for source, layout in find_sources(self.root):
            if (other := claimed.setdefault(target := self._target(source), source)) != source:
                raise InputError(f"{other} and {source} would both become {target}. Rename one, or import them apart.")
            number = all_layouts().index(layout)
            if layout.dataset and not isinstance(episodes := read_source(source, layout, self.read), Refused):
                signature = _signature(source)
                yield from (_Job(source, number, index, signature) for index in range(len(episodes)))
            else:
                yield _Job(source, number)

    def run(self, job: _Job) -> list[_Done | Refused]:
        try:
            signature = job.signature or _signature(job.source)
            if job.episode is None and _stored_signature(target := self._target(job.source)) == signature:
                return [self._done(job.source, PRESENT, read_episode(target))]
        except (InputError, OSError) as error:
            return [refused(job.source, error)]
        episodes = _episodes_of(job.source, job.layout, self.read)
        if isinstance(episodes, Refused):
            return [episodes]
        indices = range(len(episodes)) if job.episode is None else [job.episode]
        found = (read_one(job.source, episodes, index) for index in indices)
        return [x if isinstance(x, Refused) else self._store(x, job.source, signature) for x in found]

    def _store(self, episode: Episode, found_at: Path, signature: str) -> _Done | Refused:
        if not self.selection.takes(labels_of(episode.info)):
            return self._done(episode.source, UNSELECTED, episode)
        # A dataset's inner folders are not repeated, or the copy would be taken for that layout.
        target = self._target(found_at if episode.source == found_at else found_at / episode.source.name)
        try:
            stored = _stored_signature(target)
            if stored == signature:
                return self._done(episode.source, PRESENT, episode)
            check_episode(episode := self.conversion.apply(usable(episode)))
            if target.exists():
                if not _same(episode, read_episode(target)):
                    raise InputError(
                        f"{episode.source} is not what {target} was imported from: it has changed, or is another "
                        "recording of the same name. Delete that file to replace it, or give --out a new folder."
                    )
                return self._done(episode.source, PRESENT, episode)
            target.parent.mkdir(parents=True, exist_ok=True)
            with atomic(target) as partial:
                write_episode(partial, episode, {_SIGNATURE: signature})
        except (InputError, OSError) as error:
            return refused(episode.source, error)
        return self._done(episode.source, IMPORTED, episode)

    def _done(self, source: Path, status: str, episode: Episode) -> _Done:
        return _Done(source, status, len(episode), labels_of(episode.info), episode.info.notices)

    def _target(self, source: Path) -> Path:
        """The source's place under the root, with its whole name: a.bag and a converted a/ must not meet."""
        place = source.absolute().relative_to(self.root.absolute())
        place = place if place.name else Path(source.resolve().name)
        return self.out / place.with_name(place.name.removesuffix(SUFFIX) + SUFFIX)


def _signature(source: Path) -> str:
    """Changes whenever a file at or under `source` does. It also changes with a mere copy, which `_same` forgives."""
    digest = hashlib.sha256()
    for name, status in _files(source) if source.is_dir() else [(source.name, source.stat())]:
        digest.update(os.fsencode(f"{name} {status.st_size} {status.st_mtime_ns}\n"))
    return digest.hexdigest()


def _files(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_file():
            yield entry.name, entry.stat()
        elif entry.is_dir() and not entry.name.startswith("."):
            yield from _files(folder / entry.name)


def _stored_signature(target: Path) -> str | None:
    if not target.exists():
        return None
    with open_hdf5(target) as file:
        return file.attrs.get(_SIGNATURE)


def _same(ours: Episode, stored: Episode) -> bool:
    def facts(episode: Episode) -> tuple[object, ...]:
        return len(episode), sorted(episode.arms), sorted(episode.cameras), labels_of(episode.info)

    def numbers(episode: Episode) -> np.ndarray:
        parts = [x for name in sorted(episode.arms) for x in vars(episode.arms[name]).values() if x is not None]
        return np.concatenate([np.ravel(x) for x in (episode.time, *parts)])

    return (
        facts(ours) == facts(stored)
        and (a := numbers(ours)).shape == (b := numbers(stored)).shape
        and np.allclose(a, b, rtol=0, atol=1e-9)
        and all(
            x == y
            for name, z in ours.cameras.items()
            for x, y in zip(z.frames, stored.cameras[name].frames, strict=True)
        )
    )
