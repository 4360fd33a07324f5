"""Instruments and small objects, placed at random where an endoscope sees them."""

from dataclasses import dataclass, replace

import numpy as np

from robot.frames import make_pose, rotation_from_vector, transform_points
from surgical3d import instruments, props
from surgical3d.endoscope import Endoscope
from surgical3d.surfaces import Surface

_NEAREST_M = 0.03
_TO_PORT_M = 0.1
_CLEAR_OF_LENS_M = 0.022  # From a shaft's axis.


@dataclass(frozen=True)
class PlacedTool:
    number: int  # From 1.
    instrument: instruments.Instrument
    surfaces: list[Surface]
    keypoints: np.ndarray  # (K, 3) in the world


def _in_view(
    rng: np.random.Generator, endoscope: Endoscope, depth: np.ndarray, clearance: float, margin: float = 0.1
) -> np.ndarray:
    """A point `clearance` in front of the left eye's `depth`, and `margin` of the image clear of its sides."""
    row, column = rng.uniform(margin, 1 - margin, 2) * depth.shape
    behind = depth[tuple(np.clip((row, column), 0, np.subtract(depth.shape, 1)).astype(int))]
    ray = np.linalg.solve(endoscope.calibration.left.matrix, (column, row, 1))
    distance = max(behind - clearance, _NEAREST_M)
    return transform_points(endoscope.world_from_left, distance * ray)


def _towards_a_port(rng: np.random.Generator, endoscope: Endoscope, target: np.ndarray) -> np.ndarray:
    """A direction in which a shaft rises out of the anatomy and passes clear of the endoscope."""
    pose = endoscope.world_from_left
    while True:
        side = rng.uniform(0, 2 * np.pi)
        direction = pose[:3, :3] @ (np.cos(side), np.sin(side), -rng.uniform(0.2, 1.0))
        direction /= np.linalg.norm(direction)
        if direction[2] > 0.2 and np.linalg.norm(np.cross(pose[:3, 3] - target, direction)) > _CLEAR_OF_LENS_M:
            return direction


def random_tools(rng: np.random.Generator, endoscope: Endoscope, depth: np.ndarray) -> list[PlacedTool]:
    """Some dip into the tissue, cross each other or leave the image, so that keypoints are hidden in every way."""
    tools = []
    for number in range(1, 1 + rng.choice(4, p=(0.08, 0.32, 0.52, 0.08))):
        target = _in_view(rng, endoscope, depth, rng.uniform(-0.002, 0.025), 0.15 if rng.random() < 0.8 else -0.02)
        base = instruments.base_at_port(target + _TO_PORT_M * _towards_a_port(rng, endoscope, target), target)
        joints = (0, 0, _TO_PORT_M, rng.uniform(-np.pi, np.pi), *rng.normal(0, 0.45, 2))
        jaw = max(rng.uniform(-0.3, 1.35), 0.0)
        tool = instruments.Instrument(str(rng.choice(list(instruments.KINDS))), rng)
        surfaces = [replace(surface, tool=number) for surface in tool.surfaces(base, joints, jaw)]
        tools.append(PlacedTool(number, tool, surfaces, tool.keypoints(base, joints, jaw)))
    return tools


def random_props(rng: np.random.Generator, endoscope: Endoscope, depth: np.ndarray) -> list[Surface]:
    def placed(surfaces: list[Surface], highest: float, tilt: float) -> list[Surface]:
        turn = rotation_from_vector(rng.normal(0, tilt, 3)) @ rotation_from_vector((0, 0, rng.uniform(0, 2 * np.pi)))
        pose = make_pose(_in_view(rng, endoscope, depth, rng.uniform(0.001, highest)), turn)
        return [surface.moved(pose) for surface in surfaces]

    surfaces = []
    for _ in range(rng.choice(5, p=(0.45, 0.25, 0.1, 0.1, 0.1))):
        peg = props.peg(rng.uniform(0.0012, 0.003), rng.uniform(0.006, 0.013), tuple(rng.uniform(0.03, 0.8, 3)))
        surfaces += placed([peg], 0.014, 0.4)
    if rng.random() < 0.3:
        suture = [props.needle(rng), props.thread(rng, props.random_thread_path(rng, (0, 0, 0)))]
        surfaces += placed(suture, 0.008, 0.15)
    for _ in range(rng.integers(1, 5) if rng.random() < 0.25 else 0):
        surfaces += placed([props.clutter(rng)], 0.004, 0.2)
    return surfaces
