"""Score a keypoint model on a labelled set, in pixels of the stored images."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from policies.pose.skeleton import Skeleton, State
from robot.errors import InputError
from robot.keypoints import Visibility
from sst.data.keypoint_sets.labels import Frame, Labels
from sst.data.keypoint_sets.pictures import read_in_order
from sst.data.keypoint_sets.reading import read_keypoint_set
from sst.data.keypoint_sets.rendered import FORMAT as RENDERED
from sst.data.keypoint_sets.splits import split_frames
from sst.detector import Detector
from sst.evaluation.pose_scores import LEAST_SCORE, PoseScores
from sst.evaluation.tips import score_tips
from sst.instruments.stereo import ToolFinder
from sst.progress import progress


def evaluate_pose(detector: Detector, data: Path, threshold: float, zero_is_outside: bool) -> dict[str, Any]:
    """Of the set that the model was trained on, only what was held out is scored."""
    found, description = read_keypoint_set(data, zero_is_outside), detector.description
    frames, scored = found.frames, "all"
    if found.digest() == description.trained_on:
        held_out = split_frames(frames, description.split).held_out
        frames, scored = (held_out, "held-out") if held_out else (frames, "training")
    ours, theirs = description.skeleton, found.skeleton
    if not set(theirs.keypoints) <= set(ours.keypoints):
        raise InputError(
            f"{data} labels {', '.join(theirs.keypoints)}, but the model finds {', '.join(ours.keypoints)}. "
            "Give the labels the model's names, or train on this set with `sst-train pose --pose MODEL`."
        )
    by_class = {kind.name for kind in theirs.kinds} <= {kind.name for kind in ours.kinds}
    frames = [replace(frame, labels=_translated(frame.labels, theirs, ours)) for frame in frames]
    images = progress(read_in_order(frames), "Scoring", len(frames))
    result = {"format": found.format, "scored": scored} | score_frames(detector, frames, images, threshold, by_class)
    pairs = sorted({frame.path.parent for frame in frames}) if found.format == RENDERED else []
    return result | score_tips(ToolFinder(detector), pairs)


def score_frames(
    detector: Detector, frames: list[Frame], images: Iterable[np.ndarray], threshold: float, by_class: bool = True
) -> dict[str, Any]:
    scores = PoseScores(detector.description.skeleton.orders(), threshold, by_class)
    for frame, image in zip(frames, images, strict=True):
        scores.add(detector([image], min(threshold, LEAST_SCORE))[0], frame.labels)
    return scores.result()


def _translated(labels: Labels, source: Skeleton, target: Skeleton) -> Labels:
    shape, places = (len(labels.classes), len(target.keypoints)), target.places(source.keypoints)
    points, states = np.zeros((*shape, 2)), np.full(shape, State.UNLABELLED)
    points[:, places], states[:, places] = labels.points, labels.states
    numbers = {kind.name: number for number, kind in enumerate(target.kinds)}
    classes = np.array([numbers.get(source.kinds[number].name, -1) for number in labels.classes], int)
    return replace(labels, classes=classes, points=points, states=states)


def describe_scores(result: dict[str, Any]) -> str:
    def shown(name: str, form: str) -> str:
        return "-" if result[name] is None else format(result[name], form)

    which = {"all": "", "held-out": ", held out from training", "training": ", all of which the model was trained on"}
    lines = [
        f"{result['images']} {result['format']} images{which[result['scored']]}: {result['instruments']} instruments.",
        f"Recall {shown('recall', '.1%')}, precision {shown('precision', '.1%')}, "
        f"class accuracy {shown('class_accuracy', '.1%')}, OKS mAP {shown('oks_map', '.3f')}.",
        f"\n{'Error, px':<18}{'RMSE':>10}{'median':>10}",
        *(
            f"{name:<18}{shown(f'rmse_{name}', '.2f'):>10}{shown(f'median_{name}', '.2f'):>10}"
            for name in ("visible", "occluded", "all")
        ),
    ]
    if result["tips"]:
        lines.append(
            f"\nIn space: {shown('tips_placed', '.1%')} of {result['tips']} visible tips are placed. The median error "
            f"is {shown('tip_error_mm', '.2f')} mm; {shown('tip_error_unmatched_mm', '.2f')} without stereo matching."
        )
    if result["visibility_confusion"] is None:
        return "\n".join(
            [*lines, "\nVisibility is not scored: that needs matches, its labels and a model that knows it."]
        )
    names = [state.name.lower() for state in Visibility]
    rows = [("Truth \\ predicted", names), *zip(names, result["visibility_confusion"], strict=True)]
    lines += [
        f"\nVisibility accuracy {shown('visibility_accuracy', '.1%')}, "
        f"occluded recall {shown('occluded_recall', '.1%')}.",
        *(f"{name:<18}" + "".join(f"{cell:>10}" for cell in row) for name, row in rows),
    ]
    return "\n".join(lines)
