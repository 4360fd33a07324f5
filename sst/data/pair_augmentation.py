"""What real rigs do to a stereo pair, applied to a rendered one while training."""

import cv2
import numpy as np


def augment_pair(
    rng: np.random.Generator, images: np.ndarray, disparities: np.ndarray, pixel_to_point: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Takes and returns both eyes' uint8 images, both disparities, and the map from pixels to points."""
    images, disparities, pixel_to_point = images.copy(), disparities.copy(), pixel_to_point.copy()
    _, height, width = disparities.shape
    if rng.random() < 0.5:  # Upside down, which mirrors the scene.
        images, disparities = images[:, ::-1].copy(), disparities[:, ::-1].copy()
        pixel_to_point[1] = 0, pixel_to_point[1, 1], 0, -pixel_to_point[1, 3] - (height - 1) * pixel_to_point[1, 1]
    if rng.random() < 0.6:  # Converging, slightly misaligned eyes, whose disparities can be negative.
        shift = round(rng.uniform(-0.04, 0.07) * width)
        motion = np.array([[1, 0, shift], [0, 1, rng.normal(0, 0.004) * height]])
        images[1] = cv2.warpAffine(images[1], motion, (width, height), borderMode=cv2.BORDER_REPLICATE)
        disparities[1] = cv2.warpAffine(
            disparities[1], motion, (width, height), flags=cv2.INTER_NEAREST, borderValue=np.nan
        )
        disparities -= shift
        pixel_to_point[:, 3] += shift * pixel_to_point[:, 2]

    shared, blur = rng.normal(0, 0.15, (2, 3)) + rng.normal(0, 0.15, (2, 1)), rng.uniform(-1.0, 1.2)
    haze = max(0.0, rng.normal(0, 0.12))
    for image in images:  # Each eye has its own gain, gamma and focus.
        gain, gamma = np.exp(shared + rng.normal(0, 0.05, (2, 3)) + rng.normal(0, 0.08, (2, 1)))
        curve = haze + (1 - haze) * gain * np.linspace(0, 1, 256)[:, None, None] ** gamma
        if blur > 0.3:
            image[:] = cv2.GaussianBlur(image, (5, 5), blur * rng.uniform(0.8, 1.2))
        image[:] = cv2.LUT(image, np.clip(255 * curve, 0, 255).astype(np.uint8))
    if rng.random() < 0.3:
        images = np.clip(images + rng.uniform(0, 4) * rng.standard_normal(images.shape, np.float32), 0, 255)
    if rng.random() < 0.2:  # Black borders, which differ between the eyes.
        margins = rng.uniform(0, 1, 4) ** 2 * (0.35, 0.35, 0.1, 0.1)
        for image, disparity in zip(images, disparities, strict=True):
            left, right = (width * (margins[:2] + rng.uniform(0, 0.05, 2))).astype(int)
            top, bottom = (height * margins[2:]).astype(int)
            for border in (np.s_[:, :left], np.s_[:, width - right :], np.s_[:top], np.s_[height - bottom :]):
                image[border], disparity[border] = 0, np.nan
    return images.astype(np.uint8), disparities, pixel_to_point
