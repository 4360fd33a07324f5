"""OpenCV's semi-global block matching: the classical reference for a geometry model."""

import math

import cv2
import numpy as np

from robot.camera import StereoCalibration
from robot.eye_alignment import pooled_matches
from robot.stereo_view import SEARCHED, StereoView

_BLOCK, _SMOOTHNESS, _UNIQUENESS = 5, (8, 32), 15
_MAX_COSTS = 1 << 27  # Pixels times disparities. Matching along eight paths, not three, keeps four bytes for each.


def sgbm_disparity(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(H, W) left column minus right column, for RGB images whose rows are aligned. NaN where it finds no match."""
    height, width = left.shape[:2]
    least = math.floor(SEARCHED[0] * width)
    count = 16 * math.ceil((SEARCHED[1] * width - least) / 16)
    small_step, large_step = (cost * 3 * _BLOCK**2 for cost in _SMOOTHNESS)
    mode = cv2.STEREO_SGBM_MODE_HH if height * width * count <= _MAX_COSTS else cv2.STEREO_SGBM_MODE_SGBM_3WAY
    matcher = cv2.StereoSGBM.create(least, count, _BLOCK, small_step, large_step, 1, 63, _UNIQUENESS, 100, 2, mode)
    # OpenCV leaves out every column from which the whole range cannot be searched.
    margin = least + count
    padded = (cv2.copyMakeBorder(image, 0, 0, margin, -least, cv2.BORDER_REPLICATE) for image in (left, right))
    disparity = matcher.compute(*padded)[:, margin : margin + width].astype(np.float32) / 16
    matched = np.arange(width) - disparity
    return np.where((disparity >= least) & (matched >= 0) & (matched <= width - 1), disparity, np.nan)


def sgbm_depth(left: np.ndarray, right: np.ndarray, calibration: StereoCalibration) -> np.ndarray:
    """(H, W) metres on the left image's grid, matched at the images' own width. NaN where it finds no match."""
    size = left.shape[:2]
    view = StereoView.fit(size, size, calibration, lambda: pooled_matches([(left, right)], size))
    located = view.locate(np.indices(size)[::-1].reshape(2, -1).T.astype(float)).reshape(*size, 2)
    seen = sgbm_disparity(*view(left, right))
    disparity = cv2.remap(seen, located.astype(np.float32), None, cv2.INTER_NEAREST, borderValue=np.nan)
    return view.points(located, disparity)[..., 2]
