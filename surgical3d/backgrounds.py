"""Random still scenes, in a body or on a bench, for an endoscope that looks down at the origin.

They fill the view of one that is 42 to 120 mm away and at least 40 degrees above z = 0, and stay 25 mm clear of it.
"""

from dataclasses import replace

import numpy as np

from robot.frames import rotation_from_vector
from surgical3d import anatomy, phantoms
from surgical3d.assets import Assets
from surgical3d.piles import Pile, basin, random_turn
from surgical3d.surfaces import Material, Part, Surface

_ORGANS = [kind for kind in anatomy.TISSUES if kind != "blood"]


def _tissue(rng: np.random.Generator, *kinds: str) -> Material:
    """One of `kinds`, and now and then in the pattern of another tissue."""
    material = anatomy.tissue(rng, kinds[rng.integers(len(kinds))], variety=0.28)
    if rng.random() < 0.15:
        return replace(material, texture=anatomy.tissue(rng, str(rng.choice(_ORGANS))).texture)
    return material


def _cavity(rng: np.random.Generator, *kinds: str, relief: float = 0.005) -> Pile:
    shape = rng.uniform((0.03, 0.15, 0.2 * relief, 0), (0.06, 0.17, relief, 0.8 * relief))
    return Pile(rng, basin(rng, _tissue(rng, *kinds), Part.TISSUE, *shape))


def _add_fat(rng: np.random.Generator, pile: Pile, count: int, spread: float) -> None:
    material = _tissue(rng, "fat")
    for _ in range(count):
        pad = anatomy.fat_pad(rng, rng.uniform(0.016, 0.04), replace(material, tile_offset=rng.random()))
        pile.scatter(pad, spread, 0.1, softness=1)


def _add_bowel(rng: np.random.Generator, pile: Pile, count: int) -> None:
    """Loops that lie roughly side by side."""
    material, radius = _tissue(rng, "bowel", "bowel", "peritoneum", "mesentery"), rng.uniform(0.009, 0.017)
    turn = random_turn(rng, 0)
    for place in rng.permutation(count) - (count - 1) / 2:
        look = replace(material, tile_offset=rng.random())
        loop = anatomy.bowel(rng, radius * rng.uniform(0.85, 1.15), look)
        xy = turn[:2, :2] @ rng.normal((0, 1.5 * radius * place), (0.02, 0.003))
        pile.drop(loop, xy, turn @ rotation_from_vector(rng.normal(0, (0.1, 0.05, 0.3))), 0.9)


def _liver(rng: np.random.Generator) -> Pile:
    pile = _cavity(rng, "mesentery", "fat", "wall", "peritoneum")
    _add_fat(rng, pile, int(rng.integers(0, 2)), 0.03)
    _add_bowel(rng, pile, int(rng.integers(0, 3)))
    size, turn, material = rng.uniform(0.035, 0.065), random_turn(rng, 0.12), _tissue(rng, "liver")
    along, outwards, edge = turn[:2, 0], turn[:2, 1], rng.normal(0, 0.01, 2)
    bladder = anatomy.gallbladder(rng, rng.uniform(0.008, 0.015), _tissue(rng, "gallbladder", "gallbladder", "fascia"))
    crosswise = turn @ rotation_from_vector((0, 0, rng.normal(np.pi / 2, 0.4)))
    drops = [
        (anatomy.liver_lobe(rng, size, material), edge - rng.uniform(0.3, 0.9) * size * outwards, turn, 0.6),
        (bladder, edge + rng.uniform(0, 0.015) * outwards, crosswise, 0.8),
    ]
    if rng.random() < 0.5:
        beside = edge + size * (rng.choice((-1.2, 1.2)) * along - 0.6 * outwards)
        pile.drop(anatomy.liver_lobe(rng, 0.8 * size, material), beside, turn)
    for index in rng.permutation(2):
        pile.drop(*drops[index])
    return pile


def _bowel(rng: np.random.Generator) -> Pile:
    pile = _cavity(rng, "mesentery", "mesentery", "fat")
    _add_fat(rng, pile, int(rng.integers(0, 2)), 0.03)
    _add_bowel(rng, pile, int(rng.integers(5, 10)))
    return pile


def _fat(rng: np.random.Generator) -> Pile:
    pile = _cavity(rng, "fat", "fat", "mesentery", "wall")
    _add_bowel(rng, pile, int(rng.integers(0, 2)))
    _add_fat(rng, pile, int(rng.integers(2, 5)), 0.028)
    return pile


