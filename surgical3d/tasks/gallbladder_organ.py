"""A soft gallbladder on a liver. Its far side is rooted in its bed, and a row of strands joins its near side."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import map_coordinates

from robot.frames import rotation_from_vector
from surgical3d import anatomy
from surgical3d.soft_body import Pulls, SoftBody
from surgical3d.surfaces import Surface, grid_surface

STRANDS = 20
_RINGS, _SIDES = 13, 10  # Of nodes under the skin. Each ring has one more node at its centre.
_SKIN = (37, 31)
# Places on the skin: from 0 at the neck to 1 at the fundus, and in turns from the near side over the top.
_BOUNDARY, _BOUNDARY_TURN = (0.31, 0.71), 0.93
_ROOTS, _ROOT_TURN = np.linspace(0, 0.8, 11), 0.6
_RIDGE, _RIDGE_TURN = np.linspace(0.44, 0.58, 29), 0.2
_ROOT_STIFFNESS, _STRAND_STIFFNESS, _CONTACT_STIFFNESS, _GRIP_STIFFNESS = 0.18, 0.025, 5.0, 50.0
_BILE = np.array([0.5, 0.72, 0.5])  # Tints the wall.
_STUMP = 0.07  # The share of a cut strand that is left at each end.


def _weights(along: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """The skin at each of `along` and each of `turns`, as weighted sums of the nodes."""
    rings = CubicSpline(np.linspace(0, 1, _RINGS), np.eye(_RINGS))(along)
    closed = np.eye(_SIDES, _SIDES + 1)[np.arange(_SIDES + 1) % _SIDES]
    return np.kron(rings, CubicSpline(np.linspace(0, 1, _SIDES + 1), closed, bc_type="periodic")(turns))


def _cells() -> np.ndarray:
    """Wedges, each between two neighbouring rings and two of their spokes."""
    sides = np.arange(_SIDES)
    sectors = np.column_stack([sides, (sides + 1) % _SIDES, np.full(_SIDES, _SIDES)])
    rings = sectors + (_SIDES + 1) * np.arange(_RINGS)[:, None, None]
    return np.concatenate([rings[:-1], rings[1:]], -1).reshape(-1, 6)


def _pear(rng: np.random.Generator, half_length: float, radius: float) -> np.ndarray:
    """Rings of nodes about x, from the neck to the fundus, on the plane z = 0."""
    latitude = np.linspace(0.02, np.pi - 0.02, _RINGS)[:, None]
    x = -np.cos(latitude)
    girth = radius * np.sin(latitude) * (1 + 0.25 * x**2) * (0.92 + 0.2 * np.tanh(2 * x + 0.6))
    angle, reach = 2 * np.pi * np.arange(_SIDES + 1) / _SIDES, girth * (np.arange(_SIDES + 1) < _SIDES)
    axes = half_length * x + 0 * reach, -reach * np.cos(angle), 0.85 * reach * np.sin(angle) + 0.75 * radius
    nodes = np.stack(axes, -1).reshape(-1, 3)
    return nodes + 0.06 * radius * anatomy.waves(rng, nodes, 2 * radius, 3)


class Gallbladder:
    """`along` points from the neck, on the left, to the fundus, and `back` from the boundary to the roots."""

    def __init__(self, rng: np.random.Generator, liver: anatomy.Terrain) -> None:
        self._liver = liver
        turn = rotation_from_vector((0, 0, np.radians(rng.uniform(-15, 15))))
        self.along, self.back = turn[:, 0], turn[:, 1]
        rest = _pear(rng, rng.uniform(0.018, 0.022), rng.uniform(0.007, 0.0085)) @ turn.T
        rest[:, :2] += rng.uniform((-0.006, -0.002), (0.006, 0.006))
        self._lowest = np.minimum(rest[:, 2], 0)  # Its underside lies in a hollow of the liver.
        rest[:, 2] += self._liver_under(rest)
        self._body = SoftBody(rest, _cells())

        self._skin = _weights(np.linspace(0, 1, _SKIN[0]), np.linspace(0.75, 1.75, _SKIN[1]))
        cores = CubicSpline(np.linspace(0, 1, _RINGS), np.eye(len(rest))[_SIDES :: _SIDES + 1])
        self._outwards = self._skin - cores(np.linspace(0.25, 0.75, _SKIN[0])).repeat(_SKIN[1], 0)
        self._ridge = _weights(_RIDGE, np.array([_RIDGE_TURN]))
        roots = _weights(_ROOTS, np.array([_ROOT_TURN]))
        self._roots = Pulls(roots, roots @ rest, _ROOT_STIFFNESS)
        self._tops = _weights(np.linspace(*_BOUNDARY, STRANDS), np.array([_BOUNDARY_TURN]))
        self.feet = self._tops @ rest - 0.0015 * self.back
        self.feet[:, 2] = self._liver_under(self.feet)
        self._slack = np.linalg.norm(self.tops - self.feet, axis=1)
        self.intact = np.ones(STRANDS, bool)
        self._held: np.ndarray | None = None

        wall = anatomy.tissue(rng, "gallbladder")
        self._wall = replace(wall, colour=tuple(_BILE * wall.colour), mottle_colour=tuple(_BILE * wall.mottle_colour))
        fascia = anatomy.tissue(rng, "fascia")
        tint = rng.uniform(0.9, 1.05, 3)
        dark, light = tint * (0.36, 0.27, 0.17), tint * (0.62, 0.55, 0.42)
        self._fascia = replace(fascia, colour=tuple(dark), mottle_colour=tuple(light), vessels=0.3)

    @property
    def tops(self) -> np.ndarray:
        """Where the strands, from the neck's end, meet the gallbladder. They meet the liver at `feet`."""
        return self._tops @ self._body.nodes

    @property
    def stretch(self) -> np.ndarray:
        """How much longer each strand is than at rest."""
        return np.linalg.norm(self.tops - self.feet, axis=1) - self._slack

    @property
    def ridge(self) -> np.ndarray:
        """Points along the middle of its upper side."""
        return self._ridge @ self._body.nodes

    @property
    def furthest_moved(self) -> float:
        return float(np.linalg.norm(self._body.nodes - self._body.rest, axis=1).max())

    @property
    def retraction(self) -> np.ndarray | None:
        """How far the point that is held has been moved. None if nothing is."""
        return None if self._held is None else self._held[0] @ (self._body.nodes - self._body.rest)

    def above_liver(self, points: np.ndarray) -> np.ndarray:
        return points[:, 2] - self._liver_under(points)

    def nearest_skin(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each point, the nearest of the skin's, the way out there, and the gap to it, which is negative inside."""
        skin = self._skin @ self._body.nodes
        nearest = ((skin**2).sum(1) - 2 * points @ skin.T).argmin(1)
        outwards, offsets = self._outwards[nearest] @ self._body.nodes, points - skin[nearest]
        outwards /= np.linalg.norm(outwards, axis=1, keepdims=True)
        depths = (offsets * outwards).sum(1)
        # The skin's points are about a millimetre apart, so up close only the depth counts.
        distances = np.linalg.norm(offsets, axis=1)
        return nearest, outwards, np.where(distances < 0.002, depths, np.copysign(distances, depths))

    def hold(self, skin_point: int | None) -> None:
        self._held = None if skin_point is None else self._skin[[skin_point]]

    def step(self, centres: np.ndarray, radii: np.ndarray, grip: np.ndarray) -> np.ndarray:
        """Give way to balls, and draw the point that is held to `grip`. Returns which balls press on the skin."""
        nodes = self._body.nodes
        nearest, outwards, gaps = self.nearest_skin(centres)
        pressing = gaps < radii
        dents = self._skin[nearest[pressing]]
        pulls = [
            self._roots,
            Pulls(dents, dents @ nodes + (outwards * (gaps - radii)[:, None])[pressing], _CONTACT_STIFFNESS),
        ]

        taut, strands = self.intact & (self.stretch > 0), self.tops - self.feet
        ends = self.feet + strands * (self._slack / (self._slack + self.stretch))[:, None]
        pulls.append(Pulls(self._tops[taut], ends[taut], _STRAND_STIFFNESS))

        sunk = self._lowest - self.above_liver(nodes)
        raised = nodes + sunk[:, None] * (0, 0, 1)
        pulls.append(Pulls(np.eye(len(nodes))[sunk > 1e-4], raised[sunk > 1e-4], _CONTACT_STIFFNESS / 10))
        if self._held is not None:
            pulls.append(Pulls(self._held, grip[None], _GRIP_STIFFNESS))
        self._body.step(pulls)
        return pressing

    def state(self) -> np.ndarray:
        return np.append(self._body.nodes, self.intact)

    def surfaces(self, state: np.ndarray) -> Sequence[Surface]:
        """From numbers that end with a `state()`. The strands are drawn as one sheet, in halves that part."""
        nodes, intact = state[-STRANDS - self._body.nodes.size : -STRANDS].reshape(-1, 3), state[-STRANDS:]
        ends = np.stack([self.feet, self._tops @ nodes])
        ends = (ends[:, :, None] + np.gradient(ends, axis=1)[:, :, None] * [[-0.35], [0.35]]).reshape(2, -1, 3)
        shares = np.linspace(-0.04, np.where(intact, 0.5, _STUMP).repeat(2), 4)[..., None]
        halves = [grid_surface(start + shares * (end - start), self._fascia) for start, end in (ends, ends[::-1])]
        return [grid_surface((self._skin @ nodes).reshape(*_SKIN, 3), self._wall), *halves]

    def _liver_under(self, points: np.ndarray) -> np.ndarray:
        heights = self._liver.heights
        cells = (points[:, 1::-1].T / self._liver.half_width + 1) / 2 * (len(heights) - 1)
        return map_coordinates(heights, cells, order=1, mode="nearest")
