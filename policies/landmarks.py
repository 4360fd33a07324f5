"""3-D landmarks: learned heat maps, each of which averages the point map into one point."""

import torch
from torch import Tensor, nn

UNIT = 0.01  # Ten millimetres, or their like in uncalibrated space, are one unit to the decoder.
_TYPICAL_PLACE = (0.0, 0.0, 7.0)  # Of the work before an endoscope, in those units.
_HIDDEN = 32
_SHARPNESS = 4.0
_GAIN_NOISE = 0.35  # In training, so that no heat map rests on one channel, which a glint could imitate.
_EVERY = 7  # Of the cells, for a picture's statistics.


class Landmarks(nn.Module):
    def __init__(self, detail_width: int, count: int) -> None:
        super().__init__()
        self.width = 3 * (count + 1)
        self.hidden = nn.Linear(detail_width + 3, _HIDDEN)
        self.scores = nn.Linear(_HIDDEN, count, bias=False)  # A bias would cancel in the softmax.

    def forward(self, detail: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """From (B, h, w, C) appearance and (B, h, w, 3) points.

        Returns (B, width): the landmarks about their own mean, then that mean, which tells how high a lifted object is.
        Also how widely each one's heat spreads, (B, count).
        """
        points = points.flatten(1, 2) / UNIT
        heat = self._heat(torch.cat([detail.flatten(1, 2).float(), points], -1))
        moments = heat @ torch.cat([points, points[..., :1].square() + points[..., 1:2].square()], -1)
        landmarks = moments[..., :3]
        variance = moments[..., 3] - landmarks[..., :2].square().sum(-1)
        centre = landmarks.mean(1, keepdim=True)
        places = torch.cat([landmarks - centre, centre - centre.new_tensor(_TYPICAL_PLACE)], 1)
        return places.flatten(1), (variance.clamp(min=0) + 0.01).sqrt()

    def _heat(self, cells: Tensor) -> Tensor:
        # Standardised within each picture, small and unusual things, such as a tool's tip, stand out from the start.
        # Scaling the weights instead of the cells saves two passes over the largest tensor.
        sample = cells[:, ::_EVERY]
        mean = sample.mean(1, keepdim=True)
        weight = self.hidden.weight / ((sample - mean).square().mean(1, keepdim=True).sqrt() + 0.01)
        if self.training:
            weight = weight * (1 + _GAIN_NOISE * torch.randn_like(mean))
        hidden = torch.baddbmm(self.hidden.bias[:, None] - weight @ mean.mT, weight, cells.mT).relu_()
        return torch.bmm((_SHARPNESS * self.scores.weight).expand(len(cells), -1, -1), hidden).softmax(-1)
