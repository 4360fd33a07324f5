"""The original transformer's position codes."""

import torch
from torch import Tensor


def sines(places: Tensor, width: int) -> Tensor:
    """(...) to (..., width)."""
    angles = places[..., None] * 10000.0 ** -(torch.arange(width // 2, device=places.device) / (width // 2))
    return torch.cat([angles.sin(), angles.cos()], -1)
