"""The detector's losses, unweighted, by their names in `PoseLosses`."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from policies.pose.assignment import assign
from policies.pose.head import BINS, Outputs
from policies.pose.overlap import area, best_order, complete_iou, mean_where, similarity
from policies.pose.skeleton import State


def anchor_losses(outputs: Outputs, batch: Mapping[str, Tensor], orders: Tensor) -> dict[str, Tensor]:
    boxes = outputs.boxes()
    match = assign(outputs.anchors, outputs.classes.sigmoid(), boxes, batch["classes"], batch["boxes"])
    ours, theirs = (match.image, match.anchor), (match.image, match.tool)
    true_boxes, anchors, points = batch["boxes"][theirs], outputs.anchors[match.anchor], outputs.points[ours]

    targets = torch.zeros_like(outputs.classes)
    targets[(*ours, batch["classes"][theirs])] = match.quality
    total = match.quality.sum().clamp_min(1)
    reach = torch.cat([anchors - true_boxes[:, :2], true_boxes[:, 2:] - anchors], 1) / outputs.strides[match.anchor]
    detection = {
        "classes": functional.binary_cross_entropy_with_logits(outputs.classes, targets, reduction="sum") / total,
        "box": (1 - complete_iou(boxes[ours], true_boxes)) @ match.quality / total,
        "distribution": distribution_loss(outputs.sides[ours], reach) @ match.quality / total,
    }

    truth, states = best_order(points, batch["points"][theirs], batch["states"][theirs], orders)
    areas = area(true_boxes).clamp_min(1)
    by_anchor = {
        "keypoints": keypoint_loss(points, truth, states, areas),
        "distance": mean_where((points - truth).norm(dim=-1), states > State.OUTSIDE) / areas.sqrt(),
    }
    if outputs.confidence.shape[-1]:
        by_anchor["confidence"] = confidence_loss(outputs.confidence[ours][..., 0], states)
    if outputs.visibility.shape[-1]:
        by_anchor["occlusion"] = occlusion_loss(outputs.visibility[ours], states)
    return detection | {name: losses.sum() / max(len(losses), 1) for name, losses in by_anchor.items()}


def distribution_loss(sides: Tensor, reach: Tensor) -> Tensor:
    """Cross-entropy on the two bins around each of the four true distances."""
    bins = torch.arange(BINS, device=sides.device)
    shares = (1 - (reach.clamp(0, BINS - 1.01)[..., None] - bins).abs()).clamp_min(0)
    return -(shares * sides.log_softmax(-1)).sum(-1).mean(-1)


def keypoint_loss(points: Tensor, truth: Tensor, states: Tensor, areas: Tensor) -> Tensor:
    """The paper's equation 1."""
    return mean_where(1 - similarity(points, truth, areas), states > State.OUTSIDE)


def confidence_loss(logits: Tensor, states: Tensor) -> Tensor:
    """Equation 2, over the labelled keypoints."""
    losses = functional.binary_cross_entropy_with_logits(logits, (states > State.OUTSIDE).float(), reduction="none")
    return mean_where(losses, states != State.UNLABELLED)


def occlusion_loss(logits: Tensor, states: Tensor) -> Tensor:
    """Equation 3. A keypoint that is only known to be in view pays for `outside`, and for neither of the others."""
    logs = logits.log_softmax(-1)
    logs = torch.cat([logs, logs[..., State.OCCLUDED :].logsumexp(-1, keepdim=True)], -1)
    return mean_where(-logs.take_along_dim(states.clamp_min(0)[..., None], -1)[..., 0], states != State.UNLABELLED)
