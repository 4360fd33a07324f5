"""Beyond the paper: each keypoint of a detection looks at the features around itself, confers with the rest, and moves.

An anchor may be a hundred pixels from its keypoints. It can say whose they are, but neither just where each one lies
nor whether something covers it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTH, _HEADS, _LAYERS = 96, 4, 2
_COARSE_WIDTH = 32
_STEP_PX = 8.0
_TYPICAL_SIZE_PX = 100.0


@dataclass(frozen=True)
class Keypoints:
    """Of M detections."""

    points: Tensor  # (M, K, 2) pixels
    confidence: Tensor  # (M, K, 1 or 0) the logit of being in view
    visibility: Tensor  # (M, K, 3 or 0) logits of outside, occluded and visible
    log_errors: Tensor | None = None  # (M, K) of the distance to expect from the truth, in pixels


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ask, self.answer = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 3 * _WIDTH)), _linear(_WIDTH)
        self.think = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 2 * _WIDTH), nn.SiLU(), _linear(2 * _WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.ask(x).unflatten(2, (3, _HEADS, _WIDTH // _HEADS)).permute(2, 0, 3, 1, 4)
        shares = (query @ key.mT * query.shape[-1] ** -0.5).softmax(-1)  # Fused attention is slower on so few tokens.
        x = x + self.answer((shares @ value).transpose(1, 2).flatten(2))
        return x + self.think(x)


def _linear(inputs: int) -> nn.Linear:
    return nn.Linear(inputs, _WIDTH)


class Refiner(nn.Module):
    """`layout` is the head's: a keypoint's channels for position, confidence and visibility."""

    window: Tensor

    def __init__(self, widths: Mapping[int, int], anchor_width: int, keypoints: int, layout: list[int]) -> None:
        super().__init__()
        self.layout = [*layout, 1]
        self.register_buffer("window", torch.cartesian_prod(*2 * [torch.arange(-1.0, 2)]), persistent=False)
        self.narrow = nn.Conv2d(widths[16], _COARSE_WIDTH, 1)
        self.names, self.start = nn.Parameter(0.5 * torch.randn(keypoints, _WIDTH)), _linear(anchor_width)
        self.look = _linear(len(self.window) * (widths[4] + widths[8] + _COARSE_WIDTH))
        self.place = nn.Sequential(_linear(2 * keypoints + 5), nn.SiLU(), _linear(_WIDTH))
        self.layers = nn.Sequential(*(_Layer() for _ in range(_LAYERS)), nn.LayerNorm(_WIDTH))
        self.out = nn.Linear(_WIDTH, sum(self.layout))
        nn.init.zeros_(self.out.weight)

    def forward(
        self,
        features: Mapping[int, Tensor],
        images: Tensor,
        anchors: Tensor,
        sizes: Tensor,
        points: Tensor,
        rounds: int,
    ) -> list[Keypoints]:
        """Each round's result. A detection has an image's number, its anchor's features, a size and (K, 2) points."""
        maps = {4: features[4], 8: features[8], 16: self.narrow(features[16])}
        extent = 4 * points.new_tensor(maps[4].shape[:1:-1])
        sizes, x, results = sizes[:, None, None], self.names + self.start(anchors)[:, None], []
        for _ in range(rounds):
            points = points.detach()
            seen = [
                _sampled(level, images, (points[:, :, None] + 0.5) / stride + self.window)
                for stride, level in maps.items()
            ]
            others = (points[:, None] - points[:, :, None]).flatten(2) / sizes
            edges = (torch.cat([points, extent - 1 - points], -1) / _STEP_PX).tanh()
            size = (sizes / _TYPICAL_SIZE_PX).log().expand(-1, points.shape[1], -1)
            x = self.layers(x + self.look(torch.cat(seen, -1)) + self.place(torch.cat([3 * others, edges, size], -1)))
            step, confidence, visibility, log_errors = self.out(x).split(self.layout, -1)
            points = points + _STEP_PX * step
            results.append(Keypoints(points, confidence, visibility, log_errors[..., 0]))
        return results


def _sampled(maps: Tensor, images: Tensor, places: Tensor) -> Tensor:
    """(M, K, P * channels) from (B, channels, H, W), at (M, K, P, 2) places in cells, each in its own image."""
    count, channels, height, width = maps.shape
    stacked = maps.transpose(0, 1).reshape(1, channels, count * height, width)
    down = places[..., 1].clamp(0.5, height - 0.5) + height * images[:, None, None]
    grid = torch.stack([places[..., 0] / width, down / (count * height)], -1).flatten(0, 1)
    values = functional.grid_sample(stacked, 2 * grid[None] - 1, padding_mode="border", align_corners=False)
    return values[0].permute(1, 2, 0).unflatten(0, places.shape[:2]).flatten(2)
