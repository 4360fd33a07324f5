"""From features to a box, class scores and keypoints at every anchor, which is a cell's centre."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from policies.pose.trunk import Conv
from policies.settings import PoseLosses, PoseSettings

BINS = 16


@dataclass(frozen=True)
class Outputs:
    """For B images, A anchors and K keypoints. Positions are (x, y) in pixels."""

    anchors: Tensor  # (A, 2)
    strides: Tensor  # (A, 1)
    sides: Tensor  # (B, A, 4, BINS) logits of the distances, in strides, to the left, top, right and bottom
    classes: Tensor  # (B, A, classes) logits
    points: Tensor  # (B, A, K, 2)
    confidence: Tensor  # (B, A, K, 1 or 0) the logit of being in view
    visibility: Tensor  # (B, A, K, 3 or 0) logits of outside, occluded and visible
    features: Tensor  # (B, A, width) what the keypoints were read from

    @cached_property
    def boxes(self) -> Tensor:
        """(B, A, 4) corners."""
        reach = self.sides.softmax(-1) @ torch.arange(BINS).to(self.sides) * self.strides
        return torch.cat([self.anchors - reach[..., :2], self.anchors + reach[..., 2:]], -1)


def cell_centres(features: Tensor, stride: int) -> Tensor:
    """(cells, 2), row by row."""
    rows, columns = (torch.arange(count, device=features.device) for count in features.shape[-2:])
    return (torch.cartesian_prod(rows, columns).flip(1) + 0.5) * stride


def by_cell(maps: Tensor) -> Tensor:
    """(B, channels, H, W) to (B, cells, channels), in float32."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2).float()


class ExactConv(nn.Conv2d):
    """Stays in float32 under autocast, where bfloat16 would round a position to whole pixels."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x.float())


def _branch(inputs: int, width: int, outputs: int, bias: float | None = None) -> nn.Sequential:
    last = ExactConv(width, outputs, 1)
    if bias is not None:
        last.bias = nn.Parameter(torch.full((outputs,), bias))
    return nn.Sequential(Conv(inputs, width, 3), Conv(width, width, 3), last)


class Head(nn.Module):
    """A keypoint has channels only for the losses that are on."""

    def __init__(
        self, widths: dict[int, int], classes: int, keypoints: int, settings: PoseSettings, losses: PoseLosses
    ) -> None:
        super().__init__()
        self.strides, self.layout = settings.strides, [2, 1 * bool(losses.confidence), 3 * bool(losses.occlusion)]
        finest, outputs = widths[8], keypoints * sum(self.layout)
        self.width = settings.keypoint_width or max(finest // 4, outputs)
        self.boxes, self.classes, self.keypoints = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for stride in self.strides:
            prior = math.log(5 / classes / (640 / stride) ** 2)
            self.boxes.append(_branch(widths[stride], max(4 * BINS, finest // 4), 4 * BINS, 1.0))
            self.classes.append(_branch(widths[stride], max(finest, min(classes, 100)), classes, prior))
            self.keypoints.append(_branch(widths[stride], self.width, outputs))

    def forward(self, features: dict[int, Tensor]) -> Outputs:
        def run(branches: nn.ModuleList) -> Tensor:
            return torch.cat([by_cell(f(features[s])) for f, s in zip(branches, self.strides, strict=True)], 1)

        cells = {stride: cell_centres(features[stride], stride) for stride in self.strides}
        anchors = torch.cat(list(cells.values()))
        strides = torch.cat([torch.full_like(centres[:, :1], stride) for stride, centres in cells.items()])
        hidden, channels = [], []
        for branch, stride in zip(self.keypoints, self.strides, strict=True):
            first, second, last = branch.children()
            hidden.append(second(first(features[stride])))
            channels.append(by_cell(last(hidden[-1])))
        raw, confidence, visibility = torch.cat(channels, 1).unflatten(2, (-1, sum(self.layout))).split(self.layout, -1)
        points = anchors[:, None] + (2 * raw - 0.5) * strides[:, None]
        sides = run(self.boxes).unflatten(2, (4, BINS))
        read_from = torch.cat([by_cell(x) for x in hidden], 1)
        return Outputs(anchors, strides, sides, run(self.classes), points, confidence, visibility, read_from)
