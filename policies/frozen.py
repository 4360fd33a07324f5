"""A copy of a trained network that only predicts, with its large matrices laid out once for the device."""

from copy import deepcopy
from itertools import chain
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.precision import runs_onednn, usual_precision
from policies.settings import Precision

M = TypeVar("M", bound=nn.Module)
LARGE = 1 << 16  # Weights. Smaller layers, among them those that read the state and write actions, gain nothing.


class _Float32(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(weight), bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


class _BFloat16(nn.Module):
    """Autocast would round the weight anew on every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = weight.bfloat16(), bias

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class _Int8(nn.Module):
    """Each output has a scale of its own, and so has each token."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        levels = 127 if torch.cpu._is_vnni_supported() else 63  # Without VNNI, two products must add up in 16 bits.
        self.scales = weight.abs().amax(1).clamp(min=1e-20) / levels
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)
        self.zeros, self.bias = (
            torch.zeros(len(weight), dtype=torch.long),
            weight.new_zeros(()) if bias is None else bias,
        )

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1]).float()
        steps = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp(min=1e-20) / 127
        codes = torch.addcmul(steps.new_tensor(128.5), rows, 1 / steps).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, products, steps, out=products).unflatten(0, x.shape[:-1])


_PRODUCTS = {"float32": _Float32, "bfloat16": _BFloat16, "int8": _Int8}


class _Windows(nn.Module):
    """A 1-D convolution as a product. Over a chunk's few steps, torch's own spends most of its time on the layout."""

    def __init__(self, conv: nn.Conv1d, precision: Precision) -> None:
        super().__init__()
        [self.kernel], [self.stride] = conv.kernel_size, conv.stride
        self.padding = self.kernel // 2 if isinstance(conv.padding, str) else conv.padding[0]
        self.product = _PRODUCTS[precision](conv.weight.detach().flatten(1), conv.bias)

    def forward(self, x: Tensor) -> Tensor:
        windows = F.pad(x, (self.padding, self.padding)).unfold(2, self.kernel, self.stride)
        return self.product(windows.transpose(1, 2).flatten(2)).mT


def frozen_copy(model: M, method: str, precision: Precision) -> M:
    """Its `method` computes in `precision`, on the model's present device. The small tensors stay shared."""
    tensors = list(chain(model.parameters(), model.buffers()))
    copy, device = deepcopy(model, {id(x): x for x in tensors}).eval(), tensors[0].device
    # With AVX2 alone, torch's usual float32 product is as quick as the packed one.
    products = precision != "float32" or (runs_onednn(device) and torch.cpu._is_avx512_supported())
    for parent in list(copy.modules()):
        if fold_norms := getattr(parent, "fold_norms", None):
            fold_norms()
        for name, layer in list(parent.named_children()):
            if type(layer) is nn.Linear and layer.weight.numel() >= LARGE and products:
                setattr(parent, name, _PRODUCTS[precision](layer.weight.detach(), layer.bias))
            elif type(layer) is nn.Conv1d and layer.weight.numel() >= LARGE and (products or runs_onednn(device)):
                setattr(parent, name, _Windows(layer, precision))
    mixed = precision == "bfloat16" or (precision == "int8" and usual_precision(device) == "bfloat16")
    autocast = torch.autocast(device.type, torch.bfloat16, enabled=mixed, cache_enabled=False)
    setattr(copy, method, torch.no_grad()(autocast(getattr(copy, method))))
    return copy
