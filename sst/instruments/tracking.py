"""Each arm's instrument from frame to frame, and through the frames that hide it."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.optimize import linear_sum_assignment

from policies.pose.skeleton import Skeleton
from robot.camera import Size, map_pixels, pixel_scaling
from robot.keypoints import Keypoints, ToolKeypoints
from robot.stereo_view import StereoView
from sst.instruments.arms import angle_between, bearings_of, tip_pixels
from sst.instruments.stereo import nothing

_SPEED_M_S = 0.05  # At which the doubt about an unseen keypoint grows.
_FORGOTTEN_M = 0.05  # The doubt at which it is dropped.
_OFF_BEARING, _JUMP_WIDTHS = np.radians(60), 0.15  # These cost 1 and a half.
_MOST_COST = 1.5
_MIDDLE = "between the tips"


class Tracker:
    """`tools` holds (K,) sightings for each arm with a bearing. An unseen one's `pixel` and `visibility` are NaN."""

    def __init__(self, skeleton: Skeleton, bearings: Mapping[str, float], size: Size) -> None:
        self._skeleton, self._tips, self._orders = skeleton, skeleton.tips(), skeleton.orders()
        self._bearings, self._size, self._time = bearings, size, -math.inf
        self.tools = {arm: nothing(len(skeleton.keypoints)) for arm in bearings}

    def update(self, time: float, sightings: np.ndarray) -> None:
        """`sightings` are one pair's, and `time` is its capture."""
        drift, self._time = _SPEED_M_S * max(time - self._time, 0), time
        seen = self._assigned(sightings)
        for arm, before in self.tools.items():
            self.tools[arm] = self._filtered(before, seen.get(arm, nothing(len(before))), drift)

    def keypoints(self, view: StereoView, size: Size) -> Keypoints:
        """For the visibility guard: only what the newest pair shows, in pixels of its left image, of `size`."""
        shown, scaling = {}, pixel_scaling(view.input_size, size)
        for arm, tool in self.tools.items():
            if (has := np.isfinite(tool["pixel"]).all(-1))[self._tips].all():
                pixels = np.vstack([tool["pixel"][has], tip_pixels(tool, self._tips)])
                chances = np.vstack([tool["visibility"][has], tool["visibility"][self._tips].mean(0)])
                names = (*np.compress(has, self._skeleton.keypoints).tolist(), _MIDDLE)
                pixels = map_pixels(scaling, view.source(pixels.astype(float)))
                shown[arm] = ToolKeypoints(names, pixels, chances.astype(float), _MIDDLE)
        return shown

    def _assigned(self, sightings: np.ndarray) -> dict[str, np.ndarray]:
        """By the side that each comes from, and by where each arm's was in the frame before."""
        arms, bearings = list(self.tools), bearings_of(sightings, self._tips, self._size)
        tips, costs = tip_pixels(sightings, self._tips), np.empty((len(arms), len(sightings)))
        for row, arm in zip(costs, arms, strict=True):
            jump = np.linalg.norm(tips - tip_pixels(self.tools[arm], self._tips), axis=-1) / self._size[1]
            row[:] = angle_between(bearings, self._bearings[arm]) / _OFF_BEARING
            row += 0.5 * np.nan_to_num(np.minimum(jump / _JUMP_WIDTHS, 1), nan=0.5)
        costs = np.fmin(costs, _MOST_COST)
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        return {arms[arm]: sightings[tool] for arm, tool in pairs if costs[arm, tool] < _MOST_COST}

    def _filtered(self, before: np.ndarray, seen: np.ndarray, drift: float) -> np.ndarray:
        """The mean of where each keypoint was and where it is seen, weighted by how sure each is."""
        moved = np.nansum(np.linalg.norm(seen[self._orders]["pixel"] - before["pixel"], axis=-1), -1)
        tool = seen[self._orders[moved.argmin()]]
        sigmas = np.stack([before["sigma"] + drift, tool["sigma"]])
        weights = np.where(sigmas < _FORGOTTEN_M, sigmas**-2, 0)
        total = np.where(weights.any(0), weights.sum(0), np.nan)
        tool["point"] = (weights[..., None] * np.nan_to_num([before["point"], tool["point"]])).sum(0) / total[:, None]
        tool["sigma"] = total**-0.5
        return tool
