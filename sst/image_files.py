"""A user's stereo images, of 8 or 16 bits."""

from pathlib import Path

import numpy as np
from PIL import Image

from robot.camera import size_text
from robot.errors import InputError

MIN_SIDE, MAX_SIDE, MAX_ASPECT = 32, 4096, 4


def read_eyes(left_path: Path, right_path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Two equal (H, W, 3) uint8 RGB images."""
    left, right = read_image(left_path), read_image(right_path)
    if left.shape != right.shape:
        raise InputError(
            f"{left_path} is {size_text(left.shape[:2])} but {right_path} is {size_text(right.shape[:2])}. "
            "Both eyes' images must be the same size."
        )
    if np.array_equal(left, right):
        raise InputError(f"{left_path} and {right_path} are the same picture. Depth needs one from each eye.")
    return left, right


def read_image(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as image:
            short, long = sorted(image.size)
            if short < MIN_SIDE or long > min(MAX_SIDE, MAX_ASPECT * short):
                raise InputError(
                    f"{path} is {image.width}x{image.height}. Sides must be {MIN_SIDE} to {MAX_SIDE} pixels, and one "
                    f"at most {MAX_ASPECT} times the other. Resize both images."
                )
            if image.mode == "F":
                raise InputError(f"{path} holds floating-point pixels. Save it with 8 or 16 bits.")
            if not image.mode.startswith("I"):
                return np.array(image.convert("RGB"))
            # Cameras store 10 or 12 bits in 16-bit grey files; the unused top bits would leave them black.
            grey = np.array(image).clip(0)
            grey >>= max(0, int(grey.max()).bit_length() - 8)
            return np.dstack([grey.astype(np.uint8)] * 3)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}.") from None
