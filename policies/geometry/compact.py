"""A small stereo transformer for rectified or nearly rectified pairs.

The eyes' features are correlated along rows at a quarter of the image's size. A transformer over 16-pixel tokens
corrects those correlations where texture is poor, and a softmax over the shifts gives a first disparity. That is then
refined to a fraction of a pixel from the features' gradients, as in Lucas-Kanade.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from policies.geometry.base import PATCH, Geometry, Reconstruction, unproject
from policies.geometry.blocks import EncoderBlock, Rope
from policies.settings import CompactSettings

STRIDE = 4
HEAD_WIDTH = 32
_SHARPNESS = 10.0  # From cosines to logits.


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return nn.Sequential(conv, nn.ReLU(inplace=True))


def _join(*maps: Tensor) -> Tensor:
    """Along channels, keeping them last in memory, where convolutions are quickest."""
    return torch.cat([x.permute(0, 2, 3, 1) for x in maps], -1).permute(0, 3, 1, 2)


class _Encoding(NamedTuple):
    """Maps are (B, C, h, w) at a quarter of the image's size, for the left eye, unless said."""

    fine: Tensor  # Both eyes, left first, at half the image's size.
    appearance: Tensor
    correlation: Tensor  # Logits, a channel a shift.
    hidden: Tensor
    levels: list[Tensor]  # (B, rows, columns, width)


class _Estimate(NamedTuple):
    logits: Tensor
    disparity: Tensor  # (B, 1, h, w), in pixels of the whole image
    hidden: Tensor


