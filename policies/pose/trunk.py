"""The backbone and the neck: an image to features at strides 4 to 32."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

_MOMENTUM = 0.03
_SCALES = {  # Depth, width, and the most channels before the width applies.
    "n": (0.33, 0.25, 1024),
    "s": (0.33, 0.50, 1024),
    "m": (0.67, 0.75, 768),
    "l": (1.00, 1.00, 512),
    "x": (1.00, 1.25, 512),
}


class Conv(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs, eps=1e-3, momentum=_MOMENTUM), nn.SiLU())

    def fold(self) -> None:
        convolution, norm, _ = self
        if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            self[0], self[1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()


def warm_up_norms(model: nn.Module) -> None:
    """Before a training batch. The first batches are plainly averaged, which forgets the statistics' first values.

    The first layers' variance is about 0.005, so a start at 1 would spoil a model for some hundreds of steps.
    """
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    momentum = max(_MOMENTUM, 1 / (1 + int(norms[0].get_buffer("num_batches_tracked"))))
    for norm in norms:
        norm.momentum = momentum


class C2f(nn.Module):
    """Half of the channels pass through a chain of bottlenecks, and every stage of that reaches the output."""

    def __init__(self, inputs: int, outputs: int, repeats: int, residual: bool) -> None:
        super().__init__()
        half, self.residual = outputs // 2, residual
        self.enter, self.leave = Conv(inputs, outputs), Conv((2 + repeats) * half, outputs)
        self.chain = nn.ModuleList(nn.Sequential(Conv(half, half, 3), Conv(half, half, 3)) for _ in range(repeats))

    def forward(self, x: Tensor) -> Tensor:
        pieces = [self.enter(x)]
        x = pieces[0].chunk(2, 1)[1].contiguous(memory_format=torch.channels_last)
        for bottleneck in self.chain:
            x = x + bottleneck(x) if self.residual else bottleneck(x)
            pieces.append(x)
        return self.leave(torch.cat(pieces, 1))


class PyramidPooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter, self.leave = Conv(width, width // 2), Conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        pieces = [self.enter(x)]
        for _ in range(3):
            pieces.append(functional.max_pool2d(pieces[-1], 5, 1, 2))
        return self.leave(torch.cat(pieces, 1))


class Trunk(nn.Module):
    def __init__(self, scale: str) -> None:
        super().__init__()
        depth, width, most = _SCALES[scale]
        c2, c4, c8, c16, c32 = (8 * math.ceil(min(c, most) * width / 8) for c in (64, 128, 256, 512, 1024))
        short, long = (max(round(repeats * depth), 1) for repeats in (3, 6))

        def stage(inputs: int, outputs: int, repeats: int) -> nn.Sequential:
            return nn.Sequential(Conv(inputs, outputs, 3, 2), C2f(outputs, outputs, repeats, True))

        self.widths = {4: c4, 8: c8, 16: c16, 32: c32}
        self.to_8 = nn.Sequential(Conv(3, c2, 3, 2), stage(c2, c4, short), stage(c4, c8, long))
        self.to_16 = stage(c8, c16, long)
        self.to_32 = nn.Sequential(stage(c16, c32, short), PyramidPooling(c32))
        self.up_16, self.up_8 = C2f(c32 + c16, c16, short, False), C2f(c16 + c8, c8, short, False)
        self.halve_8, self.down_16 = Conv(c8, c8, 3, 2), C2f(c8 + c16, c16, short, False)
        self.halve_16, self.down_32 = Conv(c16, c16, 3, 2), C2f(c16 + c32, c32, short, False)

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        """By stride."""
        stem, to_4, to_8 = self.to_8
        at_4 = to_4(stem(images))
        at_8 = to_8(at_4)
        at_16 = self.to_16(at_8)
        at_32 = self.to_32(at_16)
        at_16 = self.up_16(torch.cat([functional.interpolate(at_32, scale_factor=2), at_16], 1))
        at_8 = self.up_8(torch.cat([functional.interpolate(at_16, scale_factor=2), at_8], 1))
        at_16 = self.down_16(torch.cat([self.halve_8(at_8), at_16], 1))
        at_32 = self.down_32(torch.cat([self.halve_16(at_16), at_32], 1))
        return {4: at_4, 8: at_8, 16: at_16, 32: at_32}
