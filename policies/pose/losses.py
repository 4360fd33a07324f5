"""The detector's losses, unweighted, by their names in `PoseLosses`."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from policies.pose.assignment import Assignment
from policies.pose.head import BINS, Outputs
from policies.pose.overlap import best_order, complete_iou, mean_where, similarity
from policies.pose.refiner import Keypoints
from policies.pose.skeleton import State

_SURPRISE = 0.5


def box_losses(outputs: Outputs, batch: Mapping[str, Tensor], match: Assignment) -> dict[str, Tensor]:
    ours, theirs = (match.image, match.anchor), (match.image, match.tool)
    true_boxes, anchors = batch["boxes"][theirs], outputs.anchors[match.anchor]
    targets = torch.zeros_like(outputs.classes)
    targets[(*ours, batch["classes"][theirs])] = match.quality
    total = match.quality.sum().clamp_min(1)
    reach = torch.cat([anchors - true_boxes[:, :2], true_boxes[:, 2:] - anchors], 1) / outputs.strides[match.anchor]
    return {
        "classes": functional.binary_cross_entropy_with_logits(outputs.classes, targets, reduction="sum") / total,
        "box": (1 - complete_iou(outputs.boxes[ours], true_boxes)) @ match.quality / total,
        "distribution": distribution_loss(outputs.sides[ours], reach) @ match.quality / total,
    }


def point_losses(
    found: Keypoints, truth: Tensor, states: Tensor, areas: Tensor, orders: Tensor, occluded: float
) -> dict[str, Tensor]:
    """Of an anchor's own keypoints or a round's. `occluded` is that class's weight."""
    truth, states = best_order(found.points, truth, states, orders)
    errors, located = (found.points - truth).norm(dim=-1), states > State.OUTSIDE
    if found.log_errors is None:
        losses = {
            "keypoints": keypoint_loss(found.points, truth, states, areas),
            "distance": mean_where(errors, located) / areas.sqrt(),
        }
    else:
        # Least where the expected error is the mean one. Detached, or the points would shirk hard cases.
        surprise = found.log_errors + errors.detach() / found.log_errors.exp()
        losses = {"refined": mean_where(errors + _SURPRISE * surprise, located)}
    if found.confidence.shape[-1]:
        losses["confidence"] = confidence_loss(found.confidence[..., 0], states)
    if found.visibility.shape[-1]:
        losses["occlusion"] = occlusion_loss(found.visibility, states, occluded)
    return {name: each.sum() / max(len(each), 1) for name, each in losses.items()}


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


def occlusion_loss(logits: Tensor, states: Tensor, occluded: float = 1.0) -> Tensor:
    """Equation 3. A keypoint that is only known to be in view pays for `outside`, and for neither of the others."""
    logs = logits.log_softmax(-1)
    logs = torch.cat([logs, logs[..., State.OCCLUDED :].logsumexp(-1, keepdim=True)], -1)
    losses = -logs.take_along_dim(states.clamp_min(0)[..., None], -1)[..., 0]
    return mean_where(torch.where(states == State.OCCLUDED, occluded * losses, losses), states != State.UNLABELLED)
