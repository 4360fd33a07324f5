"""A keypoint's disparity to a fraction of a pixel, from how the two eyes look around it."""

import cv2
import numpy as np
from scipy.special import logsumexp, softmax

_SHIFTS = np.linspace(-6, 6, 49)  # The disparities that are tried, in pixels from the guess.
_DROPS = np.linspace(-1, 1, 5)  # Likewise the vertical misalignments, which an instrument's keypoints share.
_ALONG, _ACROSS = (axis.ravel() for axis in np.meshgrid(np.linspace(-0.3, 1, 8), np.linspace(-1, 1, 5)))
_LONGEST_PX, _HALF_WIDTH = 10.0, 0.3  # The strip's length, and its half-width as a share of that.
_EVIDENCE = 16.0  # How many independent samples a strip is worth.
_NOISE = 0.01  # The mismatch of two views of one thing.


def refine_disparities(
    left: np.ndarray, right: np.ndarray, strips: np.ndarray, seen: np.ndarray, sigmas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For N keypoints, the disparities and their deviations, in pixels.

    `strips`, (N, 2 ends, 2), run from each keypoint along its instrument in the left image: a square about a tip
    would hold mostly background, and match that. `seen` has the same ends in the right image, and `sigmas` say how
    far to trust the disparities that those imply.
    """
    reach = np.linalg.norm(strips[:, 1] - strips[:, 0], axis=-1).clip(1e-3)
    share = np.minimum(0.5, _LONGEST_PX / reach)[:, None, None]
    along = share * (strips[:, 1:] - strips[:, :1])
    places = strips[:, :1] + _ALONG[:, None] * along + _HALF_WIDTH * _ACROSS[:, None] * along[..., ::-1] * (-1, 1)
    gaps = seen - strips
    slope = share[..., 0] * (gaps[:, 1:, 0] - gaps[:, :1, 0])
    across = places[..., 0] + gaps[:, :1, 0] + _ALONG * slope - _SHIFTS[:, None, None, None]
    down = places[..., 1] + gaps[..., 1].mean() + _DROPS[:, None, None]
    mismatch = 1 - (_patches(left, places[..., 0], places[..., 1]) * _patches(right, across, down)).sum(-1)
    logs = -_EVIDENCE * np.log(mismatch + _NOISE) - 0.5 * (_SHIFTS[:, None, None] / sigmas) ** 2  # (shifts, drops, N)
    drops = softmax(logsumexp(logs, 0).sum(-1) - _DROPS**2)
    chances = (drops @ softmax(logs, 0)).T
    shifts = chances @ _SHIFTS
    return shifts - gaps[:, 0, 0], np.sqrt(np.maximum(chances @ _SHIFTS**2 - shifts**2, 0))


def _patches(image: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Each colour about its mean, and the whole of unit length, so that the eyes' gains do not matter."""
    *shape, samples = np.broadcast_shapes(across.shape, down.shape)
    x, y = (axis.reshape(-1, samples).astype(np.float32) for axis in np.broadcast_arrays(across, down))
    colours = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    values = (colours - colours.mean(1, keepdims=True)).reshape(*shape, -1)
    return values / np.sqrt(np.square(values).sum(-1, keepdims=True) + values.shape[-1])
