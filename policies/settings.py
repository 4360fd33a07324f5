"""The networks' sizes. Kept apart from the networks so that commands can list them without importing torch."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SSTSettings:
    width: int = 768
    """The decoder's width."""
    layers: int = 12
    """Decoder layers."""
    heads: int = 12
    """Attention heads."""
    level_width: int = 192
    """The width that the connector projects each token level to."""
    landmarks: int = 0
    """3-D landmarks. They need the compact backbone."""
    token_dropout: float = 0.0
    """The share of training steps that see no tokens, so that the landmarks must learn."""
    loss: Literal["mse", "l1"] = "mse"
    """The loss on normalised actions."""


@dataclass(frozen=True)
class CompactSettings:
    channels: int = 32
    """The width of the convolutions at a quarter of the image's size."""
    width: int = 96
    """The tokens' width; a multiple of 32."""
    blocks: int = 4
    """Transformer blocks. Each gives one token level."""
    disparities: tuple[int, int] = (-24, 72)
    """The least and greatest disparity that is searched, in pixels of half the working size; multiples of 4."""
