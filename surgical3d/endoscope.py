"""A stereo endoscope: where it is, its light, and what its sensor makes of the light that comes back."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from robot.camera import StereoCalibration
from robot.frames import invert


@dataclass(frozen=True)
class Endoscope:
    calibration: StereoCalibration  # Without distortion.
    world_from_left: np.ndarray
    light_offset: tuple[float, float] = (0.0, -0.003)  # From midway between the eyes, in the left eye's x and y.
    light_focus: float = 3.0

    @property
    def world_from_eyes(self) -> np.ndarray:
        return np.stack([self.world_from_left, self.world_from_left @ invert(self.calibration.right_from_left)])

    @property
    def light_position(self) -> np.ndarray:
        return self.world_from_eyes[:, :3, 3].mean(0) + self.world_from_left[:3, :2] @ self.light_offset


@cache
def _grain(values: int) -> np.ndarray:
    """Drawing fresh noise would take longer than drawing the frame, so each takes a stretch of this."""
    return np.random.default_rng(0).standard_normal(2 * values, np.float32)


class Sensor:
    """Each eye's blur, in pixels, then exposure, set from the first picture, gamma and noise."""

    def __init__(
        self,
        rng: np.random.Generator,
        brightness: float = 0.2,
        noise: float = 1.5,
        blur: tuple[float, float] = (0.5, 0.5),
    ) -> None:
        self._rng, self._brightness, self._noise, self._blur = rng, brightness, noise, blur
        self._gain = 0.0

    def expose(self, radiance: np.ndarray) -> np.ndarray:
        """Both eyes' linear light, (2, H, W, 3), to uint8."""
        if not self._gain:
            self._gain = 255 * (self._brightness / max(float(radiance.mean()), 1e-6)) ** 0.5
        images = np.empty(radiance.shape, np.uint8)
        for image, light, blur in zip(images, radiance, self._blur, strict=True):
            grain = _grain(light.size)[self._rng.integers(light.size) :][: light.size].reshape(light.shape)
            levels = np.sqrt(cv2.GaussianBlur(light, (0, 0), blur))
            cv2.addWeighted(levels, self._gain, grain, self._noise, 0, image, cv2.CV_8U)
        return images
