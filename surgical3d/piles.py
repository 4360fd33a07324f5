"""The ground of a scene, and things dropped on it one after another."""

from dataclasses import replace

import cv2
import numpy as np

from robot.frames import make_pose, rotation_from_vector
from surgical3d.anatomy import waves
from surgical3d.surfaces import Material, Part, Surface, grid_surface

_CELLS, _CELL_M = 64, 0.004


def basin(
    rng: np.random.Generator, material: Material, part: Part, flat: float, bend: float, relief: float, ridges: float
) -> Surface:
    """Level as far as `flat` from the origin, then curving up with radius `bend` into a wall above any view.

    `relief` is the height of its broad lumps, and `ridges` that of its folds.
    """
    axis = np.sinh(np.linspace(-2.8, 2.8, 68)) / np.sinh(2.8) * (flat + 0.6 * bend + 0.27)
    uv = np.stack(np.meshgrid(axis, axis), -1)
    along = np.linalg.norm(uv, axis=-1)
    angle = np.clip((along - flat) / bend, 0, np.pi / 2)
    radius = np.minimum(along, flat) + bend * np.sin(angle)
    heights = bend * (1 - np.cos(angle)) + np.maximum(along - flat - bend * np.pi / 2, 0)
    turned = uv @ random_turn(rng, 0)[:2, :2]
    folds = waves(rng, turned * (1, rng.uniform(0.1, 0.6)), rng.uniform(0.011, 0.025), 1)[..., 0]
    heights += relief * waves(rng, uv, rng.uniform(0.02, 0.05), 1)[..., 0]
    heights += ridges * rng.choice((-1, 1)) * np.sqrt(folds**2 + 0.1) / (1 + (along / 0.12) ** 4)
    points = np.dstack([uv * (radius / along)[..., None], heights])
    return replace(grid_surface(points, material, part), uv=turned.reshape(-1, 2) + 1)


def random_turn(rng: np.random.Generator, tilt: float) -> np.ndarray:
    """Any turn about z, after a lean of about `tilt` radians."""
    lean, spin = rotation_from_vector([(*rng.normal(0, tilt, 2), 0), (0, 0, rng.uniform(0, 2 * np.pi))])
    return spin @ lean


def _cells(points: np.ndarray) -> np.ndarray:
    """Where points are on the height map, as fractional (column, row)."""
    return np.clip(points[:, :2] / _CELL_M + (_CELLS - 1) / 2, 0, _CELLS - 1).astype(np.float32)


def _read(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    columns, rows = _cells(points).T
    left, top = np.minimum(columns.astype(int), _CELLS - 2), np.minimum(rows.astype(int), _CELLS - 2)
    upper, lower = (image[r, left] + (columns - left) * (image[r, left + 1] - image[r, left]) for r in (top, top + 1))
    return upper + (rows - top) * (lower - upper)


class Pile:
    """Surfaces on a ground, with a map of how high they reach."""

    def __init__(self, rng: np.random.Generator, ground: Surface) -> None:
        self.surfaces: list[Surface] = []
        self._rng = rng
        self._heights = np.full((_CELLS, _CELLS), -np.inf, np.float32)
        self.add(ground)
        # The ground's vertices are farther apart than the cells, away from the middle.
        while (unknown := np.isinf(self._heights)).any():
            self._heights[unknown] = cv2.dilate(self._heights, np.ones((3, 3)), borderType=cv2.BORDER_REPLICATE)[
                unknown
            ]

    def add(self, surface: Surface) -> None:
        """Leave a surface where it is."""
        points = surface.vertices[np.abs(surface.vertices[:, :2]).max(1) < _CELLS * _CELL_M / 2]
        columns, rows = np.rint(_cells(points)).astype(int).T
        np.maximum.at(self._heights.reshape(-1), rows * _CELLS + columns, points[:, 2].astype(np.float32))
        self.surfaces.append(surface)

    def drop(self, surface: Surface, xy: np.ndarray, turn: np.ndarray, softness: float = 0.8) -> None:
        """Lower a surface over `xy` until it rests. A soft one sags over what is under it, and sinks in a little."""
        surface = surface.moved(make_pose((*xy, 0), turn))
        points, normals = surface.vertices, surface.normals
        sag = 0.6 * softness * cv2.GaussianBlur(self._heights, (0, 0), 2.5)
        points[:, 2] += _read(sag, points)
        for axis, slope in zip((1, 0), np.gradient(sag, _CELL_M), strict=True):
            normals[:, axis] -= _read(slope, points) * normals[:, 2]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20
        gaps = points[:, 2] - _read(self._heights, points)
        sunk = int(0.5 * softness * len(gaps))
        points[:, 2] -= np.partition(gaps, sunk)[sunk]
        self.add(surface)

    def scatter(self, surface: Surface, spread: float = 0.03, tilt: float = 0.2, softness: float = 0.8) -> None:
        """Drop a surface, turned at random, on the lower of two places about `spread` from the origin."""
        places = self._rng.normal(0, spread, (2, 2))
        self.drop(surface, places[_read(self._heights, places).argmin()], random_turn(self._rng, tilt), softness)
