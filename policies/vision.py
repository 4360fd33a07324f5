"""The baselines' eyes: ResNet-18 on each camera's image, after the training augmentations."""

import math
from itertools import pairwise
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm import create_model
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_weights
from torchvision.ops import FrozenBatchNorm2d

from policies.settings import VisionSettings
from robot.errors import InputError

_STEM = ("conv1", "bn1", "act1", "maxpool")


def _group_norm(channels: int, **_: None) -> nn.Module:
    return nn.GroupNorm(channels // 16, channels)


def _resnet(settings: VisionSettings) -> nn.Sequential:
    """Neither kind of norm mixes a batch's samples, so small batches and averaged weights do no harm."""
    norm = _frozen_norm if settings.pretrained else _group_norm
    blocks = [2 if stage < settings.stages else 0 for stage in range(4)]
    whole = create_model("resnet18", layers=blocks, num_classes=0, norm_layer=norm, zero_init_last=False)
    trunk = nn.Sequential()
    for name in (*_STEM, *(f"layer{n + 1}" for n in range(settings.stages))):
        trunk.add_module(name, getattr(whole, name))
    if settings.frozen_stages:
        trunk[: len(_STEM) + settings.frozen_stages].requires_grad_(False)
    return trunk


def _frozen_norm(channels: int, **_: None) -> nn.Module:
    return FrozenBatchNorm2d(channels)


class Vision(nn.Module):
    def __init__(self, settings: VisionSettings, cameras: int) -> None:
        super().__init__()
        self.settings = settings
        self.width = 32 * 2**settings.stages
        self.trunks = nn.ModuleList(_resnet(settings) for _ in range(cameras if settings.per_camera else 1))

    def load_pretrained(self) -> None:
        if (name := self.settings.pretrained) is None:
            return
        try:
            weights = load_file(name if Path(name).is_file() else hf_hub_download(name, "model.safetensors"))
            for trunk in self.trunks:
                trunk.load_state_dict({key: weights[key] for key in trunk.state_dict()})
        except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise InputError(
                f"{name} did not give ResNet-18 weights ({cause:.200}). Check the name and the connection, or download "
                "its model.safetensors elsewhere and name that file with --model.vision.pretrained."
            ) from None

    def fold_norms(self) -> None:
        """For a frozen copy. Each norm is listed right after the convolution that it follows."""
        for parent in list(self.modules()):
            for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, FrozenBatchNorm2d):
                    statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                    conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
                    conv.to(memory_format=torch.channels_last)
                    setattr(parent, name, nn.Identity())

    def forward(self, images: Tensor) -> Tensor:
        """(B, frames * cameras, H, W, 3) uint8 to (B, frames * cameras, width, rows, columns)."""
        with torch.autocast(images.device.type, enabled=False):
            x = self._framed(self._coloured(images / 255).permute(0, 1, 4, 2, 3))
            mean, std = x.new_tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])[..., None, None]
            x = ((x - mean) / std).unflatten(0, (-1, len(self.trunks)))
        maps = [trunk(x[:, i].contiguous(memory_format=torch.channels_last)) for i, trunk in enumerate(self.trunks)]
        return torch.stack(maps, 1).flatten(0, 1).unflatten(0, images.shape[:2])

    def _coloured(self, x: Tensor) -> Tensor:
        if not (self.training and self.settings.jitter):
            return x
        brightness, contrast, saturation = 1 + self.settings.jitter * _uniform(x, 3, len(x), 1, 1, 1, 1)
        grey = x.mean(-1, keepdim=True)
        level = grey.mean((2, 3), keepdim=True)
        return (brightness * level.lerp(grey.lerp(x, saturation), contrast)).clamp(0, 1)

    def _framed(self, x: Tensor) -> Tensor:
        """Cropped, turned, and enlarged to its former size, as (B * images, 3, H, W).

        All of a sample's images move alike, which keeps the disparity between the eyes and the motion between frames.
        """
        (batch, images, _, height, width), crop = x.shape, self.settings.crop
        x = x.flatten(0, 1)
        if crop == 1 and not (self.training and self.settings.turn_deg):
            return x
        across, down, turn = _uniform(x, 3, batch) if self.training else x.new_zeros(3, batch)
        turn = math.radians(self.settings.turn_deg) * turn
        cos, sin, slack = crop * turn.cos(), crop * turn.sin(), 1 - crop
        rows = [cos, -sin * height / width, slack * across, sin * width / height, cos, slack * down]
        warps = torch.stack(rows, 1).view(batch, 2, 3)
        grid = F.affine_grid(warps, [batch, 3, height, width], align_corners=False)
        return F.grid_sample(x, grid.repeat_interleave(images, 0), padding_mode="border", align_corners=False)


def _uniform(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape).uniform_(-1, 1)
