"""What a laboratory puts under its endoscope: pads, boards, foam, drapes, meat and printed sheets on a table."""

import colorsys
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from robot.frames import make_pose
from surgical3d import anatomy
from surgical3d.piles import Pile, basin, random_turn
from surgical3d.surfaces import Colour, Material, Part, Surface, grid_surface, loft
from surgical3d.textures import random_texture

_SKINS = ((0.80, 0.45, 0.32), (0.75, 0.30, 0.28), (0.45, 0.22, 0.12), (0.85, 0.62, 0.48), (0.60, 0.10, 0.10))
_DRAPES = ((0.06, 0.22, 0.50), (0.05, 0.30, 0.22), (0.25, 0.48, 0.70), (0.75, 0.75, 0.72), (0.45, 0.04, 0.05))
_TABLES = ((0.03, 0.03, 0.03), (0.08, 0.06, 0.04), (0.45, 0.28, 0.14), (0.35, 0.36, 0.38), (0.75, 0.75, 0.72))


def _any_colour(rng: np.random.Generator) -> Colour:
    return colorsys.hsv_to_rgb(rng.random(), rng.uniform(0, 0.95), rng.uniform(0.1, 0.85))


def _dry(rng: np.random.Generator, colour: Colour, pattern: str, contrast: float) -> Material:
    """`contrast` is the most by which the pattern darkens the colour."""
    light = np.minimum(colour * np.exp(rng.normal(0, 0.12, 3)), 0.95)
    return Material(
        colour=tuple(light * (1 - contrast * rng.uniform(0.35, 1))),
        mottle_colour=tuple(light),
        vessel_colour=tuple(0.4 * light),
        vessels=contrast * rng.random(),
        roughness=rng.uniform(0.2, 0.6),
        gloss=rng.uniform(0.005, 0.04),
        bump=contrast * rng.uniform(0.02, 0.2),
        texture=random_texture(rng, pattern),
        tile_m=rng.uniform(0.05, 0.13),
        tile_offset=rng.random(),
    )


def _slab(half: np.ndarray, top: np.ndarray, material: Material) -> Surface:
    """A block that stands on z = 0, with half-widths `half` and a square grid of heights for its top."""
    inner = np.linspace(-0.98, 0.98, len(top))
    axis = np.concatenate([(-1.01, -1, -0.99), inner, (0.99, 1, 1.01)])
    heights = np.pad(np.pad(top, 2, "edge"), 1)
    heights[[1, -2]] *= 0.92
    heights[:, [1, -2]] *= 0.92
    points = np.dstack([np.stack(np.meshgrid(axis, axis, indexing="ij"), -1) * half, heights])
    return grid_surface(points, material, Part.BENCH)


def _lay(rng: np.random.Generator, pile: Pile, *surfaces: Surface) -> None:
    """Put surfaces on the table together, near the origin."""
    pose = make_pose((*rng.normal(0, 0.012, 2), 0), random_turn(rng, 0))
    for surface in surfaces:
        pile.add(surface.moved(pose))


def _suture_pad(rng: np.random.Generator, pile: Pile) -> None:
    """Silicone with raised ridges and cuts."""
    half = rng.uniform(0.03, 0.065, 2)
    x, y = np.meshgrid(*(np.linspace(-h, h, 72) for h in half), indexing="ij")
    top = np.full(x.shape, rng.uniform(0.005, 0.015))
    for centre in np.linspace(-0.7, 0.7, rng.integers(2, 6)) * half[0]:
        across = x - centre - rng.uniform(0, 0.004) * np.sin(y * rng.uniform(30, 150))
        ridge = rng.uniform(0.001, 0.008) * np.exp(-((across / rng.uniform(0.002, 0.005)) ** 2))
        cut = rng.uniform(0, 0.003) * np.exp(-((across / 0.0012) ** 2))
        top += (ridge - cut) * np.exp(-((y / half[1] / rng.uniform(0.5, 0.9)) ** 8))
    silicone = _dry(rng, tuple(rng.choice(_SKINS)), "parenchyma", 0.35)
    _lay(rng, pile, _slab(half, top, replace(silicone, roughness=rng.uniform(0.12, 0.4))))


def _peg_board(rng: np.random.Generator, pile: Pile) -> None:
    """A board with rows of posts."""
    half, thickness = rng.uniform(0.035, 0.06, 2), rng.uniform(0.003, 0.01)
    board = _slab(half, np.full((32, 32), thickness), _dry(rng, _any_colour(rng), "brushed", 0.4))
    radius, height = rng.uniform(1.2, 3.5), rng.uniform(8, 20)
    sections = [(0, radius, radius, 0), (height, radius, radius, 0)]
    post = replace(loft(sections, _dry(rng, _any_colour(rng), "parenchyma", 0.3)), part=Part.BENCH)
    xs, ys = np.linspace(-0.7, 0.7, 4) * half[0], np.linspace(-0.7, 0.7, rng.integers(2, 5)) * half[1]
    _lay(rng, pile, board, *(post.moved(make_pose((x, y, thickness))) for x in xs for y in ys))


