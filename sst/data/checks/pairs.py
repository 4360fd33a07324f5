"""Folders of stereo pairs: images named for their eye, or a folder of images for each eye."""

import mimetypes
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from robot.episode_notices import MISSING_EYE, UNREADABLE
from robot.errors import InputError
from robot.observation import LEFT, RIGHT
from sst.data.checks.cameras import picture_findings
from sst.data.checks.episode import Checked
from sst.data.checks.film import WIDTH, spread, thumbnail, to_grey
from sst.data.checks.findings import Finding
from sst.data.checks.stereo import stereo_findings
from sst.data.checks.traces import Traces, side_by_side
from sst.image_files import read_image

_SAMPLED_PAIRS = 8
_EYE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_LABELS = re.compile("depth|disp|mask|occl")  # Pictures that are stored beside a pair.


def find_pair_folders(path: Path) -> list[Path]:
    """Those at or under `path`, also where one eye is missing."""
    found = []
    for parent, children, _ in os.walk(path):
        if any(_eye_images(folder := Path(parent))):
            found.append(folder)
        children[:] = sorted(
            name
            for name in children
            if not name.startswith((".", "__MACOSX")) and not (_eye_of(name) and _images(folder / name))
        )
    return found


def check_pairs(folder: Path, calibration_files: Sequence[Path]) -> Checked:
    named: dict[tuple[str, str], dict[str, Path]] = {}
    for name, eye, path in _eye_images(folder):
        named.setdefault(name, {})[eye] = path
    findings, pairs = [], []
    if lone := [path for eyes in named.values() if len(eyes) == 1 for path in eyes.values()]:
        more = f" ({len(lone)} such in all)" if len(lone) > 1 else ""
        message = f"The other eye of {lone[0].relative_to(folder)} is missing{more}. Restore it, under a matching name."
        findings.append(Finding(MISSING_EYE, message, "blocking"))
    whole = [eyes for eyes in named.values() if len(eyes) == 2]
    for index in spread(np.arange(len(whole)), _SAMPLED_PAIRS):
        try:
            pairs.append((read_image(whole[index][LEFT]), read_image(whole[index][RIGHT])))
        except InputError as error:
            findings.append(Finding(UNREADABLE, str(error), "blocking"))
    if pairs:
        left, right = (np.array([thumbnail(to_grey(rgb, WIDTH)) for rgb in eye]) for eye in zip(*pairs, strict=True))
        findings += picture_findings(left, right) or stereo_findings(pairs, None, calibration_files)
    traces = Traces(side_by_side(list(pairs[0]) if pairs else []))
    return Checked(folder, [replace(x, episode=str(folder)) for x in findings], None, traces)


def _eye_images(folder: Path) -> Iterator[tuple[tuple[str, str], str, Path]]:
    """For each image of an eye: what it shares with the other eye's name, its eye, and its path."""
    for path in _images(folder):
        if found := _eye_of(path.stem):
            yield ("", found[1]), found[0], path
    for child in sorted(folder.glob("*")):
        if child.is_dir() and (found := _eye_of(child.name)):
            for path in _images(child):
                yield (found[1] + "/", _EYE.sub("", path.stem.lower())), found[0], path


def _eye_of(name: str) -> tuple[str, str] | None:
    """The eye that a name holds, and the rest of the name. A whole word counts before a letter, and then the last."""
    name = name.lower()
    if not (words := list(_EYE.finditer(name))) or _LABELS.search(name) or name.startswith("."):
        return None
    word = max(words, key=lambda word: (len(word[0]) > 1, word.start()))
    return LEFT if word[0][0] == "l" else RIGHT, name[: word.start()] + name[word.end() :]


def _images(folder: Path) -> list[Path]:
    named = (path for path in folder.glob("*") if not path.name.startswith("."))
    return sorted(path for path in named if (mimetypes.guess_type(path.name)[0] or "").startswith("image/"))
