"""The confidence-weighted point loss of DUSt3R and MASt3R."""

from collections.abc import Sequence

import torch
from torch import Tensor

from policies.geometry.mast3r.heads import PointMap

ALPHA = 0.2  # The published reward for being confident.


def confidence_loss(
    views: Sequence[PointMap], targets: Sequence[Tensor], metric: Tensor | bool = False, normalise: bool = True
) -> Tensor:
    """The loss of both views against (B, H, W, 3) targets, which are NaN where unknown. It can be negative.

    Prediction and target are each divided by their own mean distance from the camera. Where `metric` (one flag, or
    one for each sample) is set, both are divided by the target's, so that the prediction's scale counts.
    """
    target = torch.stack(list(targets), 1)
    valid = target.isfinite().all(-1)
    target = target.where(valid[..., None], 0)
    points = torch.stack([view.points for view in views], 1).where(valid[..., None], 0)
    confidence = torch.stack([view.confidence for view in views], 1).where(valid, 1)
    if normalise:
        target_scale = _mean_distance(target, valid)
        is_metric = torch.as_tensor(metric, device=target.device).view(-1, 1, 1, 1, 1)
        points = points / torch.where(is_metric, target_scale, _mean_distance(points, valid))
        target = target / target_scale
    costs = confidence * (points - target).norm(dim=-1) - ALPHA * confidence.log()  # Zero where not valid.
    return (costs.sum((0, 2, 3)) / valid.sum((0, 2, 3)).clamp(min=1)).sum()


def _mean_distance(points: Tensor, valid: Tensor) -> Tensor:
    """Of each sample, over both views."""
    mean = points.norm(dim=-1).sum((1, 2, 3)) / valid.sum((1, 2, 3)).clamp(min=1)
    return mean.clamp(min=1e-8).view(-1, 1, 1, 1, 1)