def _foam(rng: np.random.Generator, pile: Pile) -> None:
    """Flat, or moulded into rows of peaks."""
    half = rng.uniform(0.025, 0.06, 2)
    x, y = (np.sin(np.linspace(-h, h, 56) * rng.uniform(200, 400)) for h in half)
    top = rng.uniform(0.008, 0.02) + max(rng.uniform(-0.004, 0.006), 0) * np.outer(x, y)
    _lay(rng, pile, _slab(half, top, _dry(rng, _any_colour(rng), "pores", 0.8)))


def _meat(rng: np.random.Generator, pile: Pile) -> None:
    """Pieces on a tray with a raised rim."""
    top = np.pad(np.full((36, 36), 0.002), 2, constant_values=rng.uniform(0.005, 0.014))
    tray = replace(_dry(rng, tuple(rng.choice(_TABLES)), "brushed", 0.4), roughness=0.2, gloss=rng.uniform(0.03, 0.3))
    _lay(rng, pile, _slab(rng.uniform(0.05, 0.08, 2), top, tray))
    for _ in range(rng.integers(1, 4)):
        material = anatomy.tissue(rng, str(rng.choice(["wall", "fascia", "liver", "bowel"])), 0.3)
        pile.scatter(anatomy.liver_lobe(rng, rng.uniform(0.016, 0.036), material), 0.018, 0.1)


def _sheet(rng: np.random.Generator, pile: Pile) -> None:
    """A chequerboard or a page, flat on the table or propped up."""
    paper = _dry(rng, (0.8, 0.8, 0.8), str(rng.choice(["chequer", "print"])), 0.15)
    side, ink = rng.uniform(0.05, 0.14), rng.uniform(0.9, 1.0) if rng.random() < 0.85 else 0.0
    paper = replace(paper, vessel_colour=(0.02, 0.02, 0.03), vessels=ink, tile_m=side, tile_offset=0.0)
    xy = np.stack(np.meshgrid(*2 * [np.linspace(-side / 2, side / 2, 32)]), -1)
    curl = rng.uniform(0, 0.0006) * anatomy.waves(rng, xy, 0.04, 1)
    sheet = grid_surface(np.dstack([xy, curl]), paper, Part.BENCH)
    pile.scatter(sheet, 0.01, rng.choice((0.0, 0.25)), softness=0)


def _clutter(rng: np.random.Generator, pile: Pile) -> None:
    """Beads, blocks and tubing."""
    for _ in range(rng.integers(0, 5)):
        material = _dry(rng, _any_colour(rng), str(rng.choice(["parenchyma", "pores", "weave"])), 0.5)
        shape = rng.integers(3)
        if shape == 0:
            thing = anatomy.lobe(rng, rng.uniform(0.002, 0.009), material)
        elif shape == 1:
            thing = _slab(rng.uniform(0.003, 0.012, 2), np.full((6, 6), rng.uniform(0.003, 0.012)), material)
        else:
            thing = anatomy.bowel(rng, rng.uniform(0.002, 0.005), material)
        pile.scatter(replace(thing, part=Part.BENCH), 0.025, 0.03, softness=0.1)


_SET_UPS: tuple[Callable[[np.random.Generator, Pile], None] | None, ...] = (
    *(_suture_pad, _suture_pad, _peg_board, _foam, _meat, _meat, _sheet, _sheet),
    None,
)


def bench(rng: np.random.Generator) -> Pile:
    """A table, bare or under a drape, with one set-up and a few loose things on it."""
    set_up = _SET_UPS[rng.integers(len(_SET_UPS))]
    if rng.random() < 0.5:
        material = _dry(rng, tuple(rng.choice(_DRAPES)), "weave", 0.7)
        folds = rng.uniform(0.0003, 0.003) if set_up else rng.uniform(0.002, 0.007)
    else:
        material, folds = _dry(rng, tuple(rng.choice(_TABLES)), str(rng.choice(["brushed", "parenchyma"])), 0.6), 0.0
    ground = basin(rng, material, Part.BENCH, rng.uniform(0.15, 0.22), 0.04, folds / 3, folds)
    pile = Pile(rng, ground.moved(make_pose((0, 0, -folds))))
    if set_up:
        set_up(rng, pile)
    _clutter(rng, pile)
    return pile
