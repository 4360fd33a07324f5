"""A small stereo transformer for rectified or nearly rectified pairs.

The trunk, which is all that a policy runs, correlates the eyes' features along rows at a quarter of its images' size.
A transformer over 16-pixel tokens corrects those correlations where texture is poor, the best shift gives a first
disparity, and a `Refinement` makes it exact. To reconstruct, the trunk sees the pair at half its size, and a second
refinement sees it whole.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from policies.geometry.base import PATCH, Geometry, Reconstruction, unproject
from policies.geometry.blocks import EncoderBlock, Rope
from policies.geometry.maps import conv, join, shrink, spread
from policies.geometry.refinement import STRIDE, Estimate, Refinement
from policies.settings import CompactSettings

HEAD_WIDTH = 32
_SHARPNESS = 10.0  # From cosines to logits.
_FINE = 24  # Channels of the second refinement.
_TRAINED_SHARE = 3  # The second refinement learns from one of this many bands of rows, which is that much quicker.
_AROUND = [(reach * y, reach * x) for reach in (2, 5) for y, x in ((0, 1), (0, -1), (1, 0), (-1, 0))]  # In cells.
_RELIEF_M = 0.01


class _Trunk(NamedTuple):
    """Maps are (B, C, h, w) at a quarter of the trunk's images' size, for the left eye."""

    appearance: Tensor
    levels: list[Tensor]  # (B, rows, columns, width)
    correlation: Tensor  # Logits, a channel a shift.
    logits: Tensor
    estimate: Estimate


def _standardised(left: Tensor, right: Tensor) -> Tensor:
    """(2B, 3, H, W), each eye alone, as their gains differ."""
    images = torch.cat([left, right]).permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    sample = images[..., ::STRIDE, ::STRIDE]
    mean, deviation = sample.mean((2, 3), keepdim=True), sample.std((1, 2, 3), keepdim=True)
    return images.sub_(mean).div_(deviation + 8)


def _whole_patches(x: Tensor, value: float = 0.0) -> Tensor:
    """Padded so that half of it is still whole patches."""
    height, width = x.shape[-2:]
    padding = (0, -width % (2 * PATCH), 0, -height % (2 * PATCH))
    return F.pad(x, padding, value=value) if any(padding) else x


def _relief(depth: Tensor) -> Tensor:
    """How far each cell stands in front of some around it, -1 to 1. It tells a tool's tip from a glint on tissue."""
    (height, width), margin = depth.shape[1:], max(map(max, _AROUND))
    padded = F.pad(depth[:, None], (margin,) * 4, mode="replicate")
    around = torch.cat([padded.narrow(2, margin + y, height).narrow(3, margin + x, width) for y, x in _AROUND], 1)
    return ((around - depth[:, None]) / _RELIEF_M).clamp(-1, 1)


def _mean_where_known(cost: Tensor, truth: Tensor) -> Tensor:
    known = ~truth.isnan()
    return (cost * known).sum() / known.sum().clamp(min=1)


def _disparity_loss(disparity: Tensor, truth: Tensor) -> Tensor:
    """The logarithm keeps occlusions and outlines from drowning the fractions of a pixel that depth needs."""
    error = (disparity - truth.nan_to_num()).abs()
    return _mean_where_known(error.log1p() + 0.15 * error, truth)


