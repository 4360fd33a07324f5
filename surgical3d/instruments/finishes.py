"""What an instrument is made of, from new and polished to dull and bloodstained."""

import numpy as np
from numpy.typing import ArrayLike

from surgical3d.instruments.kinds import Kind
from surgical3d.surfaces import Material

_BLOOD = np.array([0.14, 0.008, 0.006])


def random_finishes(kind: Kind, rng: np.random.Generator) -> dict[str, Material]:
    """By the names that the pieces use. An instrument has no print or sleeve if there is no finish for it."""
    blood = rng.uniform(0.3, 1.0) if rng.random() < 0.35 else 0.0
    tint = 1 + rng.normal(0, 0.05) * np.array([1, 0, -1])

    def finish(colour: ArrayLike, roughness: float, gloss: float, stain: float, bump: float = 0.04) -> Material:
        clean, wear = tint * colour, rng.uniform(0.05, 0.4)
        return Material(
            tuple((1 + wear) * clean),
            tuple((1 - stain) * (1 - wear) * clean + stain * _BLOOD),
            tuple(_BLOOD),
            vessels=stain,
            roughness=roughness,
            gloss=gloss,
            bump=bump,
            tile_m=rng.uniform(0.03, 0.08),
            tile_offset=rng.random(),
        )

    level, polish = np.exp(rng.uniform(np.log(0.025), np.log(0.3))), rng.random()

    def steel(shade: float, stain: float) -> Material:
        return finish(shade * level, 0.42 - 0.26 * polish, 0.08 + 0.17 * polish, stain, rng.uniform(0.03, 0.12))

    shaft = rng.uniform(0.006, 0.04) if rng.random() < 0.75 else rng.uniform(0.05, 0.2)
    finishes = {
        "shaft": finish(shaft, rng.uniform(0.2, 0.55), rng.uniform(0.008, 0.045), 0.25 * blood),
        "steel": steel(1.0, 0.6 * blood),
        "fittings": steel(rng.uniform(0.25, 0.7), 0.8 * blood),
        "jaws": steel(rng.uniform(0.7, 1.3), blood),
        "trim": steel(rng.uniform(0.5, 1.0), blood),
    }
    if kind.insulators:
        finishes["trim"] = finish(kind.insulators[rng.integers(len(kind.insulators))], 0.35, 0.04, 0.7 * blood)
    if rng.random() < 0.5:
        finishes["print"] = finish(rng.uniform(0.3, 0.7), 0.5, 0.02, 0.25 * blood)
    if rng.random() < 0.2:
        finishes["sleeve"] = steel(rng.uniform(0.4, 1.0), 0.2 * blood)
    return finishes
