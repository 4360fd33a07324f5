"""Seeded damage to each kind of file that we parse. It must be read, or refused with an `InputError`.

SST_FUZZ sets the tries for each kind.
"""

import os
import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

import keypoint_sets as labels
import layout_files as layouts
import lerobot_files as lerobot
import pytest
import test_calibration_files as calibrations
from bag_files import write_session
from motion import known_motion

from robot.calibration_files import read_calibration
from robot.errors import InputError
from sst.checkpoint import load_checkpoint
from sst.data.episodes import open_episodes
from sst.data.keypoint_sets.reading import read_keypoint_set
from sst.data.pair_files import read_pair
from sst.data.reading import ReadSettings
from sst.dvrk.station import load_rig

TRIES = int(os.environ.get("SST_FUZZ", "8"))
FINDINGS = {"dvrk-data": [223], "policy": [70, 212, 293], "rig": [88]}  # Seeds that have ended in a traceback.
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


def recording(write, settings=None):
    return lambda folder: write(folder, known_motion()), lambda folder: open_episodes(folder, settings=settings)


def calibration(save):
    rig = calibrations.RIG
    return lambda folder: save(folder, rig), lambda folder: read_calibration(sorted(folder.iterdir()), rig.size)


def stored(name, read):
    return lambda folder: shutil.copytree(TESTS / "formats" / "1" / name, folder, dirs_exist_ok=True), read


KINDS = {
    "jhu": recording(layouts.write_indexed),
    "jhu-row-per-image": recording(layouts.write_row_per_image),
    "jigsaws": recording(layouts.write_jigsaws, JIGSAWS),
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
    files, escaped = sorted(path for path in tmp_path.rglob("*") if path.suffix in TEXT), {}
    for seed in [*range(TRIES), *FINDINGS.get(kind, ())]:
        rng = random.Random(seed)
        path = rng.choice(files)
        whole = path.read_bytes()
        path.write_bytes(damaged(whole, rng))
        try:
            with suppress(InputError):
                read(tmp_path)
        except Exception as error:
            escaped.setdefault(f"{path.suffix} {error!r:.100}", seed)
        path.write_bytes(whole)
    assert not escaped
