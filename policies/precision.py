"""The precisions from which a device gains."""

import torch

from policies.settings import Precision


def fast_dtype(device: torch.device | str) -> torch.dtype:
    """bfloat16 where the device has instructions for it; elsewhere it is emulated, and slower than float32."""
    device = torch.device(device)
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return torch.bfloat16 if native else torch.float32


def usual_precision(device: torch.device) -> Precision:
    return "bfloat16" if fast_dtype(device) == torch.bfloat16 else "float32"


def runs_onednn(device: torch.device) -> bool:
    """Its packed and integer products are for x86 processors."""
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()


def is_fast(precision: Precision, device: torch.device) -> bool:
    return runs_onednn(device) if precision == "int8" else precision in ("float32", usual_precision(device))
