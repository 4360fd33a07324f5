"""Pre-norm transformer blocks with rotary positions. Their attribute names are those of MASt3R's checkpoints."""

from functools import partial

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

Norm = partial(nn.LayerNorm, eps=1e-6)


class Rope:
    """Rotary positions on a grid: the row turns the first half of a head's channels, and the column the second."""

    def __init__(self, rows: int, columns: int, head_width: int, base: float, device: torch.device) -> None:
        steps = partial(torch.arange, dtype=torch.float32, device=device)
        quarter = head_width // 4
        angles = torch.cartesian_prod(steps(rows), steps(columns))[..., None] * base ** (-steps(quarter) / quarter)
        self.head_width = head_width
        self.cos, self.sin = angles.cos(), angles.sin()  # (tokens, 2, quarter)

    def __call__(self, x: Tensor) -> Tensor:
        a, b = x.unflatten(-1, (2, 2, -1)).unbind(-2)
        return torch.stack([a * self.cos - b * self.sin, a * self.sin + b * self.cos], -2).flatten(-3).to(x.dtype)


def attend(q: Tensor, k: Tensor, v: Tensor, rope: Rope) -> Tensor:
    q, k, v = (rearrange(x, "b n (heads d) -> b heads n d", d=rope.head_width) for x in (q, k, v))
    return rearrange(functional.scaled_dot_product_attention(rope(q), rope(k), v), "b heads n d -> b n (heads d)")


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, x: Tensor, rope: Rope) -> Tensor:
        q, k, v = self.qkv(x).chunk(3, -1)
        return self.proj(attend(q, k, v, rope))


class CrossAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.projq, self.projk, self.projv, self.proj = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor, memory: Tensor, rope: Rope) -> Tensor:
        return self.proj(attend(self.projq(x), self.projk(memory), self.projv(memory), rope))


class Mlp(nn.Module):
    def __init__(self, width: int, out_width: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, out_width)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(x)))


class EncoderBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.attn = Norm(width), SelfAttention(width)
        self.norm2, self.mlp = Norm(width), Mlp(width, width)

    def forward(self, x: Tensor, rope: Rope) -> Tensor:
        x = x + self.attn(self.norm1(x), rope)
        return x + self.mlp(self.norm2(x))


class DecoderBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.attn = Norm(width), SelfAttention(width)
        self.norm2, self.norm_y, self.cross_attn = Norm(width), Norm(width), CrossAttention(width)
        self.norm3, self.mlp = Norm(width), Mlp(width, width)

    def forward(self, x: Tensor, other_view: Tensor, rope: Rope) -> Tensor:
        x = x + self.attn(self.norm1(x), rope)
        x = x + self.cross_attn(self.norm2(x), self.norm_y(other_view), rope)
        return x + self.mlp(self.norm3(x))
