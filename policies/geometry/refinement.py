"""Makes a coarse disparity exact to a fraction of a pixel, and its outlines sharp, by comparing the images under it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.geometry.maps import box, conv, join, shrink

STRIDE = 4  # Pixels a side of a cell.
_CANDIDATES = 3  # A cell's own disparity, and the farthest and nearest around it.
_STEPS = 4  # By least squares over one cell and over nine, and towards the mean of two neighbourhoods.
_EVIDENCE = 16


class Estimate(NamedTuple):
    """Maps are (B, C, h, w), a value a cell. Lengths are in pixels of the image that the cells divide."""

    disparity: Tensor
    drop: Tensor  # How much lower the right eye shows things.
    hidden: Tensor


class Refinement(nn.Module):
    """Chooses among each cell's candidates and their Lucas-Kanade steps, then mixes cells into `factor` finer ones."""

    def __init__(self, inputs: int, channels: int, factor: int) -> None:
        super().__init__()
        self.factor = factor
        self.read = conv(inputs + _EVIDENCE, channels)
        self.deepen = nn.Sequential(conv(channels, channels), nn.Conv2d(channels, channels, 3, padding=2, dilation=2))
        self.to_correction = nn.Conv2d(channels, _CANDIDATES + _STEPS + 1, 1)
        self.to_mixture, self.to_sway = nn.Linear(channels, 9 * factor**2), nn.Linear(channels, 9)
        with torch.no_grad():  # At first, each cell keeps to its own disparity.
            self.to_correction.weight *= 0.1
            self.to_correction.get_parameter("bias")[0] = 3.0

    def forward(self, images: Tensor, estimate: Estimate) -> Estimate:
        """`images` is (2B, 3, H, W), the left eyes first."""
        with torch.no_grad():
            jumps, steps, evidence, drop = _compare(images.mean(1, keepdim=True), estimate.disparity, estimate.drop)
        hidden = self.read(join(estimate.hidden, evidence))
        hidden = (hidden + self.deepen(hidden)).relu()
        choice, gates, offset = self.to_correction(hidden).contiguous().split([_CANDIDATES, _STEPS, 1], 1)
        change = (choice.softmax(1) * jumps).sum(1, keepdim=True) + (gates.sigmoid() * steps).sum(1, keepdim=True)
        return Estimate(estimate.disparity + change + offset, drop, hidden)

    def upsample(self, estimate: Estimate, colour: Tensor) -> Tensor:
        """Each finer cell's disparity, as a mix of the nine around it that favours those of its own `colour`."""
        hidden, factor = estimate.hidden.flatten(2), self.factor
        # Unlike a convolution, this leaves the cells last in memory, where the many steps below are quickest.
        logits, sway = (
            torch.baddbmm(part.bias[:, None], part.weight.expand(len(hidden), -1, -1), hidden).unflatten(1, (9, -1))
            for part in (self.to_mixture, self.to_sway)
        )
        with torch.no_grad():
            own = F.pixel_unshuffle(colour.contiguous(), factor).flatten(2).unflatten(1, (3, 1, -1))
            around = _nine(own.mean(3).view(-1, 3, *estimate.disparity.shape[2:]))
            unlike = (own[:, 0] - around[:, 0]).abs_()
            for channel in (1, 2):
                unlike += (own[:, channel] - around[:, channel]).abs_()
            scale = -2 / (unlike.mean((1, 2), keepdim=True) + 0.1)
        weights = torch.addcmul(logits, scale * (1 + sway), unlike).softmax(1)
        mixed = (weights * _nine(estimate.disparity)[:, 0]).sum(1)
        return F.pixel_shuffle(mixed.unflatten(2, estimate.disparity.shape[2:]), factor)


def _nine(x: Tensor) -> Tensor:
    """(B, C, h, w) to (B, C, 9, 1, h w): each cell and its neighbours."""
    return F.unfold(F.pad(x, (1, 1, 1, 1), mode="replicate"), 3).unflatten(1, (-1, 9, 1))


class _Eyes:
    """Both eyes' local contrast, which is alike whatever their gains."""

    def __init__(self, grey: Tensor) -> None:
        detail = grey - box(grey, 5)
        self.left, self.right = (detail * (box(detail.square(), 5) + 0.001).rsqrt()).chunk(2)
        padded = F.pad(self.left, (1, 1, 1, 1), mode="replicate")
        self.across = (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2
        self.down = (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2

    def residuals(self, disparities: Tensor, drop: Tensor) -> Tensor:
        """Right minus left under each channel of `disparities`, which has a value a pixel."""
        height, width = self.left.shape[2:]
        y, x = ((2 * torch.arange(n, device=drop.device) + 1) / n - 1 for n in (height, width))
        places = torch.broadcast_tensors(x - disparities * (2 / width), y[:, None] + _pixels(drop) * (2 / height))
        seen = F.grid_sample(self.right, torch.stack(places, -1).flatten(1, 2), align_corners=False)
        return seen.view(disparities.shape) - self.left

    def better_drop(self, disparity: Tensor, drop: Tensor) -> Tensor:
        """One least-squares step, over squares of 80 pixels."""
        residual = self.residuals(disparity, drop)
        trust = (_cells(residual.square()) + 0.1).reciprocal()
        pull, texture = (box(shrink(trust * _cells(x * self.down), 4), 5) for x in (residual, self.down))
        return drop - F.interpolate(pull / (texture + 0.01), size=drop.shape[2:], mode="bilinear")


def _pixels(cells: Tensor) -> Tensor:
    return F.interpolate(cells, scale_factor=STRIDE, mode="bilinear")


def _cells(pixels: Tensor) -> Tensor:
    return shrink(pixels, STRIDE)


def _compare(grey: Tensor, disparity: Tensor, drop: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The jumps to each candidate, the small steps, all that is known of both, and a better `drop`."""
    eyes, own = _Eyes(grey), _pixels(disparity)
    drop = eyes.better_drop(own, drop)
    extremes = torch.cat([-F.max_pool2d(-disparity, 5, 1, 2), F.max_pool2d(disparity, 5, 1, 2)], 1)
    residual = eyes.residuals(torch.cat([own, F.interpolate(extremes, scale_factor=STRIDE)], 1), drop)
    mismatch, texture = _cells(residual.square()), _cells(eyes.across.square())
    pull, trust = _cells(residual[:, :1] * eyes.across), (mismatch[:, :1] + 0.1).reciprocal()

    least_squares = [pull / (texture + 0.01), box(trust * pull, 3) / (box(trust * texture, 3) + 0.01)]
    steps = torch.cat([*least_squares, *(box(disparity, side) - disparity for side in (3, 7))], 1).clamp(-2, 2)
    jumps = torch.cat([disparity, extremes], 1) - disparity

    slopes = [disparity.diff(dim=dim, prepend=disparity.narrow(dim, 0, 1)) for dim in (3, 2)]
    energies = torch.cat([mismatch, box(mismatch[:, :1], 3), texture, _cells(eyes.left.square())], 1)
    right_column = STRIDE * (torch.arange(disparity.shape[3], device=grey.device) + 0.5) - disparity
    evidence = [
        2 * steps,
        torch.cat([jumps[:, 1:], *slopes], 1).asinh() / 2,
        (energies + 0.02).log() / 2 + 0.5,
        ((right_column < 0) | (right_column > grey.shape[3])).float(),
        _cells(grey[: len(disparity)]),
    ]
    return jumps, steps, torch.cat(evidence, 1).contiguous(memory_format=torch.channels_last), drop
