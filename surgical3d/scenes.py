"""Surgical3D: random scenes seen through random endoscopes, with exact labels."""

from dataclasses import dataclass, replace

import numpy as np

from robot.camera import Size, StereoCalibration
from robot.frames import look_at, make_pose, rotation_from_vector
from surgical3d.assets import Assets
from surgical3d.backgrounds import random_background
from surgical3d.camera_faults import black_borders, faulty_images
from surgical3d.dry_lab import analogue, cannula
from surgical3d.endoscope import Endoscope
from surgical3d.foregrounds import PlacedTool, random_props, random_tools
from surgical3d.renderer import Renderer
from surgical3d.stereo_pair import StoredPair
from surgical3d.surfaces import Surface
from surgical3d.tool_labels import label_tool

_MOST_CONVERGENCE = 0.08  # Of the image's width.
_MISALIGNMENT = 0.001  # The spread of the right eye's vertical error, in image widths.


@dataclass(frozen=True)
class Setting:
    distances: tuple[float, float]  # From the endoscope to its target, in metres.
    farthest: float  # For an instrument or a prop.
    benches: float  # The share of the scenes that are on one.
    dry_lab: bool  # Whether most have cannulas and analogue video.


SETTINGS = {"close": Setting((0.042, 0.12), 0.15, 0.25, False), "dry-lab": Setting((0.085, 0.24), 0.28, 0.85, True)}


@dataclass(frozen=True)
class RandomScene:
    calibration: StereoCalibration  # As its owner believes it to be.
    endoscope: Endoscope  # As it is: the right eye is slightly too high or low.
    surfaces: list[Surface]
    tools: list[PlacedTool]
    renderer: Renderer
    radiance: np.ndarray


def _right_centre_moved(calibration: StereoCalibration, x: float, y: float) -> StereoCalibration:
    matrix = calibration.right.matrix + np.outer((x, y, 0), (0, 0, 1))
    return replace(calibration, right=replace(calibration.right, matrix=matrix))


def _random_calibration(rng: np.random.Generator, size: Size) -> StereoCalibration:
    height, width = size
    centre = (width * rng.uniform(0.44, 0.54), height * rng.uniform(0.45, 0.55))
    focal, baseline = max(size) * rng.uniform(0.55, 1.2), rng.uniform(0.004, 0.006)
    parallel = StereoCalibration.rectified(size, focal, baseline, centre)
    convergence = min(focal * baseline / rng.uniform(0.06, 0.2), _MOST_CONVERGENCE * width)
    return _right_centre_moved(parallel, convergence if rng.random() < 0.5 else 0.0, 0.0)


def _random_endoscope(rng: np.random.Generator, calibration: StereoCalibration, setting: Setting) -> Endoscope:
    elevation, azimuth = np.radians(rng.uniform(40, 88)), rng.uniform(0, 2 * np.pi)
    direction = np.array([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    target = np.append(rng.normal(0, 0.012, 2), 0.0)
    pose = look_at(target + np.exp(rng.uniform(*np.log(setting.distances))) * direction, target)
    roll = make_pose(rotation=rotation_from_vector((0, 0, rng.normal(0, 0.3))))
    misaligned = _right_centre_moved(calibration, 0.0, rng.normal(0, _MISALIGNMENT) * calibration.size[1])
    return Endoscope(misaligned, pose @ roll, tuple(rng.normal(0, 0.002, 2)), rng.uniform(0, 6))


def random_scene(
    rng: np.random.Generator, size: Size, assets: Assets | None = None, setting: Setting = SETTINGS["close"]
) -> RandomScene:
    calibration = _random_calibration(rng, size)
    endoscope = _random_endoscope(rng, calibration, setting)
    background = random_background(rng, assets, setting.benches)
    renderer = Renderer(endoscope, background)
    depth = np.fmin(renderer.depth()[0], setting.farthest)
    tools = random_tools(rng, endoscope, depth)
    foreground = [*(surface for tool in tools for surface in tool.surfaces), *random_props(rng, endoscope, depth)]
    if setting.dry_lab:
        foreground += [piece for tool in tools if rng.random() < 0.6 for piece in cannula(rng, tool)]
        foreground += random_props(rng, endoscope, depth)
    return RandomScene(calibration, endoscope, background + foreground, tools, renderer, renderer.render(foreground))


def random_pair(seed: int, index: int, size: Size, assets: Assets | None = None, scenes: str = "close") -> StoredPair:
    """The same pair for the same arguments, whatever was drawn before."""
    rng, setting = np.random.default_rng([seed, index]), SETTINGS[scenes]
    scene = random_scene(rng, size, assets, setting)
    depths, masks = scene.renderer.depth(), scene.renderer.masks()
    images, border = faulty_images(rng, scene.radiance, depths), black_borders(rng, size)
    if setting.dry_lab and rng.random() < 0.7:
        images = analogue(rng, images)
    images[border], depths[border], masks[border] = 0, np.nan, 0
    tools = tuple(label_tool(tool, scene.endoscope, depths, masks, border) for tool in scene.tools)
    return StoredPair(images, depths, scene.calibration, True, masks, tools)
