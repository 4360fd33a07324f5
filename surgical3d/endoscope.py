"""A stereo endoscope: where it is, its light, and what its sensor makes of the light that comes back."""

from dataclasses import dataclass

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


class Sensor:
    """Exposure, set from the first picture, then slight blur, gamma and noise."""

    def __init__(self, rng: np.random.Generator, brightness: float = 0.2, noise: float = 1.5) -> None:
        self._rng, self._brightness, self._noise = rng, brightness, noise
        self._gain = 0.0
        self._grain = np.empty(0, np.float32)

    def expose(self, radiance: np.ndarray) -> np.ndarray:
        """Both eyes' linear light, (2, H, W, 3), to uint8."""
        if not self._gain:
            self._gain = 255**2 * self._brightness / max(float(radiance.mean()), 1e-6)
            self._grain = self._noise * self._rng.standard_normal(2 * radiance.size, np.float32)
        # Drawing fresh noise would take longer than tracing the frame.
        start = self._rng.integers(radiance.size)
        grain = self._grain[start : start + radiance.size].reshape(radiance.shape)
        blurred = np.stack([cv2.GaussianBlur(eye, (3, 3), 0.5) for eye in radiance])
        return np.clip(np.sqrt(self._gain * blurred) + grain, 0, 255).astype(np.uint8)
