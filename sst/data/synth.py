"""Write Surgical3D: random rendered stereo pairs with exact depth."""

from functools import partial
from pathlib import Path

from robot.camera import Size, size_text
from robot.errors import InputError
from sst.data.pair_files import read_pair, write_pair
from sst.parallel import map_jobs
from surgical3d.scenes import random_pair

MAX_SIZE = (1080, 1920)


def _pair_folder(out: Path, seed: int, index: int) -> Path:
    return out / f"seed{seed}-{index:06d}"


def _make_pair(out: Path, seed: int, size: Size, index: int) -> None:
    pair = random_pair(seed, index, size)
    write_pair(_pair_folder(out, seed, index), pair.images, pair.depths, pair.calibration)


def synthesise(out: Path, pairs: int, seed: int, size: Size, workers: int | None = None) -> int:
    """Make those of a seed's first `pairs` that `out` lacks, and return how many that was."""
    if not all(16 <= side <= most for side, most in zip(size, MAX_SIZE, strict=True)):
        raise InputError(
            f"--size is the height, then the width, from 16 16 to {MAX_SIZE[0]} {MAX_SIZE[1]}; not {size}."
        )
    first = _pair_folder(out, seed, 0)
    if first.exists() and (stored := read_pair(first)[2].size) != size:
        raise InputError(f"{out} holds {size_text(stored)} pairs of this seed. Choose another --out or --seed.")
    missing = [index for index in range(pairs) if not _pair_folder(out, seed, index).exists()]
    return len(list(map_jobs(partial(_make_pair, out, seed, size), missing, "Rendering pairs", workers)))
