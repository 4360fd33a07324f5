"""Depth from one stereo pair, on the pixel grid of the left image as it was given."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import torch

from policies.geometry.base import PATCH
from robot.camera import StereoCalibration
from robot.eye_alignment import Pair, black_border, pooled_matches
from robot.stereo_view import StereoView, fitted_size
from sst.geometry_files import LoadedGeometry

_KNOTS = 129  # Along each side. The lens's map is so smooth that it is interpolated between this many pixels.


@dataclass(frozen=True)
class ViewEstimate:
    """What the model saw and said, on the view's pixel grid."""

    images: Pair
    disparity: np.ndarray  # (h, w), the left image's column minus the right image's
    confidence: np.ndarray  # (h, w), at least 1; larger is surer


@dataclass(frozen=True)
class DepthEstimate:
    """NaN on black borders. Points are also NaN where they would be too far for stereo to tell."""

    disparity: np.ndarray  # (H, W), the left input's column minus the right input's
    points: np.ndarray  # (H, W, 3) in the left camera's frame if `metric`, otherwise in normalised space
    view: StereoView

    @property
    def metric(self) -> bool:
        return self.view.calibration is not None

    @property
    def depth(self) -> np.ndarray | None:
        """(H, W) metres along the left camera's z axis; None without a calibration."""
        return self.points[..., 2] if self.metric else None


def estimate_depth(
    geometry: LoadedGeometry, left: np.ndarray, right: np.ndarray, calibration: StereoCalibration | None = None
) -> DepthEstimate:
    """`left` and `right` are (H, W, 3) uint8 RGB. Without a calibration, their rows are aligned from the images."""
    view = depth_view(geometry, [(left, right)], calibration)
    seen = estimate_in_view(geometry, view, left, right).disparity
    located = _located(view)
    maps = np.dstack([seen, _input_disparity(view, seen)])
    maps = cv2.remap(maps, located, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    in_view = cv2.inRange(located, np.full(2, -0.6), np.subtract(view.size[::-1], 0.4)) > 0
    maps[~in_view | black_border(left)] = np.nan
    return DepthEstimate(maps[..., 1].copy(), view.points(located, maps[..., 0]), view)


def depth_view(
    geometry: LoadedGeometry, pairs: Sequence[Pair], calibration: StereoCalibration | None = None
) -> StereoView:
    """The view at the model's width for one set-up, of which `pairs` are some (left, right) frames."""
    input_size = pairs[0][0].shape[:2]
    matches = cache(lambda: pooled_matches(pairs, input_size))
    view = StereoView.fit(
        input_size, fitted_size(input_size, geometry.size[1], PATCH, calibration), calibration, matches
    )
    if calibration is None and geometry.backbone == "compact":
        view.check_searched(matches())
    return view


@torch.inference_mode()
def estimate_in_view(geometry: LoadedGeometry, view: StereoView, left: np.ndarray, right: np.ndarray) -> ViewEstimate:
    """`left` and `right` are frames as recorded."""
    images, device = view(left, right), next(geometry.model.parameters()).device
    found = geometry.model.reconstruct(
        *(torch.from_numpy(array[None].copy()).to(device) for array in (*images, view.pixel_to_point))
    )
    return ViewEstimate(images, *(x[0].float().cpu().numpy() for x in (found.disparity, found.confidence)))


def _located(view: StereoView) -> np.ndarray:
    """(H, W, 2): where each pixel of the left input lies in the view."""
    knots, weights = [], []
    for side in view.input_size:
        knots.append(np.linspace(0, side - 1, _KNOTS))
        weights.append((1 - np.abs(np.arange(side)[:, None] - knots[-1]) / knots[-1][1]).clip(0))
    located = view.locate(np.dstack(np.meshgrid(*knots[::-1])).reshape(-1, 2)).T.reshape(2, _KNOTS, _KNOTS)
    return np.dstack([weights[0] @ axis @ weights[1].T for axis in located]).astype(np.float32)


def _input_disparity(view: StereoView, disparity: np.ndarray) -> np.ndarray:
    """Still on the view's grid, but between the columns of the two inputs."""
    left = np.indices(view.size, float)[::-1].reshape(2, -1).T
    right = left - np.outer(disparity, (1, 0))
    return (view.source(left)[:, 0] - view.source(right, 1)[:, 0]).reshape(view.size).astype(np.float32)
