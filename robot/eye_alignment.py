"""Matches between the eyes' images, and the vertical correction that puts them on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from robot.camera import Size, pixel_scaling

Pair = tuple[np.ndarray, np.ndarray]  # The left eye's and the right eye's.

MIN_MATCHES = 20  # Fewer are evidence of nothing.
QUOTED_WIDTH = 640  # Images are matched at up to this width, and row errors are quoted at it.
_FEATURES, _NEIGHBOURS = 1500, 8
_BLACK = 8  # Of 255. Compression leaves a border a few levels above zero.
_NEGLIGIBLE = 0.0005  # Of the height. A smaller correction is not worth resampling the image for.
_TYPICAL_TERMS = np.array([1.0, 0.03, 0.02])  # Roll and scale stay near zero unless the matches are spread out.


def match_eyes(left: np.ndarray, right: np.ndarray) -> Pair:
    """The (N, 2) pixels at which two (H, W, 3) uint8 RGB images show the same points. N may be 0."""
    height, width = left.shape[:2]
    size = (round(height * QUOTED_WIDTH / width), QUOTED_WIDTH) if width > QUOTED_WIDTH else (height, width)
    (here, ours), (there, theirs) = _features(left, size), _features(right, size)
    if min(len(here), len(there)) <= _NEIGHBOURS:
        return np.empty((0, 2)), np.empty((0, 2))
    distances = 2 - 2 * ours @ theirs.T
    best, (nearest, second) = distances.argmin(1), np.partition(distances, 1, axis=1)[:, :2].T
    distinct = (nearest < 0.8**2 * second) & (distances.argmin(0)[best] == np.arange(len(here)))
    matches = np.unique(np.hstack([here, there[best]])[distinct], axis=0)
    # Text and icons that are drawn over both eyes alike say nothing about the cameras.
    matches = matches[np.abs(matches[:, :2] - matches[:, 2:]).max(1) > 0.05]
    matches = matches[_supported(matches / size[1])]
    here, there = (
        _rescaled(eye, size, image.shape[:2]) for eye, image in zip(np.hsplit(matches, 2), (left, right), strict=True)
    )
    return here, there


def pooled_matches(pairs: Sequence[Pair], size: Size) -> np.ndarray:
    """The matches of all the pairs, as (N, 2 eyes, 2) pixels of the images resized to `size`."""
    found = [
        np.stack([_rescaled(eye, rgb.shape[:2], size) for eye, rgb in zip(match_eyes(*pair), pair, strict=True)], 1)
        for pair in pairs
    ]
    return np.concatenate([np.empty((0, 2, 2)), *found])


def black_border(rgb: np.ndarray) -> np.ndarray:
    """Which pixels are the black around an endoscope's picture."""
    black = np.pad(cv2.inRange(rgb, np.zeros(3), _BLACK * np.ones(3)), 1, constant_values=255)
    cv2.floodFill(black, None, (0, 0), (1,))
    return black[1:-1, 1:-1] == 1


def _rescaled(pixels: np.ndarray, source: Size, target: Size) -> np.ndarray:
    scaling = pixel_scaling(source, target)
    return pixels @ scaling[:2, :2] + scaling[:2, 2]


def _features(rgb: np.ndarray, size: Size) -> Pair:
    """SIFT's pixels and unit descriptors, after evening out the contrast so that dim and smooth tissue has some."""
    rgb = cv2.resize(rgb, size[::-1], interpolation=cv2.INTER_AREA)
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = grey - cv2.blur(grey, (21, 21))
    even = (128 + 40 * detail / (cv2.blur(np.abs(detail), (21, 21)) + 1)).clip(0, 255).astype(np.uint8)
    inside = cv2.erode((~black_border(rgb)).astype(np.uint8), np.ones((21, 21), np.uint8))
    points, descriptors = cv2.SIFT.create(_FEATURES).detectAndCompute(even, inside)
    if not points:
        return np.empty((0, 2)), np.empty((0, 128))
    return np.array([point.pt for point in points]), np.sqrt(descriptors / descriptors.sum(1, keepdims=True))


def _supported(matches: np.ndarray) -> np.ndarray:
    """Which of (N, 4) matches, in widths, move as three of their neighbours do. Chance matches do not."""
    pixels, moves = matches[:, :2], matches[:, 2:] - matches[:, :2]
    neighbours = np.linalg.norm(pixels[:, None] - pixels, axis=-1).argsort(1)[:, 1 : _NEIGHBOURS + 1]
    return (np.abs(moves[neighbours] - moves[:, None]) < (0.03, 0.008)).all(-1).sum(1) >= 3


@dataclass(frozen=True)
class EyeAlignment:
    """How much lower the right eye shows a point than the left does: `shift + roll * x + scale * y`.

    That and y are in image heights and x in widths, both from the middle, so it holds at any size. Undoing it moves
    no pixel sideways: images cannot tell a horizontal misalignment from depth.
    """

    shift: float = 0.0
    roll: float = 0.0
    scale: float = 0.0

    @classmethod
    def fit(cls, matches: np.ndarray, size: Size) -> "EyeAlignment":
        """From (N, 2 eyes, 2) pixels of images of `size`. No correction if they are too few, or need none."""
        if len(matches) < MIN_MATCHES:
            return cls()
        basis, drops = _basis(matches, size), (matches[:, 1, 1] - matches[:, 0, 1]) / size[0]
        terms = np.array([np.median(drops), 0, 0])
        for _ in range(10):
            errors = drops - basis @ terms
            noise = 1.5 * np.median(np.abs(errors)) + 1e-5
            weights = 1 / (1 + (errors / (2 * noise)) ** 2)
            # Neighbouring matches err together, so all of them count as only a few measurements.
            weighted = basis.T * (weights * MIN_MATCHES / weights.sum())
            terms = np.linalg.solve(weighted @ basis + np.diag((noise / _TYPICAL_TERMS) ** 2), weighted @ drops)
        return cls(*terms.tolist()) if np.abs(basis @ terms).max() > _NEGLIGIBLE else cls()

    def drops(self, matches: np.ndarray, size: Size) -> np.ndarray:
        """How many pixels lower it expects each match to be in the right eye."""
        return size[0] * _basis(matches, size) @ (self.shift, self.roll, self.scale)

    def right_from_aligned(self, size: Size) -> np.ndarray:
        """The 3x3 map from a pixel of the aligned right image to where it is in the recorded one, both of `size`."""
        height, width = size
        slope = self.roll * height / width
        at_corner = self.shift * height - slope * (width - 1) / 2 - self.scale * (height - 1) / 2
        return np.array([[1, 0, 0], [slope, 1 + self.scale, at_corner], [0, 0, 1]])


def _basis(matches: np.ndarray, size: Size) -> np.ndarray:
    aligned = np.column_stack([matches[:, 1, 0], matches[:, 0, 1]])
    return np.column_stack([np.ones(len(matches)), (aligned - (np.array(size[::-1]) - 1) / 2) / size[::-1]])
