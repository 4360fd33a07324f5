"""Keypoint metrics, gathered an image at a time."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from policies.pose.model import Detections
from policies.pose.overlap import area, best_order, iou, mean_where, similarity
from policies.pose.skeleton import State
from sst.data.keypoint_sets.labels import Labels

LEAST_SCORE = 0.001  # For mAP, which ranks even the doubtful detections.
MATCHING_IOU = 0.5
_OKS_LEVELS = np.linspace(0.5, 0.95, 10)
_OKS_AREA = 0.53  # Of a box: COCO's measure uses a mask's area.


class PoseScores:
    """Detections that score `threshold` are matched to instruments by their boxes, whatever their class."""

    def __init__(self, orders: np.ndarray, threshold: float, by_class: bool = True) -> None:
        self._orders, self._threshold, self._by_class = torch.from_numpy(orders), threshold, by_class
        self._counts: Counter[str] = Counter()
        self._errors, self._states = [np.empty(0)], [np.empty(0, int)]
        self._confusion = np.zeros((3, 3), int)
        self._scorable: Counter[int] = Counter()  # By class: the instruments that have a located keypoint.
        self._ranked: dict[int, list[tuple[float, np.ndarray]]] = defaultdict(list)  # A score, and a hit by level.

    def add(self, found: Detections, labels: Labels) -> None:
        boxes, points = torch.from_numpy(labels.boxes).float(), torch.from_numpy(labels.points).float()
        ours, theirs = len(found.scores), len(labels.classes)
        # Every detection against every instrument.
        predicted = found.points.repeat_interleave(theirs, 0)
        pairs = best_order(
            predicted, points.repeat(ours, 1, 1), torch.tensor(labels.states).repeat(ours, 1), self._orders
        )
        truth, states = (x.unflatten(0, (ours, theirs)) for x in pairs)
        overlap, sure = iou(found.boxes[:, None], boxes).numpy(), int((found.scores >= self._threshold).sum())

        self._counts.update(images=1, instruments=theirs, detections=sure)
        for detection, tool in enumerate(_matched(overlap[:sure], MATCHING_IOU)):
            if tool >= 0:
                self._counts.update(matched=1, same_class=int(found.classes[detection] == labels.classes[tool]))
                self._add_match(found, detection, truth[detection, tool], states[detection, tool].numpy())
        terms = similarity(found.points[:, None], truth, _OKS_AREA * area(boxes))
        self._add_ranks(found, labels, mean_where(terms, states > State.OUTSIDE).numpy(), overlap)

    def _add_match(self, found: Detections, detection: int, truth: Tensor, states: np.ndarray) -> None:
        located = states > State.OUTSIDE
        self._errors.append((found.points[detection] - truth).norm(dim=-1).numpy()[located])
        self._states.append(states[located])
        if found.visibility is not None:
            known = (states >= State.OUTSIDE) & (states <= State.VISIBLE)
            np.add.at(self._confusion, (states[known], found.visibility[detection].argmax(-1).numpy()[known]), 1)

    def _add_ranks(self, found: Detections, labels: Labels, oks: np.ndarray, overlap: np.ndarray) -> None:
        ours, theirs = found.classes.numpy() * self._by_class, labels.classes * self._by_class
        scorable = (labels.states > State.OUTSIDE).any(1)
        self._scorable.update(theirs[scorable].tolist())
        hits = np.column_stack([_matched(oks * (ours[:, None] == theirs), level) >= 0 for level in _OKS_LEVELS])
        # One that sits on an instrument without keypoints is neither right nor wrong.
        counted = hits.any(1) | ~(overlap[:, ~scorable] >= MATCHING_IOU).any(1)
        for kind, score, hit in zip(ours[counted], found.scores.numpy()[counted], hits[counted], strict=True):
            self._ranked[int(kind)].append((float(score), hit))

    def result(self) -> dict[str, Any]:
        """None stands for what the labels or the model cannot tell."""
        counts, errors, states = self._counts, np.concatenate(self._errors), np.concatenate(self._states)
        subsets = {
            "visible": errors[states == State.VISIBLE],
            "occluded": errors[states == State.OCCLUDED],
            "all": errors,
        }
        confusion = self._confusion * bool(len(subsets["visible"]))
        precisions = [_average_precision(self._ranked[kind], count) for kind, count in self._scorable.items()]
        return {
            **{name: counts[name] for name in ("images", "instruments", "detections")},
            "recall": _share(counts["matched"], counts["instruments"]),
            "precision": _share(counts["matched"], counts["detections"]),
            "class_accuracy": _share(counts["same_class"], counts["matched"]) if self._by_class else None,
            **{f"rmse_{name}": float(np.sqrt(np.mean(e**2))) if len(e) else None for name, e in subsets.items()},
            **{f"median_{name}": float(np.median(e)) if len(e) else None for name, e in subsets.items()},
            "oks_map": float(np.mean(precisions)) if precisions else None,
            "visibility_accuracy": _share(confusion.trace(), confusion.sum()),
            "occluded_recall": _share(confusion[State.OCCLUDED, State.OCCLUDED], confusion[State.OCCLUDED].sum()),
            "visibility_confusion": confusion.tolist() if confusion.any() else None,
        }


def _share(part: float, total: float) -> float | None:
    return float(part / total) if total else None


def _matched(likeness: np.ndarray, least: float) -> np.ndarray:
    """For each detection, best first, the likest instrument that is still free, or -1."""
    matches, free = np.full(len(likeness), -1), np.ones(likeness.shape[1], bool)
    for detection in np.flatnonzero((likeness >= least).any(1)):
        tool = (likeness[detection] * free).argmax()
        if free[tool] and likeness[detection, tool] >= least:
            matches[detection], free[tool] = tool, False
    return matches


def _average_precision(ranked: list[tuple[float, np.ndarray]], instruments: int) -> float:
    """COCO's: the best precision at or beyond each of 101 recalls, averaged over those and over the levels."""
    if not ranked:
        return 0.0
    right = np.cumsum([hit for _, hit in sorted(ranked, key=lambda entry: -entry[0])], 0).T
    best = np.maximum.accumulate((right / np.arange(1, len(ranked) + 1))[:, ::-1], 1)[:, ::-1]
    reached = [np.searchsorted(row / instruments, np.arange(101) / 100) for row in right]
    return float(np.take_along_axis(np.pad(best, ((0, 0), (0, 1))), np.array(reached), 1).mean())