class CompactStereo(Geometry):
    shifts: Tensor

    def __init__(self, settings: CompactSettings) -> None:
        super().__init__()
        self.settings = settings
        channels, middle, width = settings.channels, 2 * settings.channels, settings.width
        self.detail_width = channels + 3 + len(_AROUND)
        least, greatest = settings.disparities
        self.register_buffer("shifts", torch.arange(least // STRIDE, greatest // STRIDE + 1), persistent=False)
        shifts = len(self.shifts)

        self.to_quarter = nn.Sequential(conv(3, 16, 4, 2), conv(16, channels, 4, 2))
        self.deepen = nn.Sequential(conv(channels, channels), nn.Conv2d(channels, channels, 1))
        self.to_match = nn.Conv2d(channels, channels, 1)
        self.mix = conv(channels + shifts, channels)
        self.to_eighth = nn.Sequential(conv(channels, middle, 2, 2), conv(middle, middle))
        self.to_tokens = nn.Conv2d(middle, width, 2, 2)
        self.blocks = nn.ModuleList(EncoderBlock(width) for _ in range(settings.blocks))
        self.level_widths = (width,) * len(self.blocks)
        self.from_tokens = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * middle))
        self.from_eighth = nn.Sequential(conv(middle, middle), nn.Conv2d(middle, 4 * channels, 1))
        self.decode = conv(channels, channels)
        self.to_logits = nn.Conv2d(channels, shifts + 1, 1)
        self.coarse = Refinement(channels, channels, 2)
        self.to_fine = nn.Conv2d(channels, 4 * _FINE, 1)
        self.look_closer = nn.Conv2d(3, _FINE, STRIDE, STRIDE)
        self.fine = Refinement(_FINE, _FINE, STRIDE)
        self.to_precision = nn.Conv2d(_FINE, 1, 1)
        self.to(memory_format=torch.channels_last)

    def features(self, left: Tensor, right: Tensor, pixel_to_point: Tensor) -> dict[str, Tensor]:
        trunk = self._trunk(_standardised(left, right))
        colour = F.avg_pool2d(left.permute(0, 3, 1, 2).float(), STRIDE) / 64 - 2
        points = unproject(trunk.estimate.disparity[:, 0], pixel_to_point, STRIDE)
        return {
            "tokens": torch.cat(trunk.levels, -1),
            "detail": join(trunk.appearance, colour, _relief(points[..., 2])).permute(0, 2, 3, 1),
            "points": points,
        }

    def reconstruct(self, left: Tensor, right: Tensor, pixel_to_point: Tensor) -> Reconstruction:
        images = _whole_patches(_standardised(left, right))
        maps = self._finish(images, self._begin(images)[1])
        disparity, log_precision = (x[:, 0, : left.shape[1], : left.shape[2]] for x in maps)
        return Reconstruction(unproject(disparity, pixel_to_point), disparity, 1 + log_precision.exp())

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        images = _whole_patches(_standardised(batch["left"], batch["right"]))
        truth = _whole_patches(batch["disparity_left"][:, None], torch.nan)
        truth = truth.clamp(*(2 * end for end in self.settings.disparities))
        trunk, doubled = self._begin(images)

        rows = images.shape[2] // PATCH
        count = -(-rows // _TRAINED_SHARE)
        first = int(torch.randint(-1, rows - count + 2, ()).clamp(0, rows - count))

        def band(x: Tensor) -> Tensor:
            return x.narrow(2, first * x.shape[2] // rows, count * x.shape[2] // rows)

        disparity, log_precision = self._finish(band(images), Estimate(*map(band, doubled)))

        pixels, halves, cells = band(truth), truth[..., 2::4, 2::4], truth[..., 4::8, 4::8]
        nearest_shifts = (1 - (cells.nan_to_num() / (2 * STRIDE) - self.shifts[:, None, None]).abs()).clamp(min=0)
        log_odds = 0.4 * trunk.logits.log_softmax(1) + 0.15 * trunk.correlation.log_softmax(1)
        error = (disparity.detach() - pixels.nan_to_num()).abs().clamp(max=8)
        return (
            _disparity_loss(disparity, pixels)
            + 0.5 * _disparity_loss(doubled.disparity, halves)
            + 0.3 * _disparity_loss(2 * trunk.estimate.disparity, cells)
            - _mean_where_known((nearest_shifts * log_odds).sum(1, keepdim=True), cells)
            + 0.03 * _mean_where_known(error * log_precision.exp() - log_precision, pixels)
        )

    def _trunk(self, images: Tensor) -> _Trunk:
        both = self.to_quarter(images)
        both = both + self.deepen(both)
        appearance, correlation = both[: len(both) // 2], self._correlate(self.to_match(both))
        hidden = self.mix(join(appearance, correlation.softmax(1) * 4))
        eighth = self.to_eighth(hidden)

        tokens = self.to_tokens(eighth)
        rows, columns = tokens.shape[2:]
        rope = Rope(rows, columns, HEAD_WIDTH, 100.0, tokens.device)
        x, levels = rearrange(tokens, "b c h w -> b (h w) c"), []
        for block in self.blocks:
            x = block(x, rope)
            levels.append(x.unflatten(1, (rows, columns)))

        eighth = eighth + spread(self.from_tokens(levels[-1]).permute(0, 3, 1, 2), 2)
        hidden = hidden + spread(self.from_eighth(eighth), 2)
        hidden = hidden + self.decode(hidden)
        trust, prior = self.to_logits(hidden).split([1, len(self.shifts)], 1)
        logits = 2 * trust.sigmoid() * correlation + 4 * prior
        # Only the best shift's neighbours are averaged: between two surfaces there is nothing.
        last = logits.permute(0, 2, 3, 1)
        far = (self.shifts - self.shifts[last.argmax(-1, keepdim=True)]).abs() > 2
        first = STRIDE * (last.masked_fill(far, -1e4).softmax(-1) * self.shifts).sum(-1)[:, None]
        estimate = self.coarse(images, Estimate(first, torch.zeros_like(first), hidden))
        return _Trunk(appearance, levels, correlation, logits, estimate)

    def _correlate(self, both_eyes: Tensor) -> Tensor:
        left, right = F.normalize(both_eyes.permute(0, 2, 3, 1), dim=-1).chunk(2)
        columns = left.shape[2]
        matches = torch.arange(columns, device=left.device)[:, None] - self.shifts
        all_pairs = left @ right.transpose(2, 3)
        cosines = all_pairs.gather(3, matches.clamp(0, columns - 1).expand(*left.shape[:2], -1, -1))
        cosines = (cosines * ((matches >= 0) & (matches < columns))).permute(0, 3, 1, 2)
        return _SHARPNESS * (cosines + F.avg_pool2d(cosines, 3, 1, 1))

    def _begin(self, images: Tensor) -> tuple[_Trunk, Estimate]:
        """The trunk's work on the images at half their size, and its estimate for them whole."""
        halved = shrink(images, 2)
        trunk = self._trunk(halved)
        disparity = self.coarse.upsample(trunk.estimate, shrink(halved[: len(halved) // 2], 2))
        drop = F.interpolate(trunk.estimate.drop, scale_factor=2)
        return trunk, Estimate(2 * disparity, 2 * drop, spread(self.to_fine(trunk.estimate.hidden), 2))

    def _finish(self, images: Tensor, estimate: Estimate) -> tuple[Tensor, Tensor]:
        """Each pixel's disparity, and the log of 1 / its likely error."""
        left = images[: len(images) // 2]
        hidden = (estimate.hidden + self.look_closer(left)).relu()
        estimate = self.fine(images, estimate._replace(hidden=hidden))
        log_precision = F.interpolate(self.to_precision(estimate.hidden), scale_factor=STRIDE, mode="bilinear")
        return self.fine.upsample(estimate, left), log_precision.clamp(-8, 8)
