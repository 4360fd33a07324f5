"""The camera set-ups that a dataset was recorded with, and the view of each."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot.calibration_check import match_faults, rig_faults
from robot.camera import Size
from robot.episode import Episode
from robot.errors import InputError
from robot.eye_alignment import MIN_MATCHES, EyeAlignment, pooled_matches
from robot.observation import LEFT, RIGHT
from robot.stereo_view import StereoView, fitted_size
from sst.data.demonstrations import image_size
from sst.progress import note, progress

SAME_SET_UP = 0.003  # Of the width: the most that the rows of two episodes of one set-up disagree.
_MOMENTS = (0.5, 0.0, 1.0, 0.25, 0.75)  # An episode is matched at these in turn, until it has given its share.
_EPISODE_MATCHES, _DATASET_MATCHES = 3 * MIN_MATCHES, 3000


@dataclass(frozen=True)
class _SetUp:
    episodes: list[Episode]
    matches: np.ndarray


def fit_views(episodes: Sequence[Episode], width: int, multiple: int, compact: bool) -> list[StereoView]:
    """Each episode's view; those of one set-up share it. The episodes must agree, as `prepare` ensures.

    All have one size, of the recordings' aspect. A calibration that does not fit its episodes is refused.
    """
    input_size, calibration = image_size(episodes[0]), episodes[0].info.calibration
    share = max(_EPISODE_MATCHES, _DATASET_MATCHES // len(episodes))
    by_calibration: dict[str, list[_SetUp]] = {}
    for episode in progress(sorted(episodes, key=lambda x: x.source), "Matching the eyes", len(episodes)):
        key = json.dumps(episode.info.calibration and episode.info.calibration.to_json())
        by_calibration.setdefault(key, []).append(_SetUp([episode], _matches(episode, input_size, share)))
    groups = [_merge_alike(singles, input_size) for singles in by_calibration.values()]
    for set_ups in groups:
        for set_up in set_ups:
            _check_calibration(set_up, input_size)

    views: dict[int, StereoView] = {}
    size = fitted_size(input_size, width, multiple, calibration)
    for set_ups in groups:
        for set_up, view in zip(set_ups, _views(set_ups, input_size, size, compact), strict=True):
            views |= dict.fromkeys(map(id, set_up.episodes), view)
    if calibration is None:
        _describe(groups[0], [views[id(set_up.episodes[0])] for set_up in groups[0]])
    elif all(len(set_up.matches) < MIN_MATCHES for set_ups in groups for set_up in set_ups):
        note("The images have too little texture to check the calibration against them.")
    return [views[id(episode)] for episode in episodes]


def _matches(episode: Episode, size: Size, enough: int) -> np.ndarray:
    matches = np.empty((0, 2, 2))
    for step in dict.fromkeys(round(moment * (len(episode) - 1)) for moment in _MOMENTS):
        if len(matches) < enough:
            pair = episode.rgb(LEFT, step), episode.rgb(RIGHT, step)
            matches = np.concatenate([matches, pooled_matches([pair], size)])
    return matches


def _merge_alike(singles: Sequence[_SetUp], size: Size) -> list[_SetUp]:
    """From one episode each, in order of name. One with too few matches goes with the nearest that has enough."""
    judged = [i for i, single in enumerate(singles) if len(single.matches) >= MIN_MATCHES] or [0]
    founders: list[EyeAlignment] = []
    labels = {}
    for i in sorted(judged, key=lambda i: -len(singles[i].matches)):
        matches = singles[i].matches
        own = EyeAlignment.fit(matches, size)
        gaps = [np.abs(other.drops(matches, size) - own.drops(matches, size)).mean() for other in founders]
        if min(gaps, default=np.inf) > SAME_SET_UP * size[1]:
            founders.append(own)
            gaps.append(0.0)
        labels[i] = int(np.argmin(gaps))
    members: list[list[_SetUp]] = [[] for _ in founders]
    for i, single in enumerate(singles):
        members[labels[i if i in labels else judged[np.abs(np.subtract(judged, i)).argmin()]]].append(single)
    return [
        _SetUp([single.episodes[0] for single in group], np.concatenate([single.matches for single in group]))
        for group in members
    ]


def _check_calibration(set_up: _SetUp, size: Size) -> None:
    calibration = set_up.episodes[0].info.calibration
    if calibration and (faults := rig_faults(calibration) or match_faults(calibration.resized(size), set_up.matches)):
        raise InputError(f"{_named(set_up)}: {' '.join(faults)}")


def _views(set_ups: Sequence[_SetUp], input_size: Size, size: Size, compact: bool) -> list[StereoView]:
    """Set-ups share one shift, as images cannot show how far apart their horizontal alignments are."""
    matches, first = np.concatenate([set_up.matches for set_up in set_ups]), set_ups[0].episodes[0]
    try:
        view = StereoView.fit(input_size, size, first.info.calibration, lambda: matches)
        if view.calibration:
            return [view] * len(set_ups)
        if compact:
            view.check_searched(matches)
    except InputError as error:
        raise InputError(f"{first.source} and the episodes like it: {error}") from None
    alignments = (EyeAlignment.fit(set_up.matches, input_size) for set_up in set_ups)
    return [StereoView(input_size, size, None, alignment, view.shift_px) for alignment in alignments]


def _describe(set_ups: Sequence[_SetUp], views: Sequence[StereoView]) -> None:
    for set_up, view in zip(set_ups, views, strict=True):
        if len(set_up.matches) < MIN_MATCHES:
            note(f"{_named(set_up)}: too little texture to align the eyes, so they are used as recorded.")
        else:
            shift = view.alignment.shift * view.input_size[0]
            note(
                f"{_named(set_up)}: no calibration; the right eye's rows were off by {shift:+.1f} px, and are aligned."
            )
    if len(set_ups) > 1:
        note(
            f"The eyes are aligned differently in these {len(set_ups)} set-ups. Each is corrected on its own, and "
            "deployment repeats the correction of the one with most training episodes."
        )


def _named(set_up: _SetUp) -> str:
    first, *others = set_up.episodes
    return f"{first.source} and {len(others)} more" if others else str(first.source)
