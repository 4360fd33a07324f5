"""Model-labelled depth for one stereo frame, kept where the model is confident and its two eyes agree."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from robot.camera import Size, StereoCalibration
from robot.eye_alignment import black_border
from robot.stereo_view import StereoView
from sst.geometry_files import LoadedGeometry
from surgical3d.stereo_pair import StoredPair

_STORED_WIDTH = 512  # So that a small teacher's labels come with images sharp enough for a large student.
_FARTHEST_M = 0.65  # That the files hold.
# The endoscope that uncalibrated frames are said to come from, and where it puts their median and farthest labels.
_FOCAL_WIDTHS, _BASELINE_M, _MEDIAN_M, _FAR_M = 0.9, 0.005, 0.07, 0.3


@dataclass(frozen=True)
class Filter:
    min_confidence: float
    max_disagreement: float  # Between the eyes' disparities, in pixels at a width of 512.
    min_kept: float  # The share of its pixels that a frame needs.


def confident_disparities(geometry: LoadedGeometry, images: np.ndarray, keep: Filter) -> np.ndarray:
    """(2, H, W) disparities for both eyes' (2, H, W, 3) row-aligned images, NaN where they fail the filter."""
    device = next(geometry.model.parameters()).device
    # In a mirror, the right eye is the left one.
    firsts, seconds = np.stack([images[0], images[1, :, ::-1]]), np.stack([images[1], images[0, :, ::-1]])
    inputs = (torch.tensor(x, device=device) for x in (firsts, seconds, np.array([np.eye(4)] * 2, np.float32)))
    with torch.inference_mode():
        seen = geometry.model.reconstruct(*inputs)
    disparities, confidences = (x.float().cpu().numpy().copy() for x in (seen.disparity, seen.confidence))
    disparities[np.stack([black_border(image) for image in firsts])] = np.nan

    columns, rows = np.meshgrid(*(np.arange(n, dtype=np.float32) for n in images.shape[2:0:-1]))
    kept = confidences >= keep.min_confidence
    for eye, (own, other) in enumerate(zip(disparities, disparities[::-1, :, ::-1], strict=True)):
        matched = np.nan_to_num(columns - own, nan=-2)
        there = cv2.remap(other, matched, rows, cv2.INTER_LINEAR, borderValue=np.nan)
        kept[eye] &= np.abs(own - there) <= keep.max_disagreement * images.shape[2] / 512
    left, mirrored_right = np.where(kept, disparities, np.nan)
    return np.stack([left, mirrored_right[:, ::-1]])


class Labeller:
    """For one set-up's `view`. Pairs are stored at a whole multiple of its size."""

    def __init__(self, geometry: LoadedGeometry, view: StereoView) -> None:
        self._geometry, self._working_size = geometry, view.size
        self._multiple = n = max(1, min(_STORED_WIDTH, view.input_size[1]) // view.size[1])
        size = n * view.size[0], n * view.size[1]
        self._view = StereoView(view.input_size, size, view.calibration, view.alignment, n * view.shift_px)
        pixels = np.indices(size, float)[::-1].reshape(2, -1).T
        sources = np.stack([self._view.source(pixels, eye) for eye in (0, 1)]).reshape(2, *size, 2)
        # Beyond its input, a view only repeats the nearest pixel.
        self._beyond = ((sources < -1) | (sources > view.input_size[::-1])).any(-1)

    def label(self, left: np.ndarray, right: np.ndarray, keep: Filter) -> StoredPair | None:
        """From frames as recorded. None if too few pixels are kept."""
        images = np.stack(self._view(left, right))
        small = [cv2.resize(image, self._working_size[::-1], interpolation=cv2.INTER_AREA) for image in images]
        seen = confident_disparities(self._geometry, np.stack(small), keep)
        disparities = self._multiple * np.stack([cv2.resize(eye, self._view.size[::-1]) for eye in seen])
        disparities[self._beyond] = np.nan
        if np.isnan(disparities).all():
            return None
        calibration = self._view.rectified or _nominal(self._view.size, disparities)
        per_pixel, at_zero = calibration.pixel_to_point()[3, 2:]
        inverse_depths = per_pixel * disparities + at_zero
        depths = 1 / np.where(inverse_depths > 1 / _FARTHEST_M, inverse_depths, np.nan)
        share = np.isfinite(depths).mean()
        if share == 0 or share < keep.min_kept:
            return None
        return StoredPair(images, depths, calibration, metric=self._view.rectified is not None)


def _nominal(size: Size, disparities: np.ndarray) -> StereoCalibration:
    """A typical endoscope, converged so that every disparity has a likely depth."""
    focal, known = _FOCAL_WIDTHS * size[1], disparities[np.isfinite(disparities)]
    at_infinity = min(np.median(known) - focal * _BASELINE_M / _MEDIAN_M, known.min() - focal * _BASELINE_M / _FAR_M)
    parallel = StereoCalibration.rectified(size, focal, _BASELINE_M)
    matrix = parallel.right.matrix.copy()
    matrix[0, 2] -= at_infinity
    return replace(parallel, right=replace(parallel.right, matrix=matrix))
