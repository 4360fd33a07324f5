"""Depth from one stereo pair, on the pixel grid of the left image as it was given."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from policies.geometry.base import PATCH
from robot.camera import StereoCalibration
from robot.stereo_view import StereoView, fitted_size
from sst.geometry_files import LoadedGeometry

_BLACK = 8  # Of 255. Compression leaves a border a few levels above zero.


@dataclass(frozen=True)
class DepthEstimate:
    """NaN outside the model's view and on black borders. Points are also NaN at and beyond infinity."""

    disparity: np.ndarray  # (H, W), the left input's column minus the right input's
    points: np.ndarray  # (H, W, 3) in the left camera's frame if `metric`, otherwise in normalised space
    metric: bool

    @property
    def depth(self) -> np.ndarray | None:
        """(H, W) metres along the left camera's z axis; None without a calibration."""
        return self.points[..., 2] if self.metric else None


def estimate_depth(
    geometry: LoadedGeometry, left: np.ndarray, right: np.ndarray, calibration: StereoCalibration | None = None
) -> DepthEstimate:
    """`left` and `right` are (H, W, 3) uint8 RGB. Without a calibration, their rows must already be aligned."""
    height, width = size = left.shape[:2]
    view = StereoView(size, fitted_size(size, geometry.size[1], PATCH, calibration), calibration)
    device = next(geometry.model.parameters()).device
    inputs = (torch.tensor(array[None].copy(), device=device) for array in (*view(left, right), view.pixel_to_point))
    with torch.inference_mode():
        seen = geometry.model.reconstruct(*inputs).disparity[0].float().cpu().numpy()

    rig = calibration.resized(size) if calibration else None
    disparity, points = np.full(size, np.nan, np.float32), np.full((*size, 3), np.nan, np.float32)
    for row in range(height):  # OpenCV's projection needs hundreds of bytes a point.
        located = view.locate(np.column_stack([np.arange(width), np.full(width, row)]))
        columns = np.flatnonzero(((located >= -0.501) & (located <= np.subtract(view.size[::-1], 0.499))).all(axis=1))
        if not columns.size:
            continue
        located = located[columns]
        values = cv2.remap(seen, located[None].astype(np.float32), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)[
            0
        ]
        homogeneous = np.column_stack([located, values, np.ones_like(values)]) @ view.pixel_to_point.T
        points[row, columns] = homogeneous[:, :3] / np.where(homogeneous[:, 3:] > 0, homogeneous[:, 3:], np.nan)
        if rig:
            disparity[row, columns] = columns - rig.right.project(homogeneous @ rig.right_from_left[:3].T)[:, 0]
        else:
            disparity[row, columns] = values * width / view.size[1]
    border = _black_border(left)
    disparity[border], points[border] = np.nan, np.nan
    return DepthEstimate(disparity, points, metric=rig is not None)


def _black_border(rgb: np.ndarray) -> np.ndarray:
    """The black around an endoscope's picture, for which a model can only invent a depth."""
    black = np.pad(rgb.max(axis=-1) <= _BLACK, 1, constant_values=True)
    _, regions = cv2.connectedComponents(black.astype(np.uint8), connectivity=4)
    return regions[1:-1, 1:-1] == regions[0, 0]
