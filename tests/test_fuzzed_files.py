"""Seeded damage to each kind of file that we parse. It must be read, or refused with an `InputError`.

SST_FUZZ sets the tries for each kind.
"""

import os
import random
import re
import shutil
from contextlib import suppress
from itertools import product
from pathlib import Path

import keypoint_sets as labels
import layout_files as layouts
import lerobot_files as lerobot
import pytest
import test_calibration_files as calibrations
from bag_files import write_bag, write_session
from motion import known_motion

from robot.calibration_files import read_calibration
from robot.episode_file import write_episode
from robot.errors import InputError
from sst.checkpoint import load_checkpoint
from sst.data.episodes import open_episodes
from sst.data.keypoint_sets.reading import read_keypoint_set
from sst.data.pair_files import read_pair
from sst.data.reading import ReadSettings
from sst.dvrk.station import load_rig

TRIES = int(os.environ.get("SST_FUZZ", "8"))
# Seeds that have ended in a traceback.
FINDINGS = {
    "dvrk-data": [223],
    "own": [14],
    "policy": [70, 212, 293],
    "rig": [88],
}
TESTS = Path(__file__).parent
TEXT = {".json", ".jsonl", ".yaml", ".yml", ".xml", ".ini", ".txt", ".csv"}
NASTY = [b"", b"0", b"-1", b"1e999", b"NaN", b"null", b"true", b"[]", b"{}", b'""', b'"x"', b"[[1]]", b"0.5", b"9" * 30]
NASTY += [b"\xff\x00", b"../..", b"[" * 3000]
PIECES = [rb"-?[\d.]+(e-?\d+)?", rb'"[^"\n]*"', rb"\w+", rb"\[[^][]*\]", rb"\{[^{}]*\}", rb".*\n", rb"[^\w\s]"]
JIGSAWS = ReadSettings(
    length_unit="m", angle_unit="rad", measured=("PSM2=kinematics:38-40,41-49,56", "PSM1=kinematics:57-59,60-68,75")
)


def damaged(content, rng):
    pieces = list(re.finditer(rng.choice(PIECES), content))
    if not pieces or rng.random() < 0.05:
        return content[: rng.randrange(len(content) + 1)]
    piece = pieces[int(len(pieces) * rng.random() ** 2)]  # Mostly early, where headers are.
    return content[: piece.start()] + rng.choice([*NASTY, piece[0] * 2, rng.choice(pieces)[0]]) + content[piece.end() :]


def scrambled(content, rng):
    if rng.random() < 0.1:
        return content[: rng.randrange(len(content))]
    content = bytearray(content)
    for _ in range(rng.choice([1, 4, 16])):
        depth = int(len(content) * rng.random() ** 3)  # Mostly at either end, where headers and indices are.
        content[rng.choice([depth, -1 - depth])] = rng.choice([0, 255, rng.randrange(256)])
    return content


def with_frames(episodes):
    return [episode.rgb(camera, len(episode) - 1) for episode in episodes for camera in episode.cameras]


def recording(write, settings=None):
    return lambda folder: write(folder, known_motion()), lambda folder: with_frames(
        open_episodes(folder, settings=settings)
    )


def bag(storage):
    return recording(lambda folder, motion: write_bag(folder / "a.bag", motion, storage=storage))


def calibration(save):
    rig = calibrations.RIG
    return lambda folder: save(folder, rig), lambda folder: read_calibration(sorted(folder.iterdir()), rig.size)


def stored(name, read):
    return lambda folder: shutil.copytree(TESTS / "formats" / "1" / name, folder, dirs_exist_ok=True), read


KINDS = {
    "jhu": recording(layouts.write_indexed),
    "jhu-row-per-image": recording(layouts.write_row_per_image),
    "jigsaws": recording(layouts.write_jigsaws, JIGSAWS),
    "own": recording(lambda folder, motion: write_episode(folder / "a.h5", motion)),
    **{kind: bag(kind) for kind in ("bag", "mcap", "db3")},
    "dvrk-data": recording(write_session),
    "lerobot-2": recording(lambda folder, motion: lerobot.write_lerobot(folder, [motion], "v2.1")),
    "lerobot-3": recording(lambda folder, motion: lerobot.write_lerobot(folder, [motion], "v3.0")),
    **{f"calibration-{save.__name__}": calibration(save) for save in calibrations.FORMATS},
    **{
        name: (getattr(labels, f"write_{name}"), read_keypoint_set)
        for name in ("yolo", "coco", "surgpose", "endovis", "surgical3d")
    },
    "pair": stored("pair", read_pair),
    "policy": stored("policy", load_checkpoint),
    "rig": (
        lambda folder: shutil.copy(TESTS.parent / "configs/dvrk.yaml", folder),
        lambda x: load_rig(x / "dvrk.yaml"),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_is_read_or_refused(kind, tmp_path):
    write, read = KINDS[kind]
    write(tmp_path)
    read(tmp_path)
    files, escaped = sorted(path for path in tmp_path.rglob("*") if path.is_file()), {}
    texts, others = ([path for path in files if (path.suffix in TEXT) == is_text] for is_text in (True, False))
    ways = [(chosen, damage) for chosen, damage in ((texts, damaged), (others, scrambled)) if chosen]
    for (chosen, damage), seed in product(ways, [*range(TRIES), *FINDINGS.get(kind, ())]):
        rng = random.Random(seed)
        path = rng.choice(chosen)
        whole = path.read_bytes()
        path.write_bytes(damage(whole, rng))
        try:
            with suppress(InputError):
                read(tmp_path)
        except Exception as error:
            escaped.setdefault(f"{path.suffix} {error!r:.100}", seed)
        path.write_bytes(whole)
    assert not escaped