class CompactStereo(Geometry):
    shifts: Tensor

    def __init__(self, settings: CompactSettings) -> None:
        super().__init__()
        self.settings = settings
        channels, width = settings.channels, settings.width
        self.level_widths = (width,) * settings.blocks
        self.detail_width = channels + 3
        least, greatest = settings.disparities
        self.register_buffer("shifts", torch.arange(least // STRIDE, greatest // STRIDE + 1), persistent=False)
        shifts = len(self.shifts)

        self.to_half = _conv(3, 16, 4, 2)
        self.to_quarter = _conv(16, channels, 4, 2)
        self.deepen = nn.Sequential(_conv(channels, channels), nn.Conv2d(channels, channels, 3, padding=1))
        self.to_match = nn.Conv2d(channels, channels, 1)
        self.mix = _conv(channels + shifts, channels)
        self.to_tokens = nn.Conv2d(channels, width, PATCH // STRIDE, PATCH // STRIDE)
        self.blocks = nn.ModuleList(EncoderBlock(width) for _ in range(settings.blocks))
        self.from_tokens = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, channels * (PATCH // STRIDE) ** 2))
        self.decode = _conv(channels, channels)
        self.to_logits = nn.Conv2d(channels, shifts, 1)
        self.to_fine = nn.Conv2d(16, 8, 1, bias=False)
        self.refine = nn.Sequential(_conv(channels + 7, channels), _conv(channels, channels))
        self.to_correction = nn.Conv2d(channels, 4, 1)
        self.to_pixels = nn.Conv2d(channels, 10 * STRIDE**2, 1)  # For each pixel, nine weights and a confidence.
        self.to(memory_format=torch.channels_last)

    def features(self, left: Tensor, right: Tensor, pixel_to_point: Tensor) -> dict[str, Tensor]:
        encoding = self._encode(left, right)
        colour = F.avg_pool2d(left.permute(0, 3, 1, 2).float(), STRIDE) / 64 - 2
        return {
            "tokens": torch.cat(encoding.levels, -1),
            "detail": _join(encoding.appearance, colour).permute(0, 2, 3, 1),
            "points": unproject(self._estimate(encoding).disparity[:, 0], pixel_to_point, STRIDE),
        }

    def reconstruct(self, left: Tensor, right: Tensor, pixel_to_point: Tensor) -> Reconstruction:
        disparity, log_precision = self._upsample(self._estimate(self._encode(left, right)))
        return Reconstruction(unproject(disparity, pixel_to_point), disparity, 1 + log_precision.exp())

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        encoding = self._encode(batch["left"], batch["right"])
        estimate = self._estimate(encoding)
        disparity, log_precision = self._upsample(estimate)
        truth = batch["disparity_left"]
        cell_truth = F.avg_pool2d(truth[:, None, 1:, 1:], 2, STRIDE)  # At each cell's centre.

        def mean(cost: Tensor, target: Tensor) -> Tensor:
            known = (target >= self.settings.disparities[0]) & (target <= self.settings.disparities[1])
            return (cost * known).sum() / known.sum().clamp(min=1)

        error = (disparity - truth.nan_to_num()).abs()
        cell_error = (estimate.disparity - cell_truth.nan_to_num()).abs()
        nearest_shifts = (1 - (cell_truth.nan_to_num() / STRIDE - self.shifts[:, None, None]).abs()).clamp(min=0)
        log_odds = 0.3 * estimate.logits.log_softmax(1) + 0.2 * encoding.correlation.log_softmax(1)
        # The logarithm keeps occlusions and outlines from drowning the fractions of a pixel that depth needs.
        pixel_cost = (2 * error).log1p() + 0.05 * (error.detach() * log_precision.exp() - log_precision)
        cell_cost = 0.5 * (2 * cell_error).log1p() - (nearest_shifts * log_odds).sum(1, keepdim=True)
        return mean(pixel_cost, truth) + mean(cell_cost, cell_truth)

    def _encode(self, left: Tensor, right: Tensor) -> _Encoding:
        images = torch.cat([left, right]).permute(0, 3, 1, 2).float()
        # Each eye is standardised alone, as their gains differ.
        sample = images[..., ::STRIDE, ::STRIDE]
        fine = self.to_half((images - sample.mean((2, 3), keepdim=True)) / (sample.std((1, 2, 3), keepdim=True) + 8))
        coarse = self.to_quarter(fine)
        coarse = coarse + self.deepen(coarse)
        appearance, correlation = coarse[: len(left)], self._correlate(self.to_match(coarse))
        hidden = self.mix(_join(appearance, correlation.softmax(1) * 4))

        tokens = self.to_tokens(hidden)
        rows, columns = tokens.shape[2:]
        rope = Rope(rows, columns, HEAD_WIDTH, 100.0, tokens.device)
        x, levels = rearrange(tokens, "b c h w -> b (h w) c"), []
        for block in self.blocks:
            x = block(x, rope)
            levels.append(x.unflatten(1, (rows, columns)))
        return _Encoding(fine, appearance, correlation, hidden, levels)

    def _correlate(self, both_eyes: Tensor) -> Tensor:
        left, right = F.normalize(both_eyes.permute(0, 2, 3, 1), dim=-1).chunk(2)
        columns = left.shape[2]
        matches = torch.arange(columns, device=left.device)[:, None] - self.shifts
        all_pairs = left @ right.transpose(2, 3)
        cosines = all_pairs.gather(3, matches.clamp(0, columns - 1).expand(*left.shape[:2], -1, -1))
        cosines = (cosines * ((matches >= 0) & (matches < columns))).permute(0, 3, 1, 2)
        return _SHARPNESS * (cosines + F.avg_pool2d(cosines, 3, 1, 1))

    def _estimate(self, encoding: _Encoding) -> _Estimate:
        side = PATCH // STRIDE
        context = rearrange(self.from_tokens(encoding.levels[-1]), "b h w (y x c) -> b (h y) (w x) c", y=side, x=side)
        hidden = encoding.hidden + context.permute(0, 3, 1, 2)
        hidden = hidden + self.decode(hidden)
        logits = encoding.correlation + 4 * self.to_logits(hidden)
        first = STRIDE * (logits.permute(0, 2, 3, 1).softmax(-1) @ self.shifts.float())[:, None]

        steps, evidence = self._gradient_steps(self.to_fine(encoding.fine), first.detach())
        to_neighbours = F.avg_pool2d(first, 3, 1, 1, count_include_pad=False) - first
        steps = torch.cat([steps, to_neighbours.detach().clamp(-3, 3)], 1)
        hidden = self.refine(_join(hidden, steps, evidence))
        gates, offset = self.to_correction(hidden).split([3, 1], 1)
        return _Estimate(logits, first + (gates.sigmoid() * steps).sum(1, keepdim=True) + offset, hidden)

    @staticmethod
    def _gradient_steps(both_eyes: Tensor, disparity: Tensor) -> tuple[Tensor, Tensor]:
        """The least-squares change of disparity over one cell and over nine, and how far to trust each."""
        left, right = both_eyes.chunk(2)
        _, _, height, width = left.shape
        shift = F.interpolate(disparity, scale_factor=2, mode="bilinear")[:, 0] / 2
        y, x = ((2 * torch.arange(n, device=left.device) + 1) / n - 1 for n in (height, width))
        grid = torch.stack([x - 2 * shift / width, y[:, None].expand_as(shift)], -1)
        residual = F.grid_sample(right, grid, padding_mode="border", align_corners=False) - left
        slope = F.pad(left[..., 2:] - left[..., :-2], (1, 1)) / 4  # For each pixel of the whole image.
        products = [(a * b).sum(1) for a, b in ((residual, slope), (slope, slope), (residual, residual))]
        cell = F.avg_pool2d(torch.stack(products, 1), 2)
        pull, texture, mismatch = torch.stack([cell, F.avg_pool2d(cell, 3, 1, 1)], 2).unbind(1)
        steps = (pull / (texture + 1e-4)).clamp(-3, 3)
        return steps, (torch.cat([texture, mismatch], 1) + 1e-4).log() / 4 + 1

    def _upsample(self, estimate: _Estimate) -> tuple[Tensor, Tensor]:
        """Each pixel's disparity, as a learned mix of the nine cells around it, and the log of 1 / its likely error."""
        outputs = self.to_pixels(estimate.hidden).contiguous().unflatten(1, (10, STRIDE**2))
        cells = F.unfold(F.pad(estimate.disparity, (1, 1, 1, 1), mode="replicate"), 3)
        cells = cells.unflatten(2, estimate.disparity.shape[2:])[:, :, None]
        disparity = (outputs[:, :9].softmax(1) * cells).sum(1)
        return F.pixel_shuffle(disparity, STRIDE)[:, 0], F.pixel_shuffle(outputs[:, 9], STRIDE)[:, 0].clamp(-8, 8)
