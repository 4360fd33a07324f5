"""Tokens in a tenth of the space: each level's principal components, rounded to four bits."""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

_LEVELS = 7  # Either side of zero.


def narrowed_widths(level_widths: Sequence[int], channels: int | None) -> tuple[int, ...]:
    return tuple(min(width, channels or width) for width in level_widths)


def _normalised(tokens: Tensor, widths: Sequence[int]) -> list[Tensor]:
    return [F.layer_norm(level.float(), level.shape[-1:]) for level in tokens.split(list(widths), -1)]


def fit_narrowing(batches: Iterable[Tensor], level_widths: Sequence[int], channels: int) -> dict[str, Tensor]:
    """From (..., sum of level widths) tokens, each level's `mean<n>` and `basis<n>`."""
    levels = zip(*(_normalised(tokens.flatten(0, -2).cpu(), level_widths) for tokens in batches), strict=True)
    narrowing: dict[str, Tensor] = {}
    for n, tokens in enumerate(map(torch.cat, levels)):
        variances, directions = (x.flip(-1)[..., :channels] for x in torch.linalg.eigh(tokens.T.double().cov()))
        # Half whitened: the first components still get the finest steps, and the last are not rounded to nothing.
        basis = directions * variances.clamp(min=1e-6 * float(variances[0]) + 1e-12) ** -0.25
        narrowing |= {f"mean{n}": tokens.mean(0), f"basis{n}": basis.float().contiguous()}
    return narrowing


def narrow(tokens: Tensor, narrowing: Mapping[str, Tensor]) -> Tensor:
    """To uint8, two components a byte. Each token fills the range, since a connector normalises it anyway."""
    widths, codes = [len(narrowing[f"mean{n}"]) for n in range(len(narrowing) // 2)], []
    for n, level in enumerate(_normalised(tokens, widths)):
        components = (level - narrowing[f"mean{n}"]) @ narrowing[f"basis{n}"]
        codes.append(components * (_LEVELS / components.abs().amax(-1, keepdim=True).clamp(min=1e-12)))
    high, low = (torch.cat(codes, -1).round() + _LEVELS).to(torch.uint8).chunk(2, -1)
    return high << 4 | low


def unpack(codes: Tensor) -> Tensor:
    """The levels' components, side by side."""
    return torch.cat([codes >> 4, codes & 15], -1).float() - _LEVELS
