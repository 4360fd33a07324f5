"""Reduced precision, where the hardware gains from it."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def fast_dtype(device: torch.device | str) -> torch.dtype:
    """bfloat16 where the device has instructions for it; elsewhere it is emulated, and slower than float32."""
    device = torch.device(device)
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return torch.bfloat16 if native else torch.float32


class CastOnceLinear(nn.Linear):
    """Keeps the reduced copy of a frozen weight, which autocast would make anew on every call.

    The float32 weight stays the one that is saved and trained.
    """

    _cast: tuple[tuple[object, ...], Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        weight: Tensor = self.weight
        if weight.requires_grad:
            self._cast = None
        elif torch.is_autocast_enabled(x.device.type) and not torch.is_grad_enabled():
            dtype = torch.get_autocast_dtype(x.device.type)
            # Moving or reloading the weight changes this key. Inference tensors have no version.
            key = (dtype, weight.device, weight.data_ptr(), weight.is_inference() or weight._version)
            if self._cast is None or self._cast[0] != key:
                self._cast = key, weight.to(dtype)
            weight = self._cast[1]
        return functional.linear(x, weight, self.bias)
