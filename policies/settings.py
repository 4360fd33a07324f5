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


@dataclass(frozen=True)
class PoseSettings:
    scale: Literal["n", "s", "m", "l", "x"] = "n"
    """The network's size, from 3 to 69 million parameters."""
    strides: tuple[int, ...] = (8, 16, 32)
    """The levels that detect. Stride 8 is for small objects, and is much the dearest."""
    keypoint_width: int | None = None
    """The keypoint branch's width. None is YOLOv8's."""


@dataclass(frozen=True)
class PoseLosses:
    box: float = 7.5
    """The weight of 1 - CIoU."""
    classes: float = 0.5
    """The weight of the class scores' cross-entropy."""
    distribution: float = 1.5
    """The weight of the loss on the bins of a box's sides."""
    keypoints: float = 12.0
    """The paper's alpha: the weight of 1 - keypoint similarity."""
    confidence: float = 0.0
    """Its beta: the weight of telling in view from outside."""
    occlusion: float = 1.0
    """Its gamma: the weight of telling outside, occluded and visible apart."""
    distance: float = 0.0
    """Ours: the weight of the keypoints' plain distance, which still pulls when they are far off or nearly right."""
    heat: float = 0.0
    """Ours: the weight of heat maps, to which detected keypoints then snap."""
    parts: float = 0.0
    """Ours: the weight of segmenting shaft, wrist and jaws. Only Surgical3D has the masks for it."""
