"""What a real endoscope adds to a scene's light: smoke, vignette, unequal eyes, blur, noise and borders."""

import cv2
import numpy as np

from robot.camera import Size
from surgical3d.endoscope import Sensor

_COARSE = (9, 16)  # Smoke and vignette are smooth, so they are worked out on this grid.


def faulty_images(rng: np.random.Generator, radiance: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Both eyes' linear light, (2, H, W, 3), and depths, to uint8 images."""
    size = radiance.shape[1:3]
    if rng.random() < 0.2:
        radiance = _smoky(rng, radiance, depths)
    down, across = np.meshgrid(*(np.linspace(-1, 1, cells) for cells in _COARSE), indexing="ij")
    fall_off, balance = rng.uniform(0, 0.7), rng.normal(0, 0.12, 3)
    unequal = 0.5 if rng.random() < 0.15 else 0.1
    shaded = np.empty_like(radiance)
    for eye, target in zip(radiance, shaded, strict=True):
        reach = np.hypot(across - rng.normal(0, 0.08), (down - rng.normal(0, 0.08)) * size[0] / size[1])
        log_gain = balance + rng.normal(0, unequal) + rng.normal(0, unequal / 3, 3) - fall_off * reach[..., None] ** 2
        np.multiply(eye, _enlarged(np.exp(log_gain), size), target)
    blur = max(0.4, rng.lognormal(np.log(0.6), 0.4) * size[1] / 512) * rng.uniform(0.9, 1.15, 2)
    return Sensor(rng, rng.uniform(0.08, 0.3), rng.lognormal(np.log(1.3), 0.5), tuple(blur)).expose(shaded)


def black_borders(rng: np.random.Generator, size: Size) -> np.ndarray:
    """(2, H, W): where each eye's frame shows no picture. Usually nowhere; else bars, or all but a disc."""
    height, width = size
    kind = rng.choice(("none", "bars", "disc"), p=(0.8, 0.14, 0.06))
    if kind == "none":
        return np.zeros((2, *size), bool)
    x = (np.arange(width) + 0.5) / width - 0.5 + rng.normal(0, 0.012, (2, 1, 1))
    y = ((np.arange(height) + 0.5) / height - 0.5)[:, None]
    if kind == "bars":
        return (abs(x) > 0.5 - rng.uniform(0.02, 0.25)) | (abs(y) > 0.5 - 0.1 * rng.random() ** 3)
    return x**2 + (y * height / width) ** 2 > rng.uniform(0.36, 0.55) ** 2


def _enlarged(coarse: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(coarse.astype(np.float32), size[::-1])


def _smoky(rng: np.random.Generator, radiance: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Uneven smoke, which hides the far more than the near."""
    wisps = cv2.resize(rng.normal(0, 0.5, (4, 7)), _COARSE[::-1], interpolation=cv2.INTER_CUBIC)
    density = _enlarged(np.exp(rng.uniform(-1, 2) + wisps), radiance.shape[1:3])  # For each metre.
    clear = np.exp(-density * np.fmin(depths, 0.2))[..., None]
    glow = np.float32(1.5 * radiance.mean())
    return (radiance - glow) * clear + glow
