"""What every format is read into. Positions are (x, y) in pixels, with whole numbers at the pixels' centres."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from policies.pose.skeleton import Skeleton, State
from robot.camera import Size

_MARGIN_OF_IMAGE, _MARGIN_OF_SPAN = 0.04, 0.1
_LEAST_SHARE_IN_VIEW = 0.1


@dataclass(frozen=True)
class Labels:
    """One image's N instruments."""

    classes: np.ndarray  # (N,)
    boxes: np.ndarray  # (N, 4) corners
    points: np.ndarray  # (N, K, 2); zero without a position
    states: np.ndarray  # (N, K) values of `State`
    margin: float | None = None  # Where boxes are not labelled but drawn round the keypoints: the least gap.

    def moved(self, scale: ArrayLike, offset: ArrayLike, window: np.ndarray) -> "Labels":
        """After x * scale + offset, as seen through a box. Instruments that it hardly shows are dropped."""
        points, (low, high) = self.points * scale + offset, window.reshape(2, 2)
        within = ((points >= low) & (points <= high)).all(-1)
        states = np.where((self.states > State.OUTSIDE) & ~within, State.OUTSIDE, self.states)
        located = (states > State.OUTSIDE)[..., None]
        margin = self.margin and self.margin * float(np.abs(scale).mean())
        if margin is None:
            corners = np.sort(self.boxes.reshape(-1, 2, 2) * scale + offset, 1)
            kept = _area(corners.clip(low, high)) > _LEAST_SHARE_IN_VIEW * _area(corners)
        else:
            least = points.min(1, where=located, initial=high.max())
            most = points.max(1, where=located, initial=low.min())
            gap = margin + _MARGIN_OF_SPAN * (most - least).max(1, keepdims=True)
            corners, kept = np.stack([least - gap, most + gap], 1), located.any((1, 2))
        boxes = corners.clip(low, high).reshape(-1, 4)
        return Labels(self.classes[kept], boxes[kept], np.where(located, points, 0)[kept], states[kept], margin)

    def reordered(self, places: Sequence[int]) -> "Labels":
        return replace(self, points=self.points[:, places], states=self.states[:, places])


def _area(corners: np.ndarray) -> np.ndarray:
    return (corners[:, 1] - corners[:, 0]).prod(-1)


def whole(size: Size) -> np.ndarray:
    """An image's box. It reaches the width and the height, where tools that count from a pixel's corner end."""
    return np.array([-0.5, -0.5, size[1], size[0]])


def make_labels(size: Size, count: int, classes: ArrayLike, rows: ArrayLike, boxes: ArrayLike | None = None) -> Labels:
    """`rows` hold (x, y, state) for each instrument's `count` keypoints. Those beyond the image become outside."""
    classes = np.asarray(classes, int)
    rows = np.asarray(rows, float).reshape(len(classes), count, 3)
    corners = np.zeros((len(classes), 4)) if boxes is None else np.asarray(boxes, float).reshape(len(classes), 4)
    if not (np.isfinite(rows).all() and np.isfinite(corners).all()):
        raise ValueError("a coordinate is not a finite number")
    margin = _MARGIN_OF_IMAGE * max(size) if boxes is None else None
    return Labels(classes, corners, rows[..., :2], rows[..., 2].astype(int), margin).moved(1, 0, whole(size))


def unlabelled_rows(count: int) -> np.ndarray:
    return np.tile([0.0, 0.0, State.UNLABELLED], (count, 1))


def joined(parts: Sequence[Labels]) -> Labels:
    arrays = zip(*((part.classes, part.boxes, part.points, part.states) for part in parts), strict=True)
    classes, boxes, points, states = map(np.concatenate, arrays)
    return Labels(classes, boxes, points, states)


@dataclass(frozen=True)
class Frame:
    path: Path  # An image, or a video.
    size: Size
    labels: Labels
    video: str  # Frames that share this look alike, and must stay on one side of a split.
    for_testing: bool = False  # According to the set's own split.
    number: int | None = None  # Within the video at `path`.
    mask: Path | None = None  # Surgical3D's.


@dataclass(frozen=True)
class KeypointSet:
    format: str
    skeleton: Skeleton
    frames: list[Frame]

    def has(self, state: State) -> bool:
        return any(state in frame.labels.states for frame in self.frames)

    def digest(self) -> str:
        """Of the labelled positions, so that a set that has moved is still the same."""
        digest = hashlib.sha256()
        for frame in self.frames:
            digest.update(frame.path.name.encode(errors="replace") + frame.labels.points.round(2).tobytes())
        return digest.hexdigest()
