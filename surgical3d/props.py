"""Small things to handle: pegs, suture needles, thread and the clutter of a bench. Each lies about the origin."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from surgical3d.solids import bar, circle, joined, sweep, tube
from surgical3d.surfaces import Colour, Material, Part, Surface, grid_surface, loft

# Violet, blue, black, green, and undyed synthetic and gut.
_SUTURES = np.array(
    [
        (0.1, 0.03, 0.22),
        (0.02, 0.1, 0.45),
        (0.012, 0.012, 0.012),
        (0.03, 0.22, 0.12),
        (0.7, 0.68, 0.6),
        (0.45, 0.3, 0.1),
    ]
)
_BEANS = np.array([(0.02, 0.015, 0.015), (0.16, 0.025, 0.02), (0.12, 0.06, 0.025), (0.65, 0.55, 0.35)])
_THREAD_STEP_M = 0.0012


def _painted(surface: Surface, part: Part, colour: ArrayLike, roughness: float, gloss: float = 0.04) -> Surface:
    rgb = np.full(3, colour)
    material = Material(tuple(1.1 * rgb), tuple(0.9 * rgb), roughness=roughness, gloss=gloss, bump=0.03, tile_m=0.04)
    return replace(surface, material=material, part=part)


def _arc(radius: float, angles: np.ndarray) -> np.ndarray:
    return radius * np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])


def peg(radius: float, height: float, colour: Colour) -> Surface:
    """A plastic cylinder about its centre."""
    sections = [(1000 * height * z, 1000 * radius, 1000 * radius, 0) for z in (-0.5, -0.45, 0.45, 0.5)]
    return replace(loft(sections, Material(colour, colour, roughness=0.35), sides=14), part=Part.PEG)


def needle(rng: np.random.Generator) -> Surface:
    """Three eighths or half of a circle in the xy plane, 10 to 26 mm long.

    Its tail, where the thread attaches, is at the origin. The needle leaves it along -x, and the thread along +x.
    """
    length, turn = rng.uniform(0.010, 0.026), rng.choice([0.75, 1.0]) * np.pi
    along = np.linspace(0, 1, 15)
    path = _arc(length / turn, np.pi / 2 + turn * along)
    radii = (0.00015 + 0.011 * length) * np.interp(along, (0, 0.75, 0.93, 1), (1, 1, 0.6, 0.1))
    wire = tube(path - path[0], radii, 6)
    return _painted(wire, Part.NEEDLE, rng.uniform(0.1, 0.5), rng.uniform(0.2, 0.4), gloss=0.35)


def thread(rng: np.random.Generator, path: np.ndarray) -> Surface:
    """A suture 0.25 to 0.6 mm across through (N, 3) points, which should be a millimetre or two apart."""
    strand = tube(path, rng.uniform(0.00025, 0.0006) / 2, 5)
    return _painted(strand, Part.THREAD, rng.choice(_SUTURES) * rng.uniform(0.7, 1.2), rng.uniform(0.3, 0.6))


def random_thread_path(rng: np.random.Generator, start: ArrayLike) -> np.ndarray:
    """(N, 3): 50 to 150 mm of loose loops that leave `start` along +x and rise up to 3 mm above it."""
    along = np.arange(0, rng.uniform(0.05, 0.15), _THREAD_STEP_M)

    def wave(shortest: float, longest: float) -> np.ndarray:
        return np.sin(2 * np.pi * (along / rng.uniform(shortest, longest) + rng.random()))

    curvature = rng.normal(0, 50) + rng.uniform(40, 170) * wave(0.06, 0.16) + rng.uniform(0, 80) * wave(0.02, 0.05)
    steps = _arc(_THREAD_STEP_M, _THREAD_STEP_M * (curvature.cumsum() - curvature[0]))
    path = steps.cumsum(0) - steps
    path[:, 2] = rng.uniform(0.0005, 0.003) * np.sin(np.pi * along / rng.uniform(0.03, 0.07)) ** 2
    return path + start


def _plastic(rng: np.random.Generator, surface: Surface) -> Surface:
    return _painted(surface, Part.BENCH, 0.02 + 0.7 * rng.random(3) ** 2, rng.uniform(0.25, 0.6))


def _bean(rng: np.random.Generator) -> Surface:
    angle = np.linspace(0.15, np.pi - 0.15, 9)
    length = rng.uniform(0.003, 0.007)
    centres = length * np.column_stack([np.cos(angle), rng.uniform(0, 0.2) * np.sin(angle) ** 2, 0 * angle])
    half_axes = length * rng.uniform(0.55, 0.75) * np.sin(angle)[:, None, None] * np.array([(0, 1, 0), (0, 0, 0.8)])
    return _painted(sweep(centres, half_axes, circle(10)), Part.BENCH, rng.choice(_BEANS), rng.uniform(0.2, 0.5))


def _hoop(radius: float, half_wall: float, half_height: float, outline: np.ndarray, sides: int) -> Surface:
    outwards = _arc(1, np.linspace(0, 2 * np.pi, sides + 1))
    half_axes = np.stack([half_wall * outwards, np.broadcast_to((0, 0, half_height), outwards.shape)], 1)
    return sweep(radius * outwards, half_axes, outline)


def _ring(rng: np.random.Generator) -> Surface:
    wall = rng.uniform(0.0006, 0.0015)
    return _plastic(rng, _hoop(rng.uniform(0.003, 0.008), wall, wall * rng.uniform(1, 2), circle(8), 18))


def _block(rng: np.random.Generator) -> Surface:
    """A prism of three, four or six sides."""
    radius, half_height = rng.uniform(3, 8), rng.uniform(1.5, 4)
    corners = circle(rng.choice([3, 4, 6]))
    # Two points close to each corner keep the faces flat to the light.
    outline = np.stack([0.94 * corners + 0.06 * np.roll(corners, turn, 0) for turn in (1, -1)], 1).reshape(-1, 2)
    return _plastic(rng, bar([(0, 0, z, radius, radius) for z in (-half_height, half_height)], outline))


def _gauze(rng: np.random.Generator) -> Surface:
    """A crumpled swab, clean or bloodstained."""
    flat = np.dstack(np.meshgrid(*[np.linspace(-1, 1, 15)] * 2))
    folds = np.sin(flat @ rng.normal(0, 3, (2, 8)) + rng.uniform(0, 2 * np.pi, 8)) @ rng.normal(0, 0.0005, (8, 3))
    points = np.dstack([flat * rng.uniform(0.006, 0.016, 2), np.zeros(flat.shape[:2])]) + folds
    stain = (0.4, 0.03, 0.03) if rng.random() < 0.4 else (0.55, 0.53, 0.48)
    cloth = Material((0.75, 0.73, 0.68), stain, roughness=0.8, gloss=0.01, bump=0.4, tile_m=0.03)
    return grid_surface(points, replace(cloth, tile_offset=rng.random()), Part.BENCH)


def _clip(rng: np.random.Generator) -> Surface:
    """A ligating clip of metal or white polymer."""
    length, opening = rng.uniform(5, 11), rng.uniform(0.05, 0.35)
    leg = length * np.array([(-0.5, 0, 0), (-0.25, 0.7 * opening, 0), (0.1, opening, 0), (0.5, opening, 0)]) / 1000
    legs = joined([tube(leg * (1, side, 1), length / 18000, 6) for side in (1, -1)])
    colour, gloss = (0.2, 0.35) if rng.random() < 0.5 else ((0.7, 0.68, 0.58), 0.04)
    return _painted(legs, Part.BENCH, colour, 0.3, gloss)


def clutter(rng: np.random.Generator) -> Surface:
    """A bean, ring, block, swab or clip, which lies flat in the xy plane."""
    makers = (_bean, _ring, _block, _gauze, _clip)
    return makers[rng.integers(len(makers))](rng)
