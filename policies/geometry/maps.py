"""Steps on (B, C, H, W) maps, in the forms that are quickest on a CPU."""

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layer, nn.ReLU(inplace=True))


def join(*maps: Tensor) -> Tensor:
    """Along channels, keeping them last in memory, where convolutions are quickest."""
    return torch.cat([x.permute(0, 2, 3, 1) for x in maps], -1).permute(0, 3, 1, 2)


def spread(x: Tensor, factor: int) -> Tensor:
    """From channels to `factor` times as many rows and columns."""
    cells = rearrange(x.permute(0, 2, 3, 1), "b h w (y x c) -> b (h y) (w x) c", y=factor, x=factor)
    return cells.permute(0, 3, 1, 2)


def shrink(x: Tensor, factor: int) -> Tensor:
    """Average pooling. Sums of slices are several times quicker where there are few channels."""
    x = sum((x[:, :, y::factor] for y in range(1, factor)), x[:, :, ::factor])
    return sum((x[..., y::factor] for y in range(1, factor)), x[..., ::factor]) / factor**2


def box(x: Tensor, side: int) -> Tensor:
    """The mean of the square around each value. Sums of slices are several times quicker than pooling."""
    height, width = x.shape[2:]
    x = F.pad(x, (side // 2,) * 4, mode="replicate")
    x = sum((x[:, :, y : y + height] for y in range(1, side)), x[:, :, :height])
    return sum((x[..., y : y + width] for y in range(1, side)), x[..., :width]) / side**2
