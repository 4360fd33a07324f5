"""Instrument keypoints, and the guard that keeps a tool from moving while its tip is out of view."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from robot.errors import InputError
from robot.timing import SAME_TIME_S


class Visibility(IntEnum):
    """The columns of `ToolKeypoints.visibility`."""

    OUTSIDE = 0
    OCCLUDED = 1  # Within the image, behind something.
    VISIBLE = 2


@dataclass(frozen=True)
class ToolKeypoints:
    names: tuple[str, ...]
    pixels: np.ndarray  # (K, 2) as (x, y) in the left image
    visibility: np.ndarray  # (K, 3) probabilities of outside, occluded and visible
    tip: str = "tip"  # One of `names`.

    def __post_init__(self) -> None:
        count = len(self.names)
        if self.tip not in self.names or (self.pixels.shape, self.visibility.shape) != ((count, 2), (count, 3)):
            raise ValueError("keypoints need a tip among their names, and a pixel and three probabilities each")

    def tip_visibility(self) -> Visibility | None:
        """None if the tip's numbers mean nothing. A tie goes to the less visible."""
        row = self.names.index(self.tip)
        chances = self.visibility[row]
        if not (np.isfinite(self.pixels[row]).all() and (chances >= 0).all() and abs(chances.sum() - 1) < 0.05):
            return None
        outside, occluded, visible = chances
        if outside >= occluded + visible:
            return Visibility.OUTSIDE
        return Visibility.OCCLUDED if occluded >= visible else Visibility.VISIBLE


Keypoints = Mapping[str, ToolKeypoints]  # By arm. An arm that is absent was not detected, which is not "outside".

_IN_VIEW = (Visibility.OCCLUDED, Visibility.VISIBLE)


@dataclass(frozen=True)
class GuardSettings:
    enabled: bool = True
    slow_after_s: float = 0.3  # Of a tip being outside, lost or stale.
    hold_after_s: float = 1.0
    slow_scale: float = 0.3  # The share of the speed limits that is left in between.
    stale_after_s: float = 0.8  # The age of the newest keypoints' image.
    max_occluded_s: float | None = None  # None lets a tip work behind tissue for any time.

    def __post_init__(self) -> None:
        for name, valid, rule in (
            ("hold_after_s", 0 <= self.hold_after_s < math.inf, "finite and not negative"),
            ("slow_after_s", 0 <= self.slow_after_s <= self.hold_after_s, "from 0 to hold_after_s"),
            ("slow_scale", 0 < self.slow_scale <= 1, "above 0 and at most 1"),
            ("stale_after_s", 0 < self.stale_after_s < math.inf, "positive and finite"),
            ("max_occluded_s", self.max_occluded_s is None or self.max_occluded_s >= 0, "null or not negative"),
        ):
            if not valid:
                raise InputError(f"The visibility guard's {name} must be {rule}, not {getattr(self, name)}.")


@dataclass(frozen=True)
class _Track:
    state: Visibility | None  # None is lost.
    unseen_since: float  # Outside, lost or stale from this time on, unless a later image shows otherwise.
    hidden_since: float  # Likewise, anything but visible.


class VisibilityGuard:
    """Does nothing until the predictor first gives keypoints. From then on it expects them without a pause."""

    def __init__(self, settings: GuardSettings) -> None:
        self._settings = settings
        self._tracks: dict[str, _Track] = {}
        self._never_seen: _Track | None = None
        self._newest = -math.inf

    def update(self, time: float, keypoints: Keypoints | None) -> None:
        """`time` is that of the image. One older than the newest so far is ignored."""
        if (keypoints is None and self._never_seen is None) or not self._newest <= time < math.inf:
            return
        self._newest, self._never_seen = time, self._never_seen or _Track(None, time, time)
        states = {arm: tool.tip_visibility() for arm, tool in (keypoints or {}).items()}
        for arm in states.keys() | self._tracks.keys():
            state, before = states.get(arm), self._tracks.get(arm, self._never_seen)
            self._tracks[arm] = _Track(
                state,
                time + self._settings.stale_after_s if state in _IN_VIEW else min(before.unseen_since, time),
                math.inf if state == Visibility.VISIBLE else min(before.hidden_since, time),
            )

    def verdict(self, now: float, moving_arms: Collection[str]) -> tuple[float, str | None]:
        """The share of the speed limits to allow, and the reason to hold, if there is one."""
        settings, scale = self._settings, 1.0
        if not settings.enabled or self._never_seen is None:
            return scale, None
        now += SAME_TIME_S
        max_occluded_s = math.inf if settings.max_occluded_s is None else settings.max_occluded_s
        for arm in moving_arms:
            track = self._tracks.get(arm, self._never_seen)
            if now - track.unseen_since >= settings.hold_after_s:
                if track.state in _IN_VIEW:
                    return 0.0, "stale_keypoints"
                return 0.0, "tool_lost" if track.state is None else "tool_outside"
            if track.state == Visibility.OCCLUDED and now - track.hidden_since >= max_occluded_s:
                return 0.0, "tool_occluded"
            if now - track.unseen_since >= settings.slow_after_s:
                scale = settings.slow_scale
        return scale, None

    def missing(self, arms: Collection[str]) -> list[str]:
        """Those whose tips the newest keypoints do not place within the view. Empty when the guard is off."""
        found = {arm for arm, track in self._tracks.items() if track.state in _IN_VIEW}
        return [arm for arm in arms if arm not in found] if self._settings.enabled else []
