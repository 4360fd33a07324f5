"""The connectors: several token levels in, one set of decoder tokens out."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def grid_codes(rows: int, columns: int, width: int, device: torch.device) -> Tensor:
    """Fixed 2-D sine codes, (rows, columns, width): the first half tells the row, the second the column."""
    frequencies = 100.0 ** -(torch.arange(width // 4, device=device) / (width // 4))
    y, x = torch.meshgrid(torch.arange(rows, device=device), torch.arange(columns, device=device), indexing="ij")
    y, x = y[..., None] * frequencies, x[..., None] * frequencies
    return torch.cat([y.sin(), y.cos(), x.sin(), x.cos()], -1)


class MSFC(nn.Module):
    """The multi-level spatial feature connector, which fuses the levels of each place into one token."""

    def __init__(self, level_widths: Sequence[int], level_width: int, width: int) -> None:
        super().__init__()
        self.level_widths = list(level_widths)
        # MASt3R's middle levels are not normalised, and are far larger or smaller than the others.
        self.levels = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(n, elementwise_affine=False), nn.Linear(n, level_width)) for n in level_widths
        )
        self.fuse = nn.Sequential(nn.Linear(level_width * len(level_widths), width), nn.GELU(), nn.Linear(width, width))

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, rows, columns, sum of level widths) to (B, rows * columns, width)."""
        levels = tokens.split(self.level_widths, -1)
        fused = self.fuse(torch.cat([project(x.float()) for project, x in zip(self.levels, levels, strict=True)], -1))
        _, rows, columns, width = fused.shape
        return (fused + grid_codes(rows, columns, width, fused.device)).flatten(1, 2)


class MSC(nn.Module):
    """Keeps the levels apart: each has a connector and tokens of its own."""

    def __init__(self, level_widths: Sequence[int], level_width: int, width: int) -> None:
        super().__init__()
        self.level_widths = list(level_widths)
        self.levels = nn.ModuleList(MSFC([n], level_width, width) for n in level_widths)

    def forward(self, tokens: Tensor) -> Tensor:
        levels = tokens.split(self.level_widths, -1)
        return torch.cat([connect(x) for connect, x in zip(self.levels, levels, strict=True)], 1)


class LFC(MSFC):
    """Takes the last level alone, through as many channels as MSFC gives them all."""

    def __init__(self, level_widths: Sequence[int], level_width: int, width: int) -> None:
        super().__init__(level_widths[-1:], level_width * len(level_widths), width)

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens[..., -self.level_widths[0] :])


CONNECTORS = {"msfc": MSFC, "msc": MSC, "lfc": LFC}
