"""JIGSAWS: a task's folder of trials, each a text file of kinematics and a video for each eye."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from robot import episode_notices as kinds
from robot.episode import CameraTrack, Episode
from robot.episode_notices import Notice, RecordingError
from robot.observation import LEFT, RIGHT
from sst.data.layouts import Layout, LazyEpisodes
from sst.data.layouts.assembly import About, make_episode
from sst.data.layouts.vectors import arms_from_vectors
from sst.data.reading import ReadSettings
from sst.data.table import MAX_BYTES, finite_or_nan
from sst.data.video_file import whole_video

RATE_HZ = 30.0
_TRIALS = Path("kinematics", "AllGestures")
_COLUMNS = 76
_MAX_SURPLUS = 90  # Frames or rows. Its videos run a little longer than its kinematics.
# The set does not say which PSM each is, so they keep its names.
_ARMS = ("SLAVE_LEFT=kinematics:38-40,41-49,56", "SLAVE_RIGHT=kinematics:57-59,60-68,75")


def _read(task: Path, settings: ReadSettings) -> Sequence[Episode]:
    trials = sorted((task / _TRIALS).glob("[!.]*.txt"))
    settings = replace(settings, measured=settings.measured or _ARMS)
    return LazyEpisodes([partial(_episode, task, trial, settings) for trial in trials])


def _episode(task: Path, trial: Path, settings: ReadSettings) -> Episode:
    rows = _kinematics(trial)
    paths = {eye: task / "video" / f"{trial.stem}_capture{n}.avi" for n, eye in enumerate((LEFT, RIGHT), 1)}
    videos = {eye: whole_video(path) for eye, path in paths.items() if path.exists()}
    counts = [len(rows), *map(len, videos.values())]
    steps, notices = min(counts), []
    found = f"has {len(rows)} rows, for " + " and ".join(f"{len(video)} {eye}" for eye, video in videos.items())
    if max(counts) - steps > _MAX_SURPLUS:
        raise RecordingError(f"{trial} {found} frames, so they cannot be paired. Copy them again.", kinds.UNPAIRED)
    if max(counts) > steps:
        notices.append(Notice(kinds.TRIMMED, f"It {found} frames. Leaving out those after the first {steps}."))
    labels = _labels(task, trial, notices)
    time = np.arange(steps) / RATE_HZ
    return make_episode(
        About(trial, trial.stem.rsplit("_", 1)[0].lower(), labels=labels, notices=notices),
        settings,
        time,
        arms_from_vectors(trial, {"kinematics": rows[:steps]}, settings),
        {eye: CameraTrack(video[:steps], time) for eye, video in videos.items()},
        rate_hz=RATE_HZ,
    )


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line that has any. Commas part words only where nothing else does."""
    if path.stat().st_size > MAX_BYTES:
        raise RecordingError(f"{path} is over {MAX_BYTES >> 30} GiB, too large for a file of JIGSAWS.")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            line = line.partition("#")[0].strip()
            words = re.split(r"[\s;]+" if re.search(r"[\s;]", line) else ",", line)
            if words := [word for word in (word.strip(',"') for word in words) if word]:
                yield number, words


def _kinematics(path: Path) -> np.ndarray:
    rows = []
    for number, words in _lines(path):
        rows.append(np.array([finite_or_nan(word) for word in words]))
        if np.isnan(rows[-1]).any():
            word = words[np.isnan(rows[-1]).argmax()][:40]
            raise RecordingError(f"{path}, line {number}: {word!r} is not a finite number. Copy the file again.")
        if len(words) != _COLUMNS:
            raise RecordingError(f"{path}, line {number}: {len(words)} numbers, not {_COLUMNS}. Copy the file again.")
    if len(rows) < 2:
        raise RecordingError(f"{path} has {len(rows)} rows, too few for an episode. Move it elsewhere.")
    return np.array(rows)


def _labels(task: Path, trial: Path, notices: list[Notice]) -> dict[str, str]:
    """A file of labels may be absent, but one that is there should say something of this trial."""
    code = trial.stem.rpartition("_")[2]
    labels = {"subject": code[:1], "trial": code[1:]}
    for path in [*sorted(task.glob("meta_file_*.txt")), task / "transcriptions" / trial.name]:
        if path.exists():
            labels |= (found := _gestures(path) if path.name == trial.name else _grades(path, trial.stem))
            notices += [] if found else [Notice(kinds.LABEL_LEFT_OUT, f"{path} has no labels for it.")]
    return labels


def _grades(path: Path, trial: str) -> dict[str, str]:
    for number, words in _lines(path):
        if words[0].lower() == trial.lower():
            if len(words) != 9 or words[1].upper() not in ("N", "I", "E") or np.isnan(finite_or_nan(words[2])):
                raise RecordingError(f"{path}, line {number}: expected a trial, a skill (N, I or E) and seven scores.")
            return {"skill": words[1].upper(), "score": f"{finite_or_nan(words[2]):g}"}
    return {}


def _gestures(path: Path) -> dict[str, str]:
    spans = []
    for number, words in _lines(path):
        if not (match := re.fullmatch(r"([0-9]+) ([0-9]+) (G[0-9]+)", " ".join(words).upper())):
            raise RecordingError(f"{path}, line {number}: expected a first frame, a last one and a gesture such as G1.")
        spans.append("{2}:{0}-{1}".format(*match.groups()))
    return {"gestures": " ".join(spans)} if spans else {}


LAYOUT = Layout("JIGSAWS task folders", lambda path: (path / _TRIALS).is_dir(), _read, dataset=True)
