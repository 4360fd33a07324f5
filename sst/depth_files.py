"""What `sst-predict depth` writes: a picture, a point cloud and arrays."""

import math
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from sst.depth import DepthEstimate
from sst.report.pictures import colour_disparity

MAX_CLOUD_POINTS = 600_000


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
