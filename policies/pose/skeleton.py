"""Which instruments a model knows, their keypoints, and what a label can say about one."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from robot.errors import InputError
from robot.keypoints import Visibility

MAX_KEYPOINTS, MAX_KINDS = 200, 1000


class State(IntEnum):
    """Those above `OUTSIDE` have a position."""

    UNLABELLED = -1  # Also a keypoint that this kind of instrument lacks.
    OUTSIDE = Visibility.OUTSIDE
    OCCLUDED = Visibility.OCCLUDED
    VISIBLE = Visibility.VISIBLE
    IN_VIEW = 3  # Occluded or visible: the label does not say.


@dataclass(frozen=True)
class ToolKind:
    name: str
    keypoints: tuple[str, ...]


@dataclass(frozen=True)
class Skeleton:
    keypoints: tuple[str, ...]  # Those of all kinds. Arrays have a place for each, whatever the kind.
    kinds: tuple[ToolKind, ...]
    twins: tuple[str, ...] = ()  # None, or two keypoints that look alike, so that either order is right.
    mirrored: tuple[str, ...] | None = None  # What each keypoint is called in a mirror image, where that is known.

    def __post_init__(self) -> None:
        names = set(self.keypoints)
        if not (0 < len(names) == len(self.keypoints) <= MAX_KEYPOINTS and 0 < len(self.kinds) <= MAX_KINDS):
            raise InputError(f"There must be 1 to {MAX_KEYPOINTS} distinct keypoints, and 1 to {MAX_KINDS} classes.")
        if self.twins and len(names & set(self.twins)) != 2:
            raise InputError(f"The twins must be two of {', '.join(self.keypoints)}; not {', '.join(self.twins)}.")

    def places(self, names: tuple[str, ...]) -> list[int]:
        return [self.keypoints.index(name) for name in names]

    def tips(self) -> list[int]:
        """The places of the keypoints that are named as tips, or else of the twins."""
        return self.places(tuple(name for name in self.keypoints if "tip" in name.lower()) or self.twins)

    def orders(self) -> np.ndarray:
        """(1 or 2, K): the keypoints' places as they are, and with the twins exchanged."""
        orders = np.tile(np.arange(len(self.keypoints)), (2 if self.twins else 1, 1))
        orders[-1, self.places(self.twins)] = self.places(self.twins[::-1])
        return orders
