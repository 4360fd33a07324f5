"""Where an instrument's keypoints fall in each eye, and whether they are outside, occluded or visible."""

import numpy as np

from robot.frames import invert, transform_points
from robot.keypoints import Visibility
from surgical3d.endoscope import Endoscope
from surgical3d.foregrounds import PlacedTool
from surgical3d.stereo_pair import ToolLabel
from surgical3d.surfaces import PART_LIMIT

# Keypoints lie inside their instrument, so this much of it in front of one does not hide it.
_OWN_BODY_M, _OWN_JAW_M = 0.010, 0.004


def label_tool(
    tool: PlacedTool, endoscope: Endoscope, depths: np.ndarray, masks: np.ndarray, border: np.ndarray
) -> ToolLabel:
    """`depths`, `masks` and `border` are both eyes' pictures. A keypoint on a black border is outside."""
    names, calibration = tool.instrument.keypoint_names, endoscope.calibration
    points = np.stack([transform_points(invert(eye), tool.keypoints) for eye in endoscope.world_from_eyes])
    pixels = np.stack([calibration.left.project(points[0]), calibration.right.project(points[1])])
    nearest = np.rint(pixels).astype(int)
    clipped = np.clip(nearest, 0, np.subtract(calibration.size[::-1], 1))
    at = (np.arange(2)[:, None], clipped[..., 1], clipped[..., 0])
    outside = (nearest != clipped).any(-1) | (points[..., 2] <= 0) | border[at]
    own = np.array([_OWN_JAW_M if name.startswith("tip") else _OWN_BODY_M for name in names])
    hidden = points[..., 2] - depths[at] > np.where(masks[at] // PART_LIMIT == tool.number, own, 0)
    visibility = np.select([outside, hidden], [Visibility.OUTSIDE, Visibility.OCCLUDED], Visibility.VISIBLE)
    return ToolLabel(tool.instrument.kind, tuple(names), points[0], pixels, visibility)
