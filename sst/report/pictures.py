"""Pictures of results, as (height, width, 3) uint8 RGB."""

import cv2
import numpy as np


def colour_disparity(disparity: np.ndarray) -> np.ndarray:
    """Red is near, blue is far and black is unknown. The colours span this picture's values, less its outliers."""
    known = np.isfinite(disparity)
    levels = np.zeros(disparity.shape, np.uint8)
    if known.any():
        far, near = np.percentile(disparity[known], (2, 98))
        levels[known] = 255 * np.clip((disparity[known] - far) / max(near - far, 1e-6), 0, 1)
    return cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1] * known[..., None]
