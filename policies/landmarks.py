"""3-D landmarks: learned heat maps, each of which averages the point map into one point."""

import torch
from torch import Tensor, nn

UNIT = 0.01  # Ten millimetres, or their like in uncalibrated space, are one unit to the decoder.
_HIDDEN = 32
_SHARPNESS = 4.0
_EVERY = 7  # Of the cells, for a picture's statistics.


class Landmarks(nn.Module):
    def __init__(self, detail_width: int, count: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(detail_width + 3, _HIDDEN)
        self.scores = nn.Linear(_HIDDEN, count, bias=False)  # A bias would cancel in the softmax.

    def forward(self, detail: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """From (B, h, w, C) appearance and (B, h, w, 3) points.

        Returns the landmarks about their own mean, (B, count, 3), and how widely each one's heat spreads, (B, count).
        """
        points = points.flatten(1, 2) / UNIT
        heat = self._heat(torch.cat([detail.flatten(1, 2).float(), points], -1))
        moments = heat @ torch.cat([points, points[..., :1].square() + points[..., 1:2].square()], -1)
        landmarks = moments[..., :3]
        variance = moments[..., 3] - landmarks[..., :2].square().sum(-1)
        return landmarks - landmarks.mean(1, keepdim=True), (variance.clamp(min=0) + 0.01).sqrt()

    def _heat(self, cells: Tensor) -> Tensor:
        # Standardised within each picture, small and unusual things, such as a tool's tip, stand out from the start.
        # Scaling the weights instead of the cells saves two passes over the largest tensor.
        sample = cells[:, ::_EVERY]
        mean = sample.mean(1, keepdim=True)
        weight = self.hidden.weight / ((sample - mean).square().mean(1, keepdim=True).sqrt() + 0.01)
        hidden = torch.baddbmm(self.hidden.bias[:, None] - weight @ mean.mT, weight, cells.mT).relu_()
        return torch.bmm((_SHARPNESS * self.scores.weight).expand(len(cells), -1, -1), hidden).softmax(-1)
