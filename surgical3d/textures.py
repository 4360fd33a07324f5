"""Smooth random fields, and the bank of tissue textures made from them once a process."""

from functools import cache

import numpy as np
from scipy import fft

TEXTURE_COUNT = 6
TEXTURE_SIZE = 512


def random_field(
    rng: np.random.Generator, size: int, shortest: float, longest: float, slope: float = 2.0
) -> np.ndarray:
    """A square that tiles, with unit variance and wavelengths between the two given, in cells.

    The larger `slope` is, the more the long waves dominate.
    """
    frequency = np.hypot(fft.fftfreq(size)[:, None], fft.rfftfreq(size)).astype(np.float32)
    amplitude = np.maximum(frequency, 1 / longest) ** -slope * np.exp(-((frequency * shortest) ** 2))
    amplitude[0, 0] = 0
    field = fft.irfft2(fft.rfft2(rng.standard_normal((size, size), np.float32)) * amplitude, (size, size))
    return field / field.std()


def _texture(rng: np.random.Generator) -> np.ndarray:
    def field(shortest: float, longest: float, slope: float) -> np.ndarray:
        return random_field(rng, TEXTURE_SIZE, shortest, longest, slope)

    mottle = np.clip(0.5 + 0.25 * field(4, 150, rng.uniform(0.9, 1.5)), 0, 1)
    # A smooth field's zero crossings wander and branch as vessels do; a second field fades them in and out.
    vessels = [
        np.exp(-((field(scale / 8, scale, 2.2) / width) ** 2)) * np.clip(0.4 + 0.6 * field(30, 200, 2), 0, 1)
        for scale, width in ((220, 0.05), (70, 0.09))
    ]
    slopes = np.stack(np.gradient(field(7, 60, 1.8)), -1)
    return np.dstack([mottle, np.maximum(vessels[0], 0.7 * vessels[1]), slopes / slopes.std()])


@cache
def texture_bank() -> np.ndarray:
    """(count, size, size, 4): mottling, vessels, and the relief's two slopes."""
    rng = np.random.default_rng(0)
    return np.stack([_texture(rng) for _ in range(TEXTURE_COUNT)]).astype(np.float32)
