"""The visible parts of a needle driver and of a peg."""

import numpy as np
from numpy.typing import ArrayLike

from robot.frames import look_at, make_pose, rotation_from_vector
from robot.kinematics import LAST_LINK_FROM_TOOL, link_poses
from surgical3d.surfaces import Colour, Material, Surface, loft

JAW_LENGTH = 0.010
SHAFT_RADIUS = 0.0042
JAW_SIDES = (1, -1)  # Along the tool's y.
_ALONG_WRIST = make_pose(rotation=[[0, 0, 1], [1, 0, 0], [0, 1, 0]])  # The wrist link runs along its own x.


def needle_driver(rng: np.random.Generator) -> list[Surface]:
    """The shaft, clevis, wrist link and two jaws, each in the frame that `needle_driver_poses` gives it."""

    def grey(level: float, roughness: float, gloss: float) -> Material:
        dark, light = 0.7 * level, 1.3 * level
        return Material(
            (dark, dark, 1.05 * dark), (light, light, 1.05 * light), roughness=roughness, gloss=gloss, bump=0.04
        )

    shaft = grey(rng.uniform(0.015, 0.05), 0.3, 0.03)
    steel = grey(rng.uniform(0.08, 0.22), rng.uniform(0.25, 0.4), 0.25)
    radius, length = 1000 * SHAFT_RADIUS, 1000 * JAW_LENGTH
    return [
        loft([(z, radius, radius, 0) for z in np.linspace(-130, -8, 14)], shaft),
        loft([(-8, radius, radius, 0), (-3, 4.0, 4.0, 0), (0, 2.8, 3.8, 0), (2, 1.2, 3.4, 0)], steel),
        loft([(-2, 2.4, 1.5, 0), (2, 2.6, 2.8, 0), (7, 3.0, 2.4, 0), (10.2, 2.7, 1.2, 0)], steel).moved(_ALONG_WRIST),
        *(
            loft([(-1.5, 1.8, 1.0, side), (3, 1.6, 1.0, side), (length, 0.8, 0.5, side / 2)], steel, sides=8)
            for side in JAW_SIDES
        ),
    ]


def needle_driver_poses(world_from_base: np.ndarray, joints: ArrayLike, jaw: float) -> np.ndarray:
    shaft, wrist, last = world_from_base @ link_poses(joints)[3:]
    hinges = make_pose(rotation=rotation_from_vector([(-side * jaw / 2, 0, 0) for side in JAW_SIDES]))
    return np.stack([shaft, shaft, wrist, *(last @ LAST_LINK_FROM_TOOL @ hinges)])


def base_at_port(port: ArrayLike, target: ArrayLike) -> np.ndarray:
    """A PSM's base frame with its remote centre at `port`, whose shaft, with the joints at zero, aims at `target`."""
    return look_at(port, 2 * np.asarray(port) - target)


def peg(radius: float, height: float, colour: Colour) -> Surface:
    """A plastic cylinder about its centre."""
    sections = [(1000 * height * z, 1000 * radius, 1000 * radius, 0) for z in (-0.5, -0.45, 0.45, 0.5)]
    return loft(sections, Material(colour, colour, roughness=0.35), sides=14)
