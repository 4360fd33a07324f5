"""Procedural da Vinci instruments, posed by a PSM's joints, with their keypoints."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from robot.frames import look_at, make_pose, rotation_from_vector, transform_points
from robot.kinematics import LAST_LINK_FROM_TOOL, link_poses
from surgical3d.instruments.finishes import random_finishes
from surgical3d.instruments.kinds import JAW_LENGTH, JAW_SIDES, KINDS, SHAFT_RADIUS
from surgical3d.instruments.shapes import landmarks, pieces
from surgical3d.surfaces import Surface

__all__ = ["JAW_LENGTH", "JAW_SIDES", "KINDS", "SHAFT_RADIUS", "Instrument", "base_at_port"]

_ALONG_WRIST = make_pose(rotation=[[0, 0, 1], [1, 0, 0], [0, 1, 0]])  # The wrist link runs along its own x.


class Instrument:
    """One instrument of a kind in `KINDS`, with a size and a finish of its own.

    `joints` are the PSM's six, of which a kind without a wrist ignores the last two. `jaw` is the opening in radians.
    """

    def __init__(self, kind: str, rng: np.random.Generator) -> None:
        self.kind, self._design = kind, KINDS[kind]
        self.keypoint_names = self._design.keypoint_names
        girth, length = 1 + self._design.size_spread * rng.uniform(-1, 1, 2) * (0.5, 1)
        self._scales = np.array([(girth, girth, along) for along in (1, 1, length, length)])
        finishes = random_finishes(self._design, rng)
        self._pieces = [
            (link, replace(surface, vertices=surface.vertices * self._scales[link], material=finishes[finish]))
            for link, finish, surface in pieces(self._design)
            if finish in finishes
        ]

    def surfaces(self, world_from_base: np.ndarray, joints: ArrayLike, jaw: float) -> list[Surface]:
        poses = self._world_from_links(world_from_base, joints, jaw)
        return [surface.moved(poses[link]) for link, surface in self._pieces]

    def keypoints(self, world_from_base: np.ndarray, joints: ArrayLike, jaw: float) -> np.ndarray:
        """(K, 3) in the world, in the order of `keypoint_names`."""
        poses = self._world_from_links(world_from_base, joints, jaw)
        return np.array(
            [
                np.mean([transform_points(poses[link], point * self._scales[link]) for link, point in points], 0)
                for points in landmarks(self._design).values()
            ]
        )

    def _world_from_links(self, world_from_base: np.ndarray, joints: ArrayLike, jaw: float) -> np.ndarray:
        moving = np.arange(6) < (6 if self._design.wristed else 4)
        shaft, wrist, last = world_from_base @ link_poses(np.where(moving, joints, 0))[3:]
        shares = (1, 0) if self._design.blade else np.divide(JAW_SIDES, 2)
        hinges = make_pose(rotation=rotation_from_vector([(-share * jaw, 0, 0) for share in shares]))
        return np.stack([shaft, wrist @ _ALONG_WRIST, *(last @ LAST_LINK_FROM_TOOL @ hinges)])


def base_at_port(port: ArrayLike, target: ArrayLike) -> np.ndarray:
    """A PSM's base frame with its remote centre at `port`, whose shaft, with the joints at zero, aims at `target`."""
    return look_at(port, 2 * np.asarray(port) - target)
