"""An elastic solid by projective dynamics: each cell of nodes is drawn towards its shape at rest, suitably turned.

A step is one linear solve, so it is stable whatever the tools do, and a cell that is crushed springs back.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

_INERTIA = 0.02  # Of a node, against a cell's stiffness of 1.
_MOMENTUM = 0.8  # The share of a step's motion that carries over to the next.


class Pulls(NamedTuple):
    """Springs from points of the body to places in the world."""

    points: np.ndarray  # (K, N): each point as a weighted sum of the nodes.
    targets: np.ndarray  # (K, 3)
    stiffness: float


class SoftBody:
    def __init__(self, rest: np.ndarray, cells: np.ndarray) -> None:
        """`rest` is the (N, 3) nodes, and each row of `cells` lists the nodes of one cell."""
        self.rest = self.nodes = self._before = rest
        corners = np.eye(len(rest))[cells]
        self._from_centres = (corners - corners.mean(1, keepdims=True)).reshape(-1, len(rest))
        self._shapes = (self._from_centres @ rest).reshape(*cells.shape, 3)
        self._matrix = self._from_centres.T @ self._from_centres + _INERTIA * np.eye(len(rest))

    def step(self, pulls: Iterable[Pulls]) -> None:
        coasting = self.nodes + _MOMENTUM * (self.nodes - self._before)
        shapes = (self._from_centres @ coasting).reshape(self._shapes.shape)
        left, _, right = np.linalg.svd(self._shapes.swapaxes(1, 2) @ shapes)
        left[..., 2] *= np.linalg.det(left @ right)[:, None]  # A turn, never a reflection.
        load = self._from_centres.T @ (self._shapes @ left @ right).reshape(-1, 3) + _INERTIA * coasting
        matrix = self._matrix.copy()
        for points, targets, stiffness in pulls:
            matrix += stiffness * points.T @ points
            load += stiffness * points.T @ targets
        self._before, self.nodes = self.nodes, cho_solve(cho_factor(matrix), load)
