"""Procedural organs, different on every draw. The world's z is up, and the working area is about the origin."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from robot.frames import make_pose, rotation_from_vector
from surgical3d.surfaces import Colour, Material, Surface, grid_surface, tube_points
from surgical3d.textures import TEXTURE_SIZE, random_field, random_texture, texture_bank

# A colour, the colour that mottles it, how strongly vessels show, and the texture's pattern.
TISSUES: dict[str, tuple[Colour, Colour, float, str]] = {
    "liver": ((0.17, 0.04, 0.04), (0.38, 0.13, 0.12), 0.45, "parenchyma"),
    "kidney": ((0.17, 0.025, 0.06), (0.45, 0.18, 0.27), 0.8, "parenchyma"),
    "fat": ((0.70, 0.29, 0.11), (0.90, 0.57, 0.23), 0.7, "lobules"),
    "bowel": ((0.52, 0.15, 0.15), (0.80, 0.44, 0.40), 0.9, "serosa"),
    "mesentery": ((0.62, 0.23, 0.17), (0.86, 0.56, 0.38), 0.9, "serosa"),
    "peritoneum": ((0.36, 0.10, 0.14), (0.72, 0.48, 0.52), 1.0, "serosa"),
    "wall": ((0.36, 0.07, 0.07), (0.74, 0.46, 0.44), 0.8, "fibres"),
    "fascia": ((0.52, 0.25, 0.24), (0.76, 0.58, 0.58), 0.7, "fibres"),
    "gallbladder": ((0.15, 0.18, 0.14), (0.52, 0.45, 0.35), 0.7, "serosa"),
    "blood": ((0.16, 0.004, 0.006), (0.50, 0.015, 0.012), 0.3, "parenchyma"),
}


def tissue(rng: np.random.Generator, kind: str, variety: float = 0.12) -> Material:
    """A wet material. `variety` is the spread of its tint, contrast, wetness and scale."""
    colour, mottle_colour, vessels, pattern = TISSUES[kind]
    tint = np.exp(rng.normal(0, variety) + rng.normal(0, variety / 4, 3))
    tint /= max(1.0, (tint * mottle_colour).max() / 0.95)
    contrast, wetness, scale = np.exp(rng.normal(0, variety, 3) * (1.2, 1.5, 0.8))
    middle = np.add(colour, mottle_colour) / 2
    dark, light = (np.clip(tint * (middle + contrast * (c - middle)), 0.2 * middle, 1) for c in (colour, mottle_colour))
    return Material(
        colour=tuple(dark),
        mottle_colour=tuple(light),
        vessel_colour=tuple(tint * middle * (rng.uniform(0.35, 0.75), 0.08, rng.uniform(0.1, 0.25))),
        vessels=vessels * rng.uniform(0.6, 1.0),
        roughness=rng.uniform(0.05, 0.13) / wetness,
        gloss=rng.uniform(0.015, 0.04),
        bump=rng.uniform(0.05, 0.19),
        texture=random_texture(rng, pattern),
        tile_m=rng.uniform(0.07, 0.14) * scale,
        tile_offset=rng.random(),
    )


@dataclass(frozen=True)
class Terrain:
    """Heights on a square grid about the origin. Rows run along y."""

    heights: np.ndarray
    half_width: float

    @property
    def xy(self) -> np.ndarray:
        axis = np.linspace(-self.half_width, self.half_width, len(self.heights))
        return np.stack(np.meshgrid(axis, axis), -1)

    def height_at(self, xy: np.ndarray) -> float:
        """At the nearest grid point."""
        column, row = np.rint((xy / self.half_width + 1) / 2 * (len(self.heights) - 1)).astype(int)
        return float(self.heights[row, column])

    def levelled(self, xy: np.ndarray, radius: float) -> "Terrain":
        """With the flat dent that an object makes where it stands on soft tissue."""
        outside = np.clip((np.linalg.norm(self.xy - xy, axis=-1) - radius) / 0.006, 0, 1)
        keep = outside**2 * (3 - 2 * outside)
        return Terrain(keep * self.heights + (1 - keep) * self.height_at(xy), self.half_width)

    def surface(self, material: Material) -> Surface:
        return grid_surface(np.dstack([self.xy, self.heights]), material)


def liver(rng: np.random.Generator) -> Terrain:
    """A lumpy, tilted lobe about 11 by 8 cm, whose top is near z = 0 and whose rounded edge drops out of sight."""
    cells = 96
    flat = Terrain(np.zeros((cells, cells)), 0.08)
    xy = flat.xy
    reach = np.linalg.norm(xy / rng.uniform((0.052, 0.038), (0.066, 0.048)), axis=-1)
    reach *= 1 + 0.06 * random_field(rng, cells, 20, 60)
    lumps = rng.uniform(0.0012, 0.0025) * random_field(rng, cells, 9, 36)
    heights = lumps + xy @ rng.uniform(-0.12, 0.12, 2) - 0.006 * reach**2 - 0.016 * reach**10
    return Terrain(np.maximum(heights, -0.08), flat.half_width)


def bed(rng: np.random.Generator, depth: float, relief: float) -> Terrain:
    """The wide, uneven sheet that the organs lie on, curving up at its rim as a body cavity does."""
    flat = Terrain(np.zeros((80, 80)), 0.22)
    bowl = 0.12 * (np.linalg.norm(flat.xy, axis=-1) / flat.half_width) ** 3
    return Terrain(relief * random_field(rng, 80, 4, 16) + bowl - depth, flat.half_width)


def waves(rng: np.random.Generator, points: np.ndarray, size: float, count: int) -> np.ndarray:
    """`count` smooth random values at each point, of about unit variance, that change over a distance of `size`."""
    phases = points @ rng.normal(0, 1.3 / size, (points.shape[-1], 8)) + rng.uniform(0, 2 * np.pi, 8)
    return np.sin(phases.astype(np.float32)) @ rng.normal(0, 0.5, (8, count))


def _lumpy(rng: np.random.Generator, points: np.ndarray, size: float) -> np.ndarray:
    return points + 0.11 * size * waves(rng, points, size, 3)


def _ovoid(half_axes: np.ndarray, rings: int, sides: int) -> np.ndarray:
    """Points on an ellipsoid whose poles are on x."""
    latitude = np.linspace(0.01, np.pi - 0.01, rings)[:, None]
    x_axis, y_axis, z_axis = np.diag(half_axes)
    return tube_points(np.cos(latitude) * x_axis, np.sin(latitude) * y_axis, np.sin(latitude) * z_axis, sides)


def liver_lobe(rng: np.random.Generator, size: float, material: Material) -> Surface:
    """A wedge about `size` in radius, which thins to a notched edge towards +y."""
    points = _ovoid(np.ones(3), 40, 44)
    x, y, z = np.moveaxis(points, -1, 0)
    notch = rng.uniform(0, 0.35) * np.exp(-(((x - rng.uniform(-0.5, 0.5)) / 0.1) ** 2))
    points = np.dstack([1.3 * x, y - notch * np.maximum(y, 0) ** 2, z * rng.uniform(0.2, 0.36) * (1 - 0.6 * y)]) * size
    return grid_surface(_lumpy(rng, points, 0.7 * size), material)


def gallbladder(rng: np.random.Generator, radius: float, material: Material) -> Surface:
    """A pear along x."""
    points = _ovoid(radius * np.array([rng.uniform(1.8, 2.8), 1, 0.9]), 28, 24)
    points[..., 1:] *= 0.8 + 0.35 * np.tanh(points[..., :1] / radius)
    return grid_surface(_lumpy(rng, points, radius), material)


def fat_pad(rng: np.random.Generator, size: float, material: Material) -> Surface:
    """A mound about `size` in radius, which bulges where its texture is light: in lobules, if that is of fat."""
    x, y = np.meshgrid(*2 * [np.linspace(-1, 1, 48)], indexing="ij")
    disc = np.dstack([x * np.sqrt(1 - y**2 / 2), y * np.sqrt(1 - x**2 / 2)])
    xy = size * (disc + 0.13 * waves(rng, disc, 0.6, 2))
    columns, rows = np.moveaxis(TEXTURE_SIZE * (xy / material.tile_m + material.tile_offset), -1, 0).astype(int)
    lobules = texture_bank()[material.texture, rows % TEXTURE_SIZE, columns % TEXTURE_SIZE, 0]
    lobules = cv2.GaussianBlur(lobules, (3, 3), 0.7)
    dome = size * rng.uniform(0.2, 0.45) * np.sqrt(1.001 - (disc**2).sum(-1) ** 2)
    heights = dome + rng.uniform(0.015, 0.045) * material.tile_m * lobules
    return replace(grid_surface(np.dstack([xy, heights]), material), uv=xy.reshape(-1, 2))


def membrane(rng: np.random.Generator, size: float, material: Material) -> Surface:
    """A ligament or an adhesion: a pleated band, `size` long either way along x, that narrows as it arches."""
    x, y = np.meshgrid(np.linspace(-1, 1, 24), np.linspace(-1, 1, 20), indexing="ij")
    waist = rng.uniform(0.05, 0.25) + rng.uniform(0.1, 0.5) * (x - rng.uniform(-0.6, 0.6)) ** 2
    pleats = 0.06 * waist * waves(rng, y[..., None], 0.25, 1)[..., 0]
    heights = rng.uniform(0.2, 0.5) * (1 - x**2) + rng.uniform(-0.9, 0.9) * y * waist + pleats
    return grid_surface(_lumpy(rng, size * np.dstack([x, y * waist, heights]), 0.5 * size), material)


def lobe(rng: np.random.Generator, size: float, material: Material) -> Surface:
    """A rounded organ about `size` in radius."""
    points = _ovoid(size * rng.uniform(0.6, 1.4, 3), 24, 32)
    pose = make_pose(rotation=rotation_from_vector(rng.normal(0, 2, 3)))
    return grid_surface(_lumpy(rng, points, size), material).moved(pose)


def bowel(rng: np.random.Generator, radius: float, material: Material) -> Surface:
    """A loop of gut that winds through the origin, roughly along x."""
    along = np.linspace(-1, 1, 56)[:, None]
    heading = rng.uniform(0.4, 1.5) * np.sin(along * rng.uniform(2, 4) + rng.uniform(0, 6))
    path = np.cumsum(np.hstack([np.cos(heading), np.sin(heading), 0 * heading]) * 0.3 * radius, 0)
    sideways = np.hstack([-np.sin(heading), np.cos(heading), 0 * heading])
    girth = radius * (1 + rng.uniform(0, 0.2) * (np.abs(np.sin(along * rng.uniform(5, 14))) - 0.6))
    girth *= np.sqrt(1.0001 - along**8)
    points = tube_points(path - path[len(path) // 2], girth * sideways, girth * (0, 0, 1), 18)
    return grid_surface(_lumpy(rng, points, 2 * radius), material)


def surroundings(rng: np.random.Generator) -> list[Surface]:
    """What lies around and below `liver`, clear of its working area."""
    surfaces = [bed(rng, 0.035, 0.003).surface(tissue(rng, str(rng.choice(["fat", "wall"]))))]
    for angle in rng.uniform(0, 2 * np.pi, 4):
        centre = np.array([0.065 * np.cos(angle), 0.055 * np.sin(angle), -0.032])
        if rng.random() < 0.6:
            organ = bowel(rng, rng.uniform(0.007, 0.011), tissue(rng, "bowel"))
        else:
            organ = lobe(rng, 0.014, tissue(rng, str(rng.choice(["fat", "gallbladder"]))))
        surfaces.append(organ.moved(make_pose(centre, rotation_from_vector((0, 0, rng.uniform(0, 2 * np.pi))))))
    return surfaces
