"""Folders of stereo pairs: images named for their eye, or a folder of images for each eye."""

import mimetypes
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from robot.episode_notices import MISSING_EYE, UNREADABLE
from robot.errors import InputError
from robot.eye_alignment import Pair
from robot.observation import LEFT, RIGHT
from sst.data.checks.cameras import EYES, picture_findings
from sst.data.checks.episode import Checked
from sst.data.checks.film import WIDTH, spread, thumbnail, to_grey
from sst.data.checks.findings import IDENTICAL_EYES, Finding
from sst.data.checks.stereo import stereo_findings
from sst.data.checks.traces import Traces, side_by_side
from sst.data.stereo_video import open_recordings
from sst.depth_files import read_pair

_SAMPLED_PAIRS = 8
_EYE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_LABELS = re.compile("depth|disp|mask|occl")  # Pictures that are stored beside a pair.


def find_pair_folders(path: Path) -> list[Path]:
    """Those at or under `path`, also where one eye is missing."""
    found = []
    for parent, children, _ in os.walk(path):
        folder = Path(parent)
        eyes = [child.name for child in _eye_folders(folder).values()]
        if eyes or _named_pairs(folder):
            found.append(folder)
        children[:] = sorted(name for name in children if name not in eyes and not name.startswith((".", "__MACOSX")))
    return found


def check_pairs(folder: Path, calibration_files: Sequence[Path]) -> Checked:
    findings, pairs = [], []
    try:
        readers, unpaired = _readers(folder)
        if unpaired:
            more = f" ({len(unpaired)} such in all)" if len(unpaired) > 1 else ""
            message = f"The other eye of {unpaired[0].name} is missing{more}. Restore it, under the matching name."
            findings.append(Finding(MISSING_EYE, message, "blocking"))
        pairs = [readers[index]() for index in spread(np.arange(len(readers)), _SAMPLED_PAIRS)]
    except InputError as error:
        causes = {"the same picture": IDENTICAL_EYES, "for the other eye": MISSING_EYE}
        kind = next((kind for words, kind in causes.items() if words in str(error)), UNREADABLE)
        findings.append(Finding(kind, str(error), "blocking"))
    if pairs:
        left, right = (np.array([thumbnail(to_grey(rgb, WIDTH)) for rgb in eye]) for eye in zip(*pairs, strict=True))
        findings += picture_findings(left, right) or stereo_findings(pairs, None, calibration_files)
    traces = Traces(side_by_side(list(pairs[0]) if pairs else []))
    return Checked(folder, [replace(x, episode=str(folder)) for x in findings], None, traces)


def _readers(folder: Path) -> tuple[list[Callable[[], Pair]], list[Path]]:
    """What reads each pair, and the images or folders that have no other eye."""
    if len(eyes := _eye_folders(folder)) == 2:
        (recording,) = open_recordings([eyes[LEFT], eyes[RIGHT]], every_s=0)
        return [partial(recording.read, frame) for frame in recording.frames], []
    named = _named_pairs(folder)
    unpaired = [*eyes.values(), *(path for pair in named if len(pair) == 1 for path in pair.values())]
    return [partial(read_pair, pair[LEFT], pair[RIGHT]) for pair in named if len(pair) == 2], unpaired


def _eye_of(name: str) -> tuple[str, str] | None:
    """The eye that a name ends by naming, and the rest of the name."""
    name = name.lower()
    if not (words := list(_EYE.finditer(name))) or _LABELS.search(name) or name.startswith("."):
        return None
    word = max(words, key=lambda word: (len(word[0]) > 1, word.start()))
    return LEFT if word[0][0] == "l" else RIGHT, name[: word.start()] + name[word.end() :]


def _is_image(path: Path) -> bool:
    return (mimetypes.guess_type(path.name)[0] or "").startswith("image/")


def _eye_folders(folder: Path) -> dict[str, Path]:
    """The first of each eye's."""
    eyes: dict[str, Path] = {}
    for child in sorted(folder.glob("*/")):
        if (eye := _eye_of(child.name)) and any(map(_is_image, child.glob("*"))):
            eyes.setdefault(eye[0], child)
    return {eye: eyes[eye] for eye in EYES if eye in eyes}


def _named_pairs(folder: Path) -> list[dict[str, Path]]:
    pairs: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.glob("*")):
        if _is_image(path) and (eye := _eye_of(path.stem)):
            pairs.setdefault(eye[1], {})[eye[0]] = path
    return list(pairs.values())
