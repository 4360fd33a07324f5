"""An instrument's unpainted pieces, built once for each kind. Numbers are millimetres.

Every link runs along its own z. The shaft's and the wrist's frames lie on the pitch axis, y; a jaw's on its hinge, x.
"""

from dataclasses import replace
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from robot.kinematics import WRIST_LENGTH
from surgical3d.instruments.kinds import JAW_SIDES, Kind
from surgical3d.solids import UNPAINTED, bar, circle, joined, tube
from surgical3d.surfaces import Part, Surface, grid_surface

_HINGE = 1000 * WRIST_LENGTH
_SHAFT_STATIONS = np.array([-250, -190, -140, -100, -70, -45, -25, -10, 0])  # From the collar.
_X, _Y, _Z = np.eye(3)


class Link(IntEnum):
    SHAFT = 0
    WRIST = 1
    JAW_1 = 2
    JAW_2 = 3


_JAWS = tuple(zip((Link.JAW_1, Link.JAW_2), JAW_SIDES, strict=True))


class Piece(NamedTuple):
    link: Link
    finish: str
    surface: Surface


def _piece(link: Link, finish: str, part: Part, *solids: Surface) -> Piece:
    return Piece(link, finish, replace(joined(solids), part=part))


def _round(sections: list[tuple[float, float]], sides: int = 14) -> Surface:
    """On the link's axis, from (z, radius) sections."""
    return bar([(0, 0, z, radius, radius) for z, radius in sections], circle(sides))


def _pin(centre: np.ndarray, half_axis: np.ndarray, radius: float, sides: int = 10) -> Surface:
    return tube(np.array([centre - half_axis, centre + half_axis]) / 1000, radius / 1000, sides)


def _collar(kind: Kind) -> float:
    return -8.0 if kind.wristed else 1.0


def _shaft(kind: Kind) -> list[Piece]:
    radius, collar = kind.shaft_radius, _collar(kind)
    sleeve = [(z, 1.06 * radius) for z in (*_SHAFT_STATIONS[:5], -50)]
    return [
        _piece(Link.SHAFT, "shaft", Part.SHAFT, _round([(collar + z, radius) for z in _SHAFT_STATIONS])),
        _piece(Link.SHAFT, "sleeve", Part.SHAFT, _round([(collar + z, r) for z, r in sleeve])),
        _piece(Link.SHAFT, "print", Part.SHAFT, *_lettering(radius, collar - 6)),
    ]


def _lettering(radius: float, start: float) -> list[Surface]:
    """A line of made-up letters on each side of the shaft, in the strokes of a seven-segment display."""
    uprights = [(z, z + 0.35, low, low + 1.2) for z in (0, 1.25) for low in (-1.2, 0)]
    strokes = np.array([*uprights, *((0, 1.6, low, low + 0.35) for low in (-1.2, -0.17, 0.85))])
    rng, patches = np.random.default_rng(0), []
    for side, letter in np.ndindex(2, 8):
        for stroke in rng.permutation(strokes)[:4]:
            z, angle = np.meshgrid(start - 2.5 * letter - stroke[:2], side * np.pi + stroke[2:] / radius)
            points = np.dstack([(radius + 0.07) * np.cos(angle), (radius + 0.07) * np.sin(angle), z])
            patches.append(grid_surface(points / 1000, UNPAINTED))
    return patches


def _wrist(kind: Kind) -> list[Piece]:
    """A clevis on the shaft that holds a second one, with the pulleys and cables that drive the jaws."""
    radius, origin = kind.shaft_radius, np.zeros(3)
    base = _round([(_collar(kind), radius), (-4.2, radius), (-3.4, 0.9 * radius)])
    cheek = [(3.2, -4.2, 2.4, 0.6), (3.3, 0.6, 2.0, 0.55), (3.3, 2.0, 0.9, 0.5)]
    cheeks = [bar([(0, side * y, z, *half) for y, z, *half in cheek]) for side in JAW_SIDES]
    pulleys = [_pin(side * 1.85 * _Y, 0.7 * _Y, 2.5) for side in JAW_SIDES]
    cables = [_pin(np.array([2.5 * x, 1.85 * y, -0.2]), 3.6 * _Z, 0.3, 4) for x in JAW_SIDES for y in JAW_SIDES]
    body = bar([(0, 0, -2.4, 1.5, 0.9), (0, 0, 2.6, 2.8, 1.0), (0, 0, 3.2, 2.9, 2.5), (0, 0, 5.6, 2.8, 2.5)])
    fork = [(2.2, 5.6, 0.6, 2.4), (2.15, _HINGE + 0.8, 0.55, 1.9), (2.1, _HINGE + 2.1, 0.45, 0.8)]
    forks = [bar([(side * x, 0, z, *half) for x, z, *half in fork]) for side in JAW_SIDES]
    return [
        _piece(Link.SHAFT, "steel", Part.WRIST, base, *cheeks),
        _piece(Link.SHAFT, "fittings", Part.WRIST, *pulleys, *cables, _pin(origin, 4.0 * _Y, 0.85, 6)),
        _piece(Link.WRIST, "steel", Part.WRIST, body, *forks),
        _piece(Link.WRIST, "fittings", Part.WRIST, _pin(_HINGE * _Z, 2.85 * _X, 0.8, 6)),
    ]


