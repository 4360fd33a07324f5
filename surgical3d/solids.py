"""Small closed solids of few triangles, made by sweeping an outline along a path."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from surgical3d.surfaces import Material, Surface, grid_surface

UNPAINTED = Material((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
BOX = np.array([(1, 0.7), (0.7, 1), (-0.7, 1), (-1, 0.7), (-1, -0.7), (-0.7, -1), (0.7, -1), (1, -0.7)])  # Chamfered.


def circle(sides: int) -> np.ndarray:
    angle = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    return np.column_stack([np.cos(angle), np.sin(angle)])


def joined(surfaces: Sequence[Surface]) -> Surface:
    """One surface, with the material and part of the first."""
    starts = np.cumsum([0, *(len(surface.vertices) for surface in surfaces[:-1])])
    return replace(
        surfaces[0],
        vertices=np.concatenate([surface.vertices for surface in surfaces]),
        normals=np.concatenate([surface.normals for surface in surfaces]),
        uv=np.concatenate([surface.uv for surface in surfaces]),
        faces=np.concatenate([surface.faces + start for surface, start in zip(surfaces, starts, strict=True)]),
    )


def sweep(centres: np.ndarray, half_axes: np.ndarray, outline: np.ndarray) -> Surface:
    """A convex (M, 2) outline around each of (N, 3) centres, spanned by (N, 2, 3) half-axes. The ends are flat."""
    rings = centres[:, None] + outline @ half_axes
    wall = grid_surface(np.concatenate([rings, rings[:, :1]], 1), UNPAINTED)
    normals = wall.normals.reshape(len(rings), -1, 3).copy()
    seam = normals[:, 0] + normals[:, -1]
    normals[:, 0] = normals[:, -1] = seam / np.linalg.norm(seam, axis=1, keepdims=True)

    def end(ring: np.ndarray, axes: np.ndarray) -> Surface:
        normal = np.cross(*axes)
        fan = np.array([(0, corner, corner + 1) for corner in range(1, len(ring) - 1)])
        flat = np.tile(normal / np.linalg.norm(normal), (len(ring), 1))
        return Surface(ring, flat, outline * np.linalg.norm(axes, axis=1), fan, UNPAINTED)

    ends = [end(rings[index], half_axes[index]) for index in (0, -1)]
    return joined([replace(wall, normals=normals.reshape(-1, 3)), *ends])


def bar(sections_mm: ArrayLike, outline: np.ndarray = BOX) -> Surface:
    """A solid along z. Each section is its centre's x, y and z, then its half-widths in x and y."""
    sections = np.asarray(sections_mm, float) / 1000
    return sweep(sections[:, :3], sections[:, 3:, None] * np.eye(3)[:2], outline)


def tube(path: np.ndarray, radius: ArrayLike, sides: int) -> Surface:
    """A round solid along (N, 3) points, of one radius or of one for each point."""
    tangents = np.gradient(path, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    across = np.empty_like(tangents)
    carried = np.eye(3)[np.abs(tangents[0]).argmin()]
    for index, tangent in enumerate(tangents):  # Each ring starts from the one before, so the tube never twists.
        carried = carried - (carried @ tangent) * tangent
        across[index] = carried = carried / np.sqrt(carried @ carried)
    axes = np.stack([across, np.cross(tangents, across)], 1)
    return sweep(path, np.reshape(radius, (-1, 1, 1)) * axes, circle(sides))
