"""Cameras that are missing, blank, frozen, or the same as each other."""

from collections.abc import Iterator, Mapping

import numpy as np

from robot.episode import Episode
from robot.episode_notices import MISSING_EYE, NO_IMAGES
from robot.observation import LEFT, RIGHT, Commander
from robot.timing import nearest
from sst.data.checks.arms import travel_m
from sst.data.checks.film import Film
from sst.data.checks.findings import FROZEN, IDENTICAL_EYES, Finding

EYES, BOTH_EYES = (LEFT, RIGHT), "both eyes"
# In grey levels of a thumbnail. Compressing one picture twice stays within the first; a moving tool exceeds the second.
_SAME, _CHANGED = 2, 16
_CHANGED_PIXELS = 3
_FLAT = 2.0  # A standard deviation.
_MIN_FREEZE_S, _MIN_BLOCKING_S, _MIN_BLOCKING_SHARE = 0.45, 1.0, 1 / 3
_SKEW_S = 0.05  # One eye may show a start or a stop this much before the other.
_VISIBLE_TRAVEL_M = 0.003


def camera_findings(episode: Episode, films: Mapping[str, Film], lag_s: float = 0.0) -> list[Finding]:
    """Films of a few sampled frames show a freeze as no longer than it is."""
    present = [eye for eye in EYES if eye in films]
    if not present:
        return [Finding(NO_IMAGES, "It has no images from the endoscope. Record both eyes.", "blocking")]
    if len(present) == 1:
        message = f"It has images from the {present[0]} eye only. Restore the other eye's, or record it again."
        return [Finding(MISSING_EYE, message, "blocking")]
    left, right = films[LEFT], films[RIGHT]
    findings = picture_findings(left.thumbnails, right.thumbnails[nearest(right.time, left.time)])
    if not any(finding.kind == MISSING_EYE for finding in findings):
        findings += _frozen_eyes(episode, films, lag_s)
    return findings + [
        x for name in films if name not in EYES for x in _frozen_wrist(episode, name, films[name], lag_s)
    ]


def picture_findings(left: np.ndarray, right: np.ndarray) -> list[Finding]:
    """From each eye's (N, pixels) thumbnails of the same moments."""
    blank = {eye: all(x.std() < _FLAT for x in frames) for eye, frames in zip(EYES, (left, right), strict=True)}
    if all(blank.values()):
        return [Finding(NO_IMAGES, "Both eyes show one flat colour throughout. Check the light and the video cables.")]
    for eye in EYES:
        if blank[eye]:
            message = (
                f"The {eye} eye is missing: it shows one flat colour throughout. Check its cable, and record again."
            )
            return [Finding(MISSING_EYE, message, "blocking", eye)]
    if np.mean([_same(a, b) for a, b in zip(left, right, strict=True)]) > 0.9:
        message = (
            "The left and right eyes are identical, so they show no depth. One camera was recorded twice: check the "
            "two eyes' topics or files."
        )
        return [Finding(IDENTICAL_EYES, message, "blocking")]
    return []


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    return bool(np.abs(one.astype(np.int16) - other).max() <= _SAME)


def _stills(film: Film) -> Iterator[tuple[float, float]]:
    """The start and end of each stretch in which the picture stays the same."""
    first = 0
    for index in range(1, len(film.time) + 1):
        if index == len(film.time) or not _same(film.thumbnails[first], film.thumbnails[index]):
            if film.until[index - 1] - film.time[first] >= _MIN_FREEZE_S:
                yield float(film.time[first]), float(film.until[index - 1])
            first = index


def _changes(film: Film, start: float, end: float) -> bool:
    """Sampled frames are far apart, and the ones at the stretch's ends are then all that there is to compare."""
    margin = _SKEW_S if film.time[-1] - film.time[0] < 3 * _SKEW_S * len(film.time) else -_SKEW_S
    frames = film.thumbnails[slice(*np.searchsorted(film.time, (start + margin, end - margin)))]
    return len(frames) > 1 and int((np.ptp(frames, axis=0) > _CHANGED).sum()) >= _CHANGED_PIXELS


def _frozen_eyes(episode: Episode, films: Mapping[str, Film], lag_s: float) -> Iterator[Finding]:
    duration = episode.time[-1] - episode.time[0]
    for eye, other in (EYES, EYES[::-1]):
        alone, both = [], []
        for start, end in _stills(films[eye]):
            if _changes(films[other], start, end):
                alone.append((start, end))
            elif eye == LEFT and travel_m(episode, episode.arms, start - lag_s, end - lag_s) > _VISIBLE_TRAVEL_M:
                both.append((start, end))
        if alone:
            long = _demonstrated_s(episode, alone) >= max(_MIN_BLOCKING_S, _MIN_BLOCKING_SHARE * duration)
            message = (
                f"The {eye} eye is frozen {_when(alone)}, while the {other} eye's picture changes. Depth is wrong "
                "there: cut that part out, or move this episode out of the dataset."
            )
            yield Finding(FROZEN, message, "blocking" if long else "warning", eye)
        if both:
            # Tools can work outside a live picture, so only one frame sent again and again is sure.
            resent = np.count_nonzero(~films[eye].repeats) <= max(1, len(films[eye].time) / 2)
            sure = resent and np.diff(both).max() >= max(_MIN_BLOCKING_S, 0.9 * duration)
            doubt = "" if sure else " Unless the moving tool is out of view, the video stalled."
            message = (
                f"Both eyes are frozen {_when(both)}, while an arm moves.{doubt} Cut that part out, or move this "
                "episode out of the dataset."
            )
            yield Finding(FROZEN, message, "blocking" if sure else "warning", BOTH_EYES)


def _demonstrated_s(episode: Episode, stretches: list[tuple[float, float]]) -> float:
    """How much of them training would imitate. A robot that held for a stale camera taught nothing meanwhile."""
    imitated = np.any([arm.commander == Commander.DEMONSTRATOR for arm in episode.arms.values()], axis=0)
    so_far = np.cumsum(imitated * np.diff(episode.time, prepend=episode.time[0]))
    return float(np.diff(np.interp(stretches, episode.time, so_far)).sum())


def _frozen_wrist(episode: Episode, camera: str, film: Film, lag_s: float) -> Iterator[Finding]:
    arms = [name for name in episode.arms if name.lower() in camera.lower()] or list(episode.arms)
    stills = [(a, b) for a, b in _stills(film) if travel_m(episode, arms, a - lag_s, b - lag_s) > _VISIBLE_TRAVEL_M]
    if stills:
        message = f"The {camera} camera is frozen {_when(stills)}, while an arm moves. Train without it."
        yield Finding(FROZEN, message, subject=camera)


def _when(stretches: list[tuple[float, float]]) -> str:
    start, end = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
    longest = f"from {start:.1f} s to {end:.1f} s"
    return longest if len(stretches) == 1 else f"{len(stretches)} times, for longest {longest}"
