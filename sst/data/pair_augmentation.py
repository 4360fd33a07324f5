"""More pairs from each stored one: mirrored, with other colours, and with the eyes aimed otherwise."""

from collections.abc import Iterable

import cv2
import numpy as np


def augment_pair(
    rng: np.random.Generator, images: np.ndarray, disparities: np.ndarray, pixel_to_point: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Takes and returns both eyes' uint8 images, both disparities, and the map from pixels to points.

    That map must have no rotation in it. The arguments may be overwritten.
    """
    _, height, width = disparities.shape
    if rng.random() < 0.5:  # Upside down.
        images, disparities = (np.stack([cv2.flip(eye, 0) for eye in both]) for both in (images, disparities))
        pixel_to_point[1, 3] = -pixel_to_point[1, 3] - (height - 1) * pixel_to_point[1, 1]
    if rng.random() < 0.5:  # In a mirror, the right eye is the left one.
        images, disparities = (np.stack([cv2.flip(eye, 1) for eye in both[::-1]]) for both in (images, disparities))
        right_centre = pixel_to_point[3, 3] / pixel_to_point[3, 2] - pixel_to_point[0, 3] / pixel_to_point[0, 0]
        pixel_to_point[0, 3] = (right_centre - (width - 1)) * pixel_to_point[0, 0]
    if rng.random() < 0.3:  # Aimed aside, and as much too high or low as a poor calibration leaves it.
        shift = round(rng.uniform(-0.04, 0.015) * width)
        motion = np.array([[1, 0, shift], [0, 1, rng.normal(0, 0.002) * width]])
        images[1] = cv2.warpAffine(images[1], motion, (width, height))
        disparities[1] = cv2.warpAffine(
            disparities[1], motion, (width, height), flags=cv2.INTER_NEAREST, borderValue=np.nan
        )
        disparities -= shift
        pixel_to_point[:, 3] += shift * pixel_to_point[:, 2]

    recolour(rng, images)
    return images, disparities, pixel_to_point


def recolour(rng: np.random.Generator, images: Iterable[np.ndarray]) -> None:
    """In place, and nearly alike for all of them."""
    shared = rng.normal(0, 0.1, (2, 3)) + rng.normal(0, 0.12, (2, 1))
    for image in images:
        gain, gamma = np.exp(shared + rng.normal(0, 0.03, (2, 3)) + rng.normal(0, 0.04, (2, 1)))
        curve = 255 * gain * np.linspace(0, 1, 256)[:, None, None] ** gamma
        cv2.LUT(image, np.clip(curve, 0, 255).astype(np.uint8), image)