def _head(kind: Kind) -> list[Piece]:
    """The rigid tube that holds the jaws of an instrument without a wrist."""
    radius = kind.shaft_radius
    head = _round([(_collar(kind), radius), (3, radius), (6, 2.6), (_HINGE + 1, 2.4)])
    return [
        _piece(Link.SHAFT, "steel", Part.JAWS, head),
        _piece(Link.SHAFT, "fittings", Part.JAWS, _pin((_HINGE - 0.5) * _Z, 2.6 * _X, 0.6, 6)),
    ]


def _jaw_sections(kind: Kind, side: int) -> np.ndarray:
    z, bend, gap, half_width, half_thickness = np.array(kind.jaw, float).T
    return np.column_stack([bend, side * (gap + half_thickness), z, half_width, half_thickness])


def _fenestrated(sections: np.ndarray, first: int, last: int) -> list[Surface]:
    rails = []
    for edge in (1, -1):
        rail = sections[first : last + 1].copy()
        rail[:, 0] += edge * (rail[:, 3] - 0.5)
        rail[:, 3] = 0.5
        rails.append(bar(rail, circle(6)))
    return [bar(sections[: first + 1]), *rails, bar(sections[last:])]


def _jaw(kind: Kind, link: Link, side: int) -> list[Piece]:
    sections = _jaw_sections(kind, side)
    if kind.blade and link == Link.JAW_2:
        return [_piece(link, "fittings", Part.JAWS, bar(sections * (1, 1, 1, 0.7, 1), circle(8)))]
    solids = _fenestrated(sections, *kind.window) if kind.window else [bar(sections)]
    trim = []
    if kind.wristed:
        trim.append(_pin(side * 0.78 * _X, 0.72 * _X, 2.6))
    if kind.blade:
        trim.append(bar(sections[1:] * (1, 0.25, 0.98, 1.1, 0.5)))
    elif kind.insulators:
        trim.append(bar([(0, side * 1.3, 1.4, 1.7, 1.3), (0, side * 1.15, 5.2, 2.1, 1.15)]))
    pieces = [_piece(link, "jaws", Part.JAWS, *solids)]
    return [*pieces, _piece(link, "trim", Part.JAWS, *trim)] if trim else pieces


@cache
def pieces(kind: Kind) -> tuple[Piece, ...]:
    middle = _wrist(kind) if kind.wristed else _head(kind)
    return (*_shaft(kind), *middle, *(piece for link, side in _JAWS for piece in _jaw(kind, link, side)))


@cache
def landmarks(kind: Kind) -> dict[str, list[tuple[Link, np.ndarray]]]:
    """Each keypoint is the mean of these points, which are in metres in their links' frames."""
    jaws = [(link, _jaw_sections(kind, side)[:, :3]) for link, side in _JAWS]
    middles = [(link, [np.interp(line[-1, 2] / 2, line[:, 2], axis) for axis in line.T]) for link, line in jaws]
    points: dict[str, list] = {
        "shaft": [(Link.SHAFT, (_collar(kind) - 10) * _Z)],
        "collar": [(Link.SHAFT, _collar(kind) * _Z)],
        "wrist": [(Link.WRIST, np.zeros(3))],
        "hinge": [(Link.JAW_1, np.zeros(3))],
        **{f"tip_{number}": [(link, line[-1])] for number, (link, line) in enumerate(jaws, 1)},
        "grip": middles,
    }
    return {name: [(link, np.divide(mm, 1000)) for link, mm in points[name]] for name in kind.keypoint_names}
