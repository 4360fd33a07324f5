"""Procedural organs, different on every draw. The world's z is up, and the working area is about the origin."""

from dataclasses import dataclass

import numpy as np

from robot.frames import make_pose, rotation_from_vector
from surgical3d.surfaces import Colour, Material, Surface, grid_surface, tube_points
from surgical3d.textures import TEXTURE_COUNT, random_field

# A colour, the colour that mottles it, and how strongly vessels show.
TISSUES: dict[str, tuple[Colour, Colour, float]] = {
    "liver": ((0.20, 0.035, 0.03), (0.42, 0.12, 0.09), 0.35),
    "fat": ((0.62, 0.33, 0.10), (0.85, 0.66, 0.30), 0.7),
    "bowel": ((0.52, 0.18, 0.13), (0.80, 0.48, 0.38), 0.9),
    "wall": ((0.36, 0.07, 0.06), (0.72, 0.40, 0.36), 0.8),
    "gallbladder": ((0.16, 0.22, 0.12), (0.50, 0.50, 0.36), 0.6),
}


def tissue(rng: np.random.Generator, kind: str, variety: float = 0.12) -> Material:
    """A wet material. `variety` is the spread of its tint and contrast."""
    colour, mottle_colour, vessels = TISSUES[kind]
    tint = np.exp(rng.normal(0, variety) + rng.normal(0, variety / 2, 3))
    middle, contrast = np.add(colour, mottle_colour) / 2, np.exp(rng.normal(0, variety))
    dark, light = (np.clip(tint * (middle + contrast * (c - middle)), 0.01, 0.95) for c in (colour, mottle_colour))
    return Material(
        colour=tuple(dark),
        mottle_colour=tuple(light),
        vessel_colour=tuple(tint * (0.22, 0.015, 0.02)),
        vessels=vessels * rng.uniform(0.5, 1.1),
        roughness=rng.uniform(0.07, 0.16),
        gloss=rng.uniform(0.015, 0.04),
        bump=rng.uniform(0.05, 0.16),
        texture=int(rng.integers(TEXTURE_COUNT)),
        tile_m=rng.uniform(0.08, 0.14),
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


def _lumpy(rng: np.random.Generator, points: np.ndarray, size: float) -> np.ndarray:
    """Warp space by a few random waves about `size` long."""
    waves = np.sin(points @ rng.normal(0, 1.3 / size, (3, 6)) + rng.uniform(0, 2 * np.pi, 6))
    return points + waves @ rng.normal(0, 0.07 * size, (6, 3))


def lobe(rng: np.random.Generator, centre: np.ndarray, size: float, material: Material) -> Surface:
    """A rounded organ about `size` in radius."""
    latitude = np.linspace(0.01, np.pi - 0.01, 24)[:, None]
    x_axis, y_axis, z_axis = np.diag(size * rng.uniform(0.6, 1.4, 3))
    points = tube_points(np.cos(latitude) * z_axis, np.sin(latitude) * x_axis, np.sin(latitude) * y_axis, 32)
    pose = make_pose(centre, rotation_from_vector(rng.normal(0, 2, 3)))
    return grid_surface(_lumpy(rng, points, size), material).moved(pose)


def bowel(rng: np.random.Generator, centre: np.ndarray, radius: float, material: Material) -> Surface:
    """A loop of gut that winds through `centre`."""
    along = np.linspace(-1, 1, 56)[:, None]
    heading = rng.uniform(0, 2 * np.pi) + rng.uniform(0.5, 1.6) * np.sin(along * rng.uniform(2, 4) + rng.uniform(0, 6))
    path = np.cumsum(np.hstack([np.cos(heading), np.sin(heading), 0 * heading]) * 0.3 * radius, 0)
    sideways = np.hstack([-np.sin(heading), np.cos(heading), 0 * heading])
    girth = radius * (1 + 0.08 * np.sin(along * rng.uniform(12, 30))) * np.sqrt(1.0001 - along**8)
    points = tube_points(path - path[len(path) // 2] + centre, girth * sideways, girth * (0, 0, 1), 16)
    return grid_surface(_lumpy(rng, points, 2 * radius), material)


def surroundings(rng: np.random.Generator) -> list[Surface]:
    """What lies around and below `liver`, clear of its working area."""
    surfaces = [bed(rng, 0.035, 0.003).surface(tissue(rng, str(rng.choice(["fat", "wall"]))))]
    for angle in rng.uniform(0, 2 * np.pi, 4):
        centre = np.array([0.065 * np.cos(angle), 0.055 * np.sin(angle), -0.032])
        if rng.random() < 0.6:
            surfaces.append(bowel(rng, centre, rng.uniform(0.007, 0.011), tissue(rng, "bowel")))
        else:
            surfaces.append(lobe(rng, centre, 0.014, tissue(rng, str(rng.choice(["fat", "gallbladder"])))))
    return surfaces
