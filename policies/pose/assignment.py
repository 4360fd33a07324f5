"""Task-aligned assignment (Feng et al., 2021): an instrument is taught to the anchors that already see it best."""

from dataclasses import dataclass

import torch
from torch import Tensor

from policies.pose.overlap import complete_iou

TOP = 10
_SCORE_POWER, _OVERLAP_POWER = 0.5, 6
_LEAST_REACH = 8  # A narrower box might hold no anchor.


@dataclass(frozen=True)
class Assignment:
    """A row for each positive anchor."""

    image: Tensor
    anchor: Tensor
    tool: Tensor
    quality: Tensor  # The class's target. An instrument's best equals its best overlap.


@torch.no_grad()
def assign(anchors: Tensor, scores: Tensor, boxes: Tensor, true_classes: Tensor, true_boxes: Tensor) -> Assignment:
    """`scores` are (B, A, classes) probabilities. `true_classes` is (B, N), with -1 in the places that are empty."""
    truth = true_boxes[:, :, None]
    centres, reach = (truth[..., 2:] + truth[..., :2]) / 2, (truth[..., 2:] - truth[..., :2]) / 2
    inside = ((anchors - centres).abs() < reach.clamp_min(_LEAST_REACH)).all(-1) & (true_classes[..., None] >= 0)
    overlap = complete_iou(boxes[:, None], truth).clamp_min(0)  # (B, N, A)
    own_scores = scores.mT.take_along_dim(true_classes.clamp_min(0)[..., None], 1)
    alignment = own_scores**_SCORE_POWER * overlap**_OVERLAP_POWER

    best = alignment.where(inside, -1).topk(min(TOP, len(anchors))).indices
    chosen = torch.zeros_like(inside).scatter(2, best, True) & inside
    chosen &= torch.zeros_like(chosen).scatter(1, overlap.where(chosen, -1).argmax(1, keepdim=True), True)
    alignment, overlap = alignment * chosen, overlap * chosen
    quality = alignment / alignment.amax(2, keepdim=True).clamp_min(1e-30) * overlap.amax(2, keepdim=True)
    image, tool, anchor = chosen.nonzero(as_tuple=True)
    return Assignment(image, anchor, tool, quality[chosen])
