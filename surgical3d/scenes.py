"""Surgical3D: random scenes seen through random endoscopes, with exact depth."""

from dataclasses import dataclass

import numpy as np

from robot.camera import Size, StereoCalibration
from robot.frames import look_at, make_pose, rotation_from_vector, transform_points
from surgical3d import anatomy, instruments
from surgical3d.endoscope import Endoscope, Sensor
from surgical3d.renderer import Renderer
from surgical3d.surfaces import Material, Surface


@dataclass(frozen=True)
class StereoPair:
    images: np.ndarray  # (2, H, W, 3) uint8, rectified
    depths: np.ndarray  # (2, H, W) metres, NaN where there is nothing
    calibration: StereoCalibration


def _random_endoscope(rng: np.random.Generator, size: Size) -> Endoscope:
    height, width = size
    centre = (width * rng.uniform(0.45, 0.55), height * rng.uniform(0.45, 0.55))
    calibration = StereoCalibration.rectified(size, width * rng.uniform(0.55, 1.2), rng.uniform(0.004, 0.006), centre)
    elevation, azimuth = np.radians(rng.uniform(40, 88)), rng.uniform(0, 2 * np.pi)
    direction = np.array([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    target = np.append(rng.normal(0, 0.012, 2), 0.0)
    pose = look_at(target + np.exp(rng.uniform(np.log(0.042), np.log(0.12))) * direction, target)
    roll = make_pose(rotation=rotation_from_vector((0, 0, rng.normal(0, 0.3))))
    return Endoscope(calibration, pose @ roll, tuple(rng.normal(0, 0.002, 2)), rng.uniform(0, 6))


def _random_anatomy(rng: np.random.Generator) -> list[Surface]:
    def any_tissue() -> Material:
        return anatomy.tissue(rng, str(rng.choice(list(anatomy.TISSUES))), variety=0.4)

    if rng.random() < 0.4:
        return [anatomy.liver(rng).surface(anatomy.tissue(rng, "liver", variety=0.3)), *anatomy.surroundings(rng)]
    surfaces = [anatomy.bed(rng, rng.uniform(0.005, 0.035), rng.uniform(0.001, 0.008)).surface(any_tissue())]
    for _ in range(rng.integers(0, 8)):
        organ = anatomy.lobe if rng.random() < 0.6 else anatomy.bowel
        size = rng.uniform(0.005, 0.028 if organ is anatomy.lobe else 0.012)
        centre = np.append(rng.normal(0, 0.028, 2), rng.uniform(-0.012, 0.006) - size)
        surfaces.append(organ(rng, centre, size, any_tissue()))
    return surfaces


def _random_objects(rng: np.random.Generator, endoscope: Endoscope, depth: np.ndarray) -> list[Surface]:
    """Instruments and pegs, each just in front of the tissue at some pixel of the left eye's `depth`."""

    def in_view(clearance: float) -> np.ndarray:
        row, column = (rng.uniform(0.15, 0.85, 2) * depth.shape).astype(int)
        ray = np.linalg.solve(endoscope.calibration.left.matrix, (column, row, 1))
        distance = max(np.fmin(depth[row, column], 0.15) - clearance, 0.03)
        return transform_points(endoscope.world_from_left, distance * ray)

    surfaces = []
    for _ in range(rng.choice(3, p=(0.15, 0.35, 0.5))):
        target, side = in_view(rng.uniform(0.003, 0.028)), rng.uniform(0, 2 * np.pi)
        outwards = endoscope.world_from_left[:3, :3] @ (np.cos(side), np.sin(side), -rng.uniform(0.2, 1.0))
        base = instruments.base_at_port(target + 0.1 * outwards / np.linalg.norm(outwards), target)
        joints = (0, 0, 0.103, rng.uniform(-np.pi, np.pi), *rng.normal(0, 0.45, 2))
        poses = instruments.needle_driver_poses(base, joints, rng.uniform(0, 1.35))
        surfaces += [part.moved(pose) for part, pose in zip(instruments.needle_driver(rng), poses, strict=True)]
    for _ in range(rng.integers(0, 5)):
        peg = instruments.peg(rng.uniform(0.0012, 0.003), rng.uniform(0.006, 0.013), tuple(rng.uniform(0.03, 0.8, 3)))
        pose = make_pose(in_view(rng.uniform(0.002, 0.014)), rotation_from_vector(rng.normal(0, 0.4, 3)))
        surfaces.append(peg.moved(pose))
    return surfaces


def random_pair(seed: int, index: int, size: Size) -> StereoPair:
    """The same pair for the same arguments, whatever was drawn before."""
    rng = np.random.default_rng([seed, index])
    endoscope = _random_endoscope(rng, size)
    renderer = Renderer(endoscope, _random_anatomy(rng))
    radiance = renderer.render(_random_objects(rng, endoscope, renderer.depth()[0]))
    sensor = Sensor(rng, brightness=rng.uniform(0.1, 0.3), noise=rng.uniform(0.5, 2.0))
    return StereoPair(sensor.expose(radiance), renderer.depth(), endoscope.calibration)
