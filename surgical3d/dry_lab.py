"""A dry lab as a first-generation da Vinci shows it: from afar, with the cannulas in view, over analogue video."""

from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from surgical3d.foregrounds import PlacedTool
from surgical3d.instruments import KINDS
from surgical3d.solids import tube
from surgical3d.surfaces import Material, Part, Surface

_CANNULA_M = 0.14


def cannula(rng: np.random.Generator, tool: PlacedTool) -> list[Surface]:
    """A stepped steel tube with dark bands, which ends 10 to 70 mm short of the instrument's collar."""
    shaft, collar = tool.keypoints[:2]
    backwards = (shaft - collar) / np.linalg.norm(shaft - collar)
    ends = rng.uniform(0.01, 0.07) + np.cumsum([0, *rng.uniform(0.001, 0.014, 6), _CANNULA_M])
    radius, level = KINDS[tool.instrument.kind].shaft_radius / 1000 + 0.0007, rng.uniform(0.02, 0.25)
    roughness, surfaces = rng.uniform(0.15, 0.4), []
    for number, span in enumerate(pairwise(ends)):
        banded = number % 2 and rng.random() < 0.6
        grey, gloss = (0.015, 0.02) if banded else (level, 0.25)
        material = Material((grey,) * 3, (0.8 * grey,) * 3, roughness=roughness, gloss=gloss, bump=0.04)
        radius += max(rng.normal(0, 0.0003), 0)
        piece = tube(collar + np.linspace(*span, 2 + int(40 * np.ptp(span)))[:, None] * backwards, radius, 14)
        surfaces.append(replace(piece, material=material, part=Part.SHAFT, tool=tool.number))
    return surfaces


def analogue(rng: np.random.Generator, images: np.ndarray) -> np.ndarray:
    """Both eyes' uint8 images, dimmed and tinted, with sharpening's halos and slanted interference."""
    height, width = images.shape[1:3]
    down, across = np.ogrid[:height, :width]
    tint, sharpening, lines = rng.normal(0, 0.1, 3), rng.uniform(0, 1), rng.uniform(0, 3)
    shown = []
    for image in images.astype(np.float32):
        sharp = image + sharpening * (image - cv2.GaussianBlur(image, (0, 0), rng.uniform(0.7, 1.6) * width / 512))
        gain = rng.uniform(0.45, 1.1) * np.exp(tint + rng.normal(0, 0.04, 3))
        stripes = lines * np.sin(rng.uniform(1.2, 3) * down + rng.normal(0, 0.3) * across)
        shown.append(sharp * gain + stripes[..., None] + rng.uniform(0, 10))
    return np.rint(shown).clip(0, 255).astype(np.uint8)
