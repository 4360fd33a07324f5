"""How near to the truth the instruments' tips are placed in space, on rendered pairs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from robot.keypoints import Visibility
from robot.stereo_view import StereoView, fitted_size
from sst.data.pair_files import read_pair
from sst.instruments.stereo import ToolFinder
from sst.progress import progress

_NEAR_WIDTHS = 0.04  # Beyond this, a detected tip is not that tip.
_WIDEST_VIEW = 512  # That of the `sst` preset.


def score_tips(finder: ToolFinder, folders: Sequence[Path]) -> dict[str, Any]:
    """Of the tips that both eyes see. One that is missed counts as infinitely wrong, and such a median is None."""
    matched, unmatched = [np.empty((0, 2))], [np.empty((0, 2))]
    for pair in map(read_pair, progress(folders, "Scoring tips", len(folders))):
        size = pair.calibration.size
        working = fitted_size(size, min(size[1], _WIDEST_VIEW), 1)
        view = StereoView(size, working, pair.calibration)
        visible = [
            (tool.pixels[0, place], tool.points[place])
            for tool in pair.tools or ()
            for place, name in enumerate(tool.names)
            if name.startswith("tip") and (tool.visibility[:, place] == Visibility.VISIBLE).all()
        ]
        if visible:
            pixels, points = map(np.array, zip(*visible, strict=True))
            for errors, match in ((matched, True), (unmatched, False)):
                found = finder(view, [view(*pair.images)], match)[0][:, finder.tips].ravel()
                errors.append(_errors(found, view.locate(pixels), points, working[1]))
    (errors, sigmas), plain = np.concatenate(matched).T, np.concatenate(unmatched)[:, 0]
    placed = np.isfinite(errors)
    return {
        "tips": len(errors),
        "tips_placed": float(placed.mean()) if len(errors) else None,
        "tip_error_mm": _median_mm(errors),
        "tip_error_unmatched_mm": _median_mm(plain),
        "tips_within_2_sigma": float((errors < 2 * sigmas)[placed].mean()) if placed.any() else None,
    }


def _errors(found: np.ndarray, pixels: np.ndarray, points: np.ndarray, width: int) -> np.ndarray:
    """Each true tip's error and the uncertainty that was claimed. They are paired by the left image alone."""
    apart = np.fmin(np.linalg.norm(pixels[:, None] - found["pixel"], axis=-1) / width, _NEAR_WIDTHS)
    errors = np.full((len(pixels), 2), np.inf)
    for true, ours in zip(*linear_sum_assignment(apart), strict=True):
        if apart[true, ours] < _NEAR_WIDTHS and np.isfinite(found["sigma"][ours]):
            errors[true] = np.linalg.norm(found["point"][ours] - points[true]), found["sigma"][ours]
    return errors


def _median_mm(errors: np.ndarray) -> float | None:
    median = np.median(errors) if len(errors) else np.inf
    return float(1000 * median) if np.isfinite(median) else None
