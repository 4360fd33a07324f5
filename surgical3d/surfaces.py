"""Triangle surfaces and how they look. Everything in a scene is a grid of points: a sheet or a closed tube."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from robot.frames import transform_points

Colour = tuple[float, float, float]  # Linear RGB reflectance.
PART_LIMIT = 16


class Part(IntEnum):
    """What a pixel of a mask shows."""

    NOTHING = 0
    TISSUE = 1
    BENCH = 2  # Phantoms, boards and clutter.
    PEG = 3
    NEEDLE = 4
    THREAD = 5
    SHAFT = 6
    WRIST = 7
    JAWS = 8


@dataclass(frozen=True)
class Material:
    colour: Colour
    mottle_colour: Colour
    vessel_colour: Colour = (0.0, 0.0, 0.0)
    vessels: float = 0.0  # How strongly they show, 0 to 1.
    roughness: float = 0.3
    gloss: float = 0.04  # The share of light that the surface film reflects.
    bump: float = 0.0  # The typical slope of the fine relief.
    texture: int = 0  # Which of the bank's.
    tile_m: float = 0.1  # The length after which the texture repeats.
    tile_offset: float = 0.0
    image: np.ndarray | None = None  # (TEXTURE_SIZE, TEXTURE_SIZE, 3) linear RGB, which multiplies the colours.


@dataclass(frozen=True)
class Surface:
    vertices: np.ndarray  # (N, 3) metres
    normals: np.ndarray  # (N, 3), to either side
    uv: np.ndarray  # (N, 2) metres along the surface
    faces: np.ndarray  # (F, 3)
    material: Material
    part: Part = Part.TISSUE
    tool: int = 0  # Which of a scene's instruments it belongs to, from 1.

    @property
    def label(self) -> int:
        """Its value in a mask."""
        return self.part + PART_LIMIT * self.tool

    def moved(self, pose: np.ndarray) -> "Surface":
        return replace(self, vertices=transform_points(pose, self.vertices), normals=self.normals @ pose[:3, :3].T)


@cache
def _grid_faces(rows: int, columns: int) -> np.ndarray:
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    return (corner + np.array([0, 1, columns + 1, 0, columns + 1, columns])).reshape(-1, 3)


def grid_surface(points: np.ndarray, material: Material, part: Part = Part.TISSUE) -> Surface:
    """Join (rows, columns, 3) points into triangles."""
    down, across = np.gradient(points, axis=(0, 1))
    normals = np.cross(down, across)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-20
    u = np.linalg.norm(down, axis=-1).mean(1).cumsum()
    v = np.linalg.norm(across, axis=-1).mean(0).cumsum()
    uv = np.stack(np.meshgrid(u, v, indexing="ij"), -1)
    faces = _grid_faces(*points.shape[:2])
    return Surface(points.reshape(-1, 3), normals.reshape(-1, 3), uv.reshape(-1, 2), faces, material, part)


def tube_points(centres: np.ndarray, first_axes: ArrayLike, second_axes: ArrayLike, sides: int) -> np.ndarray:
    """An ellipse around each of (N, 3) centres, spanned by two (N, 3) half-axes."""
    angle = np.linspace(0, 2 * np.pi, sides + 1)[:, None]
    first, second = np.asarray(first_axes)[:, None], np.asarray(second_axes)[:, None]
    return centres[:, None] + np.cos(angle) * first + np.sin(angle) * second


def loft(sections_mm: Sequence[Sequence[float]], material: Material, sides: int = 12) -> Surface:
    """A solid along z, closed at both ends. Each section is (z, half-width in x, half-width in y, centre's y)."""
    sections = np.array(sections_mm, float) / 1000
    first, last = sections[0], sections[-1]
    # The doubled rims keep each end flat to the light.
    shut, rim = np.array([1, 0.01, 0.01, 1]), np.array([1, 0.9, 0.9, 1])
    z, half_x, half_y, centre_y = np.vstack([first * shut, first * rim, sections, last * rim, last * shut]).T[..., None]
    x_axis, y_axis, z_axis = np.eye(3)
    return grid_surface(tube_points(z * z_axis + centre_y * y_axis, half_x * x_axis, half_y * y_axis, sides), material)
