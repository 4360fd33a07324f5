"""The files of `sst-predict depth`: a stereo pair in; a picture, a point cloud and arrays out."""

import math
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from robot.camera import size_text
from robot.errors import InputError
from sst.depth import DepthEstimate
from sst.report.pictures import colour_disparity

MIN_SIDE, MAX_SIDE, MAX_ASPECT = 32, 4096, 4
MAX_CLOUD_POINTS = 600_000


def read_pair(left_path: Path, right_path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Two equal (H, W, 3) uint8 RGB images."""
    left, right = _read_image(left_path), _read_image(right_path)
    if left.shape != right.shape:
        raise InputError(
            f"{left_path} is {size_text(left.shape[:2])} but {right_path} is {size_text(right.shape[:2])}. "
            "Both eyes' images must be the same size."
        )
    if np.array_equal(left, right):
        raise InputError(f"{left_path} and {right_path} are the same picture. Depth needs one from each eye.")
    return left, right


def _read_image(path: Path) -> np.ndarray:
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


def write_depth(estimate: DepthEstimate, left: np.ndarray, folder: Path) -> list[str]:
    """Returns the names of the files written."""
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.hstack([left, colour_disparity(estimate.disparity)])).save(folder / "picture.png")
    step = math.ceil(math.sqrt(estimate.disparity.size / MAX_CLOUD_POINTS))
    points, colours = estimate.points[::step, ::step], left[::step, ::step]
    known = np.isfinite(points).all(axis=-1)
    trimesh.PointCloud(points[known], colours[known]).export(folder / "points.ply")
    arrays = {"disparity.npy": estimate.disparity} | ({} if estimate.depth is None else {"depth.npy": estimate.depth})
    for name, array in arrays.items():
        np.save(folder / name, array)
    return ["picture.png", "points.ply", *arrays]