def _wall(rng: np.random.Generator) -> Pile:
    """Mostly one sheet, with organs that bulge through it and bands that stand off it."""
    pile = _cavity(rng, "wall", "fascia", "peritoneum", "peritoneum", "mesentery", relief=0.009)
    for _ in range(rng.integers(0, 3)):
        organ = anatomy.liver_lobe(rng, rng.uniform(0.02, 0.045), _tissue(rng, "kidney", "bowel", "peritoneum"))
        pile.scatter(organ, softness=1)
    for _ in range(rng.integers(0, 3)):
        pile.scatter(anatomy.membrane(rng, rng.uniform(0.025, 0.06), _tissue(rng, "fascia", "peritoneum")))
    return pile


def _mixture(rng: np.random.Generator) -> Pile:
    pile = _cavity(rng, *_ORGANS, relief=0.007)
    _add_fat(rng, pile, int(rng.integers(0, 2)), 0.03)
    _add_bowel(rng, pile, int(rng.integers(0, 3)))
    for _ in range(rng.integers(2, 7)):
        pile.scatter(anatomy.lobe(rng, rng.uniform(0.007, 0.026), _tissue(rng, *_ORGANS)))
    if rng.random() < 0.4:
        pile.scatter(anatomy.membrane(rng, rng.uniform(0.025, 0.05), _tissue(rng, "fascia", "wall")))
    return pile


def _patches(rng: np.random.Generator, surface: Surface, material: Material) -> Surface:
    """A film that dips in and out of a surface, so that the colour changes where the depth does not."""
    cover = anatomy.waves(rng, surface.vertices, rng.uniform(0.015, 0.04), 1)
    cover += 0.2 * anatomy.waves(rng, surface.vertices, 0.008, 1) - rng.uniform(0.8, 1.5)
    cover[np.linalg.norm(surface.vertices[:, :2], axis=1) > 0.1] = -1
    outwards = surface.normals * np.sign(surface.normals[surface.vertices[:, 2].argmax(), 2] + 1e-9)
    faces = surface.faces[(cover[surface.faces, 0] > 0).any(1)]
    return replace(surface, vertices=surface.vertices + 0.0003 * cover * outwards, faces=faces, material=material)


def _body(rng: np.random.Generator) -> Pile:
    pile = (_liver, _liver, _bowel, _bowel, _fat, _wall, _wall, _mixture)[rng.integers(8)](rng)
    for index in rng.permutation(len(pile.surfaces))[: rng.integers(0, 3)]:
        film = _patches(rng, pile.surfaces[index], _tissue(rng, "blood", "blood", "fascia", "fat", "peritoneum"))
        if len(film.faces):
            pile.surfaces.append(film)
    return pile


def _add_assets(rng: np.random.Generator, pile: Pile, assets: Assets) -> None:
    """The user's pictures on most of the tissues, and their meshes on top."""
    looks = [assets.textured(rng, _tissue(rng, *_ORGANS)) for _ in range(2 if assets.pictures else 0)]
    for index, surface in enumerate(pile.surfaces):
        if looks and surface.part == Part.TISSUE and rng.random() < 0.7:
            pile.surfaces[index] = replace(surface, material=looks[rng.integers(2)])
    for _ in range(rng.integers(1, 3) if assets.scans else 0):
        organ = assets.organ(rng, rng.uniform(0.02, 0.06), assets.textured(rng, _tissue(rng, *_ORGANS)))
        either_way_up = rotation_from_vector((np.pi * rng.integers(2), 0, 0))
        pile.drop(organ, rng.normal(0, 0.015, 2), random_turn(rng, 0.3) @ either_way_up, softness=0.3)


def _headroom(points: np.ndarray) -> float:
    """How far points can rise before they come too near an endoscope. The walls are beyond its reach."""
    radius = np.hypot(points[:, 0], points[:, 1])
    ceiling = np.maximum(0.001, 0.84 * radius - 0.064)
    return float((ceiling - points[:, 2])[radius < 0.14].min())


def random_background(rng: np.random.Generator, assets: Assets | None = None, benches: float = 0.25) -> list[Surface]:
    """`benches` is the share of the scenes that are on a bench. Nine in ten draw on `assets`."""
    pile = phantoms.bench(rng) if rng.random() < benches else _body(rng)
    if assets and rng.random() < 0.9:
        _add_assets(rng, pile, assets)
    lift = np.array([0, 0, _headroom(np.concatenate([surface.vertices for surface in pile.surfaces]))])
    return [replace(surface, vertices=surface.vertices + lift) for surface in pile.surfaces]
