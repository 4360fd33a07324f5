"""How alike two boxes are, or two sets of keypoints. Boxes are (..., 4) corners, and everything broadcasts."""

import math

import torch
from torch import Tensor

_TINY = 1e-7


def area(boxes: Tensor) -> Tensor:
    return _sides(boxes).prod(-1)


def _sides(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp_min(_TINY)


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp_min(0).prod(-1)
    return shared / (area(a) + area(b) - shared)


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU, less the centres' distance and the difference in shape (Zheng et al., 2020)."""
    plain = iou(a, b)
    diagonal = (a[..., 2:].maximum(b[..., 2:]) - a[..., :2].minimum(b[..., :2])).square().sum(-1) + _TINY
    apart = (a[..., :2] + a[..., 2:] - b[..., :2] - b[..., 2:]).square().sum(-1) / 4
    shape = (2 / math.pi * (torch.atan2(*_sides(a).unbind(-1)) - torch.atan2(*_sides(b).unbind(-1)))).square()
    return plain - apart / diagonal - shape * (shape / (1 - plain + shape + _TINY)).detach()


def mean_where(values: Tensor, counted: Tensor) -> Tensor:
    """Along the last axis; zero where nothing counts."""
    return (values * counted).sum(-1) / counted.sum(-1).clamp_min(1)


def similarity(points: Tensor, truth: Tensor, areas: Tensor) -> Tensor:
    """(..., K) of (..., K, 2) points: the terms of the object keypoint similarity, with each sigma at 1 / K."""
    return torch.exp(-(points - truth).square().sum(-1) * truth.shape[-2] ** 2 / (8 * areas[..., None]))


def best_order(points: Tensor, truth: Tensor, states: Tensor, orders: Tensor) -> tuple[Tensor, Tensor]:
    """The (M, K, 2) truth and its (M, K) states, each in the one of `Skeleton.orders` that is nearest to `points`."""
    truths, states = truth[:, orders], states[:, orders]
    costs = ((points.detach()[:, None] - truths).square().sum(-1) * (states > 0)).sum(-1)
    best = torch.arange(len(points), device=points.device), costs.argmin(1)
    return truths[best], states[best]
