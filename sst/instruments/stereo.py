"""The instruments of one stereo pair, with their keypoints in space."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from policies.pose.model import Detections
from robot.camera import Size
from robot.eye_alignment import Pair
from robot.keypoints import Visibility
from robot.stereo_view import SEARCHED, StereoView
from sst.detector import Detector
from sst.instruments.matching import refine_disparities
from sst.pose_settings import THRESHOLD

MOST_TOOLS = 4
# One keypoint. All is NaN where the tool or its kind lacks it, and `point` and `sigma` where an eye does.
SIGHTING = np.dtype([("pixel", "f4", 2), ("visibility", "f4", 3), ("point", "f4", 3), ("sigma", "f4")])
_USUAL_ERROR_PX = 2.0  # For a model that does not estimate its own.
_UNSHARED = 0.4  # Of a keypoint's error. The rest is the same in both eyes, and leaves the disparity alone.
_LEAST_SIGMA_PX = 0.25
_MOST_MISFIT = 0.02  # Between one instrument's keypoints in the two eyes, in widths.


def nothing(*shape: int) -> np.ndarray:
    return np.full(shape, np.nan, SIGHTING)


def in_view(sightings: np.ndarray) -> np.ndarray:
    return sightings["visibility"][..., Visibility.OUTSIDE] < 0.5


class ToolFinder:
    def __init__(self, detector: Detector) -> None:
        self.detector, self.skeleton = detector, detector.description.skeleton
        self._orders, self.tips = self.skeleton.orders(), self.skeleton.tips()
        self._has = np.array([np.isin(self.skeleton.keypoints, kind.keypoints) for kind in self.skeleton.kinds])

    def __call__(self, view: StereoView, pairs: Sequence[Pair], match: bool = True) -> np.ndarray:
        """(pairs, MOST_TOOLS, K) sightings in pairs that `view` made: the left eye's surest instruments first."""
        description = self.detector.description
        detector = replace(self.detector, description=replace(description, size=_canvas(view.size, description.size)))
        found = detector([eye for pair in pairs for eye in pair], THRESHOLD)
        sightings = nothing(len(pairs), MOST_TOOLS, len(self.skeleton.keypoints))
        for tools, pair, *eyes in zip(sightings, pairs, found[::2], found[1::2], strict=True):
            left, right = (self._unplaced(eye, view.size) for eye in eyes)
            tools[: len(left)] = left
            for ours, theirs in self._partners(left, right, view.size[1]):
                self._place(tools[ours], theirs, view, pair if match else None)
        sightings["sigma"][np.isnan(sightings["point"]).any(-1)] = np.nan
        return sightings

    def _unplaced(self, found: Detections, size: Size) -> np.ndarray:
        """One eye's instruments, with `sigma` in pixels."""
        tools = nothing(*found.points.shape[:2])
        tools["pixel"], tools["sigma"] = found.points, _USUAL_ERROR_PX if found.errors is None else found.errors
        if found.visibility is not None:
            tools["visibility"] = found.visibility
        else:
            within = ((tools["pixel"] >= 0) & (tools["pixel"] < size[::-1])).all(-1)
            chance = within if found.in_view is None else found.in_view.numpy()
            tools["visibility"] = (1, 0, 0) + chance[..., None] * (-1, 0, 1)
        tools[~self._has[found.classes.numpy()]] = nothing()
        return tools[:MOST_TOOLS]

    def _partners(self, left: np.ndarray, right: np.ndarray, width: int) -> list[tuple[int, np.ndarray]]:
        """Each left instrument's number, and the right one that lies on its rows, with the twins in its order."""
        ours, theirs = left[:, None, None], right[:, self._orders]
        both, gaps = in_view(ours) & in_view(theirs), np.nan_to_num(ours["pixel"] - theirs["pixel"]) / width
        weights = np.where(both, 1 / (ours["sigma"] + theirs["sigma"]), 0)
        weights /= weights.sum(-1, keepdims=True) + 1e-9
        disparity = (weights * gaps[..., 0]).sum(-1)
        misfit = (weights * (abs(gaps[..., 1]) + 0.5 * abs(gaps[..., 0] - disparity[..., None]))).sum(-1)
        misfit[~both.any(-1) | (disparity < SEARCHED[0]) | (disparity > SEARCHED[1])] = _MOST_MISFIT
        least = misfit.min(-1).clip(max=_MOST_MISFIT)
        matches = zip(*linear_sum_assignment(least), strict=True)
        return [(i, theirs[j, misfit[i, j].argmin()]) for i, j in matches if least[i, j] < _MOST_MISFIT]

    def _place(self, tool: np.ndarray, right: np.ndarray, view: StereoView, pair: Pair | None) -> None:
        """Fills in the points of the keypoints that both eyes have in view."""
        both = in_view(tool) & in_view(right)
        disparities = tool["pixel"][:, 0] - right["pixel"][:, 0]
        sigmas = _UNSHARED * np.hypot(tool["sigma"], right["sigma"])
        clear = np.minimum(tool["visibility"], right["visibility"])[:, Visibility.VISIBLE] > 0.5
        body = both & ~np.isin(np.arange(len(tool)), self.tips)
        if pair is not None and clear.any() and body.any():
            apart = np.linalg.norm(tool["pixel"][:, None] - tool["pixel"], axis=-1)
            ends = np.column_stack([np.arange(len(tool)), np.where(body & (apart > 0), apart, np.inf).argmin(1)])[clear]
            refined = refine_disparities(*pair, tool["pixel"][ends], right["pixel"][ends], sigmas[clear])
            disparities[clear], sigmas[clear] = refined
        sigmas = np.hypot(sigmas, _LEAST_SIGMA_PX)
        pixels = tool["pixel"] + np.float32([0, 0, 1])[:, None, None] * tool["sigma"][:, None] * np.float32([1, 0])
        point, nearer, aside = view.points(pixels, disparities + np.float32([0, 1, 0])[:, None] * sigmas)
        tool["point"] = np.where(both[:, None], point, np.nan)
        tool["sigma"] = np.hypot(*np.linalg.norm([nearer - tool["point"], aside - tool["point"]], axis=-1))


def _canvas(size: Size, trained: Size) -> Size:
    """The least that holds a view, which enlarging would not sharpen; at most the size that the model learned at."""
    height, width = (min(-(-side // 32) * 32, most) for side, most in zip(size, trained, strict=True))
    return height, width
