"""Beyond the paper: maps at stride 8 that only training uses, so that every cell learns from every image."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from policies.pose.head import ExactConv, by_cell, cell_centres
from policies.pose.skeleton import State
from policies.pose.trunk import Conv
from policies.settings import PoseLosses

PARTS = 4  # Background, shaft, wrist and jaws.
UNKNOWN_PART = 255
PART_STRIDE = 4
_STRIDE = 8
_SPREAD_PX = 6.0
_FIRST_LOGIT = -4.0


@dataclass(frozen=True)
class Maps:
    cells: Tensor  # (C, 2) pixels
    heat: Tensor  # (B, K or 0, C) logits of the keypoint being near
    votes: Tensor  # (B, K or 0, C, 2) where each cell puts the nearest such keypoint
    parts: Tensor  # (B, PARTS or 0, H / 4, W / 4) logits


class DenseHead(nn.Module):
    def __init__(self, width: int, keypoints: int, losses: PoseLosses) -> None:
        super().__init__()
        heat = keypoints * bool(losses.heat)
        self.layout = [heat, 2 * heat, PARTS * (_STRIDE // PART_STRIDE) ** 2 * bool(losses.parts)]
        self.layers = nn.Sequential(Conv(width, width), ExactConv(width, sum(self.layout), 1))

    def forward(self, features: Tensor) -> Maps:
        heat, offsets, parts = self.layers(features).split(self.layout, 1)
        cells = cell_centres(features, _STRIDE)
        votes = cells + _STRIDE * by_cell(offsets).unflatten(2, (self.layout[0], 2)).transpose(1, 2)
        parts = functional.pixel_shuffle(parts, _STRIDE // PART_STRIDE)
        return Maps(cells, by_cell(heat).mT + _FIRST_LOGIT, votes, parts)


def dense_losses(maps: Maps, batch: Mapping[str, Tensor], orders: Tensor) -> dict[str, Tensor]:
    losses = {}
    if maps.heat.numel():
        losses["heat"] = _heat_loss(maps, batch["points"], batch["states"], orders)
    if maps.parts.numel():
        total = functional.cross_entropy(maps.parts, batch["parts"].long(), ignore_index=UNKNOWN_PART, reduction="sum")
        losses["parts"] = total / batch["parts"].numel()
    return losses


def _heat_loss(maps: Maps, points: Tensor, states: Tensor, orders: Tensor) -> Tensor:
    """A focal loss towards a Gaussian at each keypoint, and the votes' error under it. Twins show in both maps."""
    far_away = 1e5
    points = points.where(states[..., None] > State.OUTSIDE, far_away)[:, :, orders].flatten(1, 2).transpose(1, 2)
    across, down = (points[:, :, None, :, axis] - maps.cells[:, None, axis] for axis in (0, 1))
    squared, nearest = (across.square() + down.square()).min(-1)
    target = torch.exp(-squared / (2 * _SPREAD_PX**2))
    entropy = functional.binary_cross_entropy_with_logits(maps.heat, target, reduction="none")
    error = (maps.votes - points.take_along_dim(nearest[..., None], 2)).abs().sum(-1) / _STRIDE
    return (entropy * (maps.heat.sigmoid() - target).square() + target * error).sum() / target.sum().clamp_min(1)
