"""3-D landmarks: learned heat maps, each of which averages the point map into one point."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

UNIT = 0.01  # Ten millimetres, or their like in uncalibrated space, are one unit to the decoder.
TYPICAL_PLACE = (0.0, 0.0, 7.0)  # Of the work before an endoscope, in those units.
_HIDDEN = 32
_SHARPNESS = 4.0
_GAIN_NOISE = 0.35  # In training, so that no heat map rests on one channel, which a glint could imitate.
_EVERY = 7  # Of the cells, for a picture's statistics.


class _Surroundings(nn.Module):
    """Scores each cell by the shape around it, which outlasts a change of tool or light. Narrow, to be quick."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(_HIDDEN, 8, bias=False)
        self.halve = nn.Conv2d(8, 16, 4, 2, 1)
        self.widen = nn.ModuleList(nn.Conv2d(16, 16, 3, padding=reach, dilation=reach) for reach in (1, 2))
        self.scores = nn.Conv2d(16, count, 1, bias=False)

    def forward(self, hidden: Tensor, grid: torch.Size) -> Tensor:
        """From (B, _HIDDEN, cells) to (B, count, cells)."""
        x = torch.bmm(self.narrow.weight.expand(len(hidden), -1, -1), hidden).unflatten(2, grid)
        x = self.halve(x.contiguous(memory_format=torch.channels_last)).relu()
        for layer in self.widen:
            x = x + layer(x).relu()
        return F.interpolate(self.scores(x), grid, mode="bilinear").flatten(2)


class Landmarks(nn.Module):
    def __init__(self, detail_width: int, count: int, looks: int) -> None:
        super().__init__()
        self.width = 3 * (count + 1) + count * looks
        self.hidden = nn.Linear(detail_width + 3, _HIDDEN)
        self.scores = nn.Linear(_HIDDEN, count, bias=False)  # A bias would cancel in the softmax.
        self.surroundings = _Surroundings(count)
        self.looks = nn.Linear(_HIDDEN, looks) if looks else None

    def forward(self, detail: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """From (B, h, w, C) appearance and (B, h, w, 3) points.

        Returns (B, width): the landmarks about their own mean, then that mean, which tells how high a lifted object is,
        then how the picture looks at each. Also how widely each one's heat spreads, (B, count).
        """
        points = points.flatten(1, 2) / UNIT
        heat, hidden = self._heat(torch.cat([detail.flatten(1, 2).float(), points], -1), detail.shape[1:3])
        moments = heat @ torch.cat([points, points[..., :1].square() + points[..., 1:2].square()], -1)
        landmarks = moments[..., :3]
        variance = moments[..., 3] - landmarks[..., :2].square().sum(-1)
        centre = landmarks.mean(1, keepdim=True)
        places = torch.cat([landmarks - centre, centre - centre.new_tensor(TYPICAL_PLACE)], 1).flatten(1)
        if self.looks is not None:
            places = torch.cat([places, self.looks(heat @ hidden.mT).flatten(1)], 1)
        return places, (variance.clamp(min=0) + 0.01).sqrt()

    def _heat(self, cells: Tensor, grid: torch.Size) -> tuple[Tensor, Tensor]:
        """(B, count, cells), and the (B, _HIDDEN, cells) features that it is drawn from."""
        # Standardised within each picture, small and unusual things, such as a tool's tip, stand out from the start.
        # Scaling the weights instead of the cells saves two passes over the largest tensor.
        sample = cells[:, ::_EVERY]
        mean = sample.mean(1, keepdim=True)
        weight = self.hidden.weight / ((sample - mean).square().mean(1, keepdim=True).sqrt() + 0.01)
        if self.training:
            weight = weight * (1 + _GAIN_NOISE * torch.randn_like(mean))
        hidden = torch.baddbmm(self.hidden.bias[:, None] - weight @ mean.mT, weight, cells.mT).relu_()
        own = self.scores.weight.expand(len(cells), -1, -1)
        scores = torch.baddbmm(self.surroundings(hidden, grid), own, hidden, beta=_SHARPNESS, alpha=_SHARPNESS)
        return scores.softmax(-1), hidden
