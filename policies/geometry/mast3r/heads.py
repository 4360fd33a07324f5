"""One view's token levels to its points, descriptors and confidences. Always in float32."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from policies.geometry.base import PATCH
from policies.geometry.blocks import Mlp
from policies.geometry.mast3r.config import Mast3rConfig

_LEVEL_WIDTHS = (96, 192, 384, 768)
_WIDTH = 256


class PointMap(NamedTuple):
    points: Tensor  # (B, H, W, 3), in the first view's camera frame for both views
    confidence: Tensor  # (B, H, W)


class ResidualUnit(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(self.conv1(x.relu()).relu())


class FusionStage(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.resConfUnit1, self.resConfUnit2 = ResidualUnit(), ResidualUnit()
        self.out_conv = nn.Conv2d(_WIDTH, _WIDTH, 1)

    def forward(self, level: Tensor, coarser: Tensor | None) -> Tensor:
        if coarser is not None:
            # Halving an odd grid rounds up, so doubling it again leaves a row or column too many.
            level = coarser[..., : level.shape[2], : level.shape[3]] + self.resConfUnit1(level)
        # A 1x1 convolution commutes with interpolation, and has a quarter of the pixels before it.
        level = self.out_conv(self.resConfUnit2(level))
        return functional.interpolate(level, scale_factor=2, mode="bilinear", align_corners=True)


class Dpt(nn.Module):
    """Spreads four token levels over four scales, and fuses them from coarse to fine into (B, H, W, 4)."""

    def __init__(self, token_widths: Sequence[int]) -> None:
        super().__init__()
        a, b, _, d = _LEVEL_WIDTHS
        rescale = (
            nn.ConvTranspose2d(a, a, 4, 4),
            nn.ConvTranspose2d(b, b, 2, 2),
            nn.Identity(),
            nn.Conv2d(d, d, 3, 2, 1),
        )
        self.act_postprocess = nn.ModuleList(
            nn.Sequential(nn.Conv2d(tokens, width, 1), layer)
            for tokens, width, layer in zip(token_widths, _LEVEL_WIDTHS, rescale, strict=True)
        )
        widen = [nn.Conv2d(width, _WIDTH, 3, padding=1, bias=False) for width in _LEVEL_WIDTHS]
        stages = [FusionStage() for _ in _LEVEL_WIDTHS]
        self.scratch = nn.ModuleDict(
            {f"layer{k}_rn": layer for k, layer in enumerate(widen, 1)}
            | {"layer_rn": nn.ModuleList(widen)}  # Checkpoints list these layers under both names.
            | {f"refinenet{k}": stage for k, stage in enumerate(stages, 1)}
        )
        self.head = nn.Sequential(
            nn.Conv2d(_WIDTH, 128, 3, padding=1),
            nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
            nn.Conv2d(128, 128, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(128, 4, 1),
        )

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        fused = None
        for k in 4, 3, 2, 1:
            level = self.act_postprocess[k - 1](rearrange(levels[k - 1], "b h w c -> b c h w"))
            fused = self.scratch[f"refinenet{k}"](self.scratch[f"layer{k}_rn"](level), fused)
        return rearrange(self.head(fused), "b c h w -> b h w c")


class Head(nn.Module):
    """Reads one view of `Trunk.levels`."""

    def __init__(self, config: Mast3rConfig) -> None:
        super().__init__()
        self.config = config
        self.dpt = Dpt(config.hook_widths)
        if config.desc_dim:
            channels = config.desc_dim + (config.desc_conf_range is not None)
            self.head_local_features = Mlp(config.enc_embed_dim + config.dec_embed_dim, channels * PATCH**2)

    def forward(self, levels: Sequence[Tensor]) -> PointMap:
        with torch.autocast(levels[0].device.type, enabled=False):
            raw = self.dpt([levels[hook] for hook in self.config.hooks])
        length = raw[..., :3].norm(dim=-1, keepdim=True)
        points = raw[..., :3] / length.clamp(min=1e-8) * length.expm1()
        return PointMap(points, _confidence(raw[..., 3], *self.config.conf_range))

    def describe(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """MASt3R's unit descriptors, (B, H, W, desc_dim), and their confidence, (B, H, W)."""
        with torch.autocast(levels[0].device.type, enabled=False):
            raw = self.head_local_features(torch.cat([levels[0], levels[-1]], -1))
        raw = rearrange(raw, "b h w (c y x) -> b (h y) (w x) c", y=PATCH, x=PATCH)
        descriptors, bounds = raw[..., : self.config.desc_dim], self.config.desc_conf_range
        confidence = self(levels).confidence if bounds is None else _confidence(raw[..., -1], *bounds)
        return descriptors / descriptors.norm(dim=-1, keepdim=True), confidence


def _confidence(raw: Tensor, low: float, high: float) -> Tensor:
    return low + raw.exp().clamp(max=high - low)
