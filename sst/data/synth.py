"""Write Surgical3D: random rendered stereo pairs with exact labels."""

import json
from functools import cache, partial
from pathlib import Path

from filelock import FileLock

from robot.camera import Size
from robot.errors import MALFORMED, InputError
from sst.data.pair_files import write_pair
from sst.files import write_json
from sst.parallel import map_jobs
from surgical3d.assets import Assets, load_assets
from surgical3d.scenes import random_pair

MAX_SIZE = (1080, 1920)


@cache
def _assets(folder: Path | None) -> Assets | None:
    return load_assets(folder) if folder else None


def _pair_folder(out: Path, seed: int, index: int) -> Path:
    return out / f"seed{seed}-{index:06d}"


def _make_pair(out: Path, seed: int, size: Size, assets: Path | None, scenes: str, index: int) -> None:
    write_pair(_pair_folder(out, seed, index), random_pair(seed, index, size, _assets(assets), scenes))


def _keep_recipe(out: Path, seed: int, size: Size, assets: Assets | None, scenes: str) -> None:
    """A seed's pairs in one folder are all made alike, whichever run or shard makes them."""
    path = out / f"seed{seed}.json"
    recipe = {"size": list(size), "assets": assets.digest if assets else None, "scenes": scenes}
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".recipe.lock"):
        if not path.exists():
            write_json(path, recipe)
    try:
        stored = {"scenes": "close"} | json.loads(path.read_bytes())
        other = [f"--{name}" for name in recipe if stored[name] != recipe[name]]
    except MALFORMED as error:
        raise InputError(f"{path} is damaged ({error!r}). Delete it.") from None
    if other:
        raise InputError(
            f"{out} holds pairs of this seed that were made with another {' and '.join(other)}: see {path.name}. "
            "Choose another --out or --seed."
        )


def synthesise(
    out: Path, indices: range, seed: int, size: Size, assets: Path | None, scenes: str, workers: int | None
) -> int:
    """Make those of a seed's pairs with these `indices` that `out` lacks, and return how many that was."""
    if not all(16 <= side <= most for side, most in zip(size, MAX_SIZE, strict=True)):
        raise InputError(
            f"--size is the height, then the width, from 16 16 to {MAX_SIZE[0]} {MAX_SIZE[1]}; not {size}."
        )
    _assets.cache_clear()
    _keep_recipe(out, seed, size, _assets(assets), scenes)
    missing = [index for index in indices if not _pair_folder(out, seed, index).exists()]
    make = partial(_make_pair, out, seed, size, assets, scenes)
    return sum(1 for _ in map_jobs(make, missing, "Rendering pairs", workers))
