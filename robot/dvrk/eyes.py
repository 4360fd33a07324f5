"""Comparing the live stereo pair with a demonstration's."""

from collections.abc import Mapping

import cv2
import numpy as np

from robot.observation import LEFT, RIGHT

Pair = Mapping[str, np.ndarray]  # RGB, by eye.
_SIZE, _CELLS = (256, 192), (8, 6)  # Width first.
_NOISE_PX = 0.75
_SAME_RELIEF = 0.5  # A correlation.


def eyes_swapped(live: Pair, stored: Pair) -> bool:
    """Whether `live` is clearly more like `stored` with its eyes exchanged.

    The sign of the disparity cannot say: converged eyes see both. They also see the same scene with the other sign
    when it is a little nearer, so a pair whose relief agrees with the stored one is never called swapped.
    """
    expected = _shifts(stored[LEFT], stored[RIGHT])
    found, exchanged = _shifts(live[LEFT], live[RIGHT]), _shifts(live[RIGHT], live[LEFT])
    reliefs = [shifts[:, 0] - shifts[:, 0].mean() for shifts in (expected, found)]
    if min(map(np.std, reliefs)) > _NOISE_PX / 3 and np.corrcoef(reliefs)[0, 1] > _SAME_RELIEF:
        return False
    error, exchanged_error = (np.median(np.linalg.norm(x - expected, axis=1)) for x in (found, exchanged))
    return bool(error > 2 * exchanged_error + _NOISE_PX)


def comparison(live: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Side by side: the live image, the two overlaid, and the demonstration's."""
    size = 640, round(640 * live.shape[0] / live.shape[1])
    live, stored = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (live, stored))
    panels = {"now": live, "both": cv2.addWeighted(live, 0.5, stored, 0.5, 0), "demonstration": stored}
    for title, panel in panels.items():
        cv2.putText(panel, title, (10, 28), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255, 255, 255), 2)
    return np.hstack(list(panels.values()))


def _shifts(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(cells, 2): for each cell of a grid, the median shift in pixels from the left eye to the right."""
    a, b = (cv2.cvtColor(cv2.resize(x, _SIZE, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY) for x in (left, right))
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(a, b, None)
    return np.median(flow.reshape(_CELLS[1], -1, _CELLS[0], _SIZE[0] // _CELLS[0], 2), axis=(1, 3)).reshape(-1, 2)
