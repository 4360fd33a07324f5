"""The shared encoder, and the two decoders that read each other's view."""

from functools import partial
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from policies.geometry.base import PATCH
from policies.geometry.blocks import DecoderBlock, EncoderBlock, Norm, Rope
from policies.geometry.mast3r.config import Mast3rConfig


class Trunk(nn.Module):
    gradient_checkpointing = False  # Whether a block's activations are computed again in the backward pass, not kept.

    def __init__(self, config: Mast3rConfig) -> None:
        super().__init__()
        self.config = config
        encoder, decoder = config.enc_embed_dim, config.dec_embed_dim
        self.mask_token = nn.Parameter(torch.zeros(1, 1, decoder))  # Stored, but never read.
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, encoder, PATCH, PATCH)})
        self.enc_blocks = nn.ModuleList(EncoderBlock(encoder) for _ in range(config.enc_depth))
        self.enc_norm = Norm(encoder)
        self.decoder_embed = nn.Linear(encoder, decoder)
        self.dec_blocks = nn.ModuleList(DecoderBlock(decoder) for _ in range(config.dec_depth))
        self.dec_blocks2 = nn.ModuleList(DecoderBlock(decoder) for _ in range(config.dec_depth))
        self.dec_norm = Norm(decoder)

    def levels(self, left: Tensor, right: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """For each view, the encoder's output and then each decoder layer's, as (B, rows, columns, channels).

        The residual streams, and so the results, are float32 under autocast too.
        """
        if left.shape != right.shape or left.shape[1] % PATCH or left.shape[2] % PATCH:
            raise ValueError(f"The images must be equal in size, in multiples of {PATCH}: {left.shape}, {right.shape}")
        config = self.config
        rows, columns = left.shape[1] // PATCH, left.shape[2] // PATCH
        positions = partial(Rope, rows, columns, base=config.rope_base, device=left.device)

        images = rearrange(torch.cat([left, right]), "b h w c -> b c h w") / 127.5 - 1
        with torch.autocast(left.device.type, enabled=False):
            x = rearrange(self.patch_embed["proj"](images), "b c h w -> b (h w) c")
        rope = positions(config.enc_embed_dim // config.enc_num_heads)
        for block in self.enc_blocks:
            x = self._run(block, x, rope)
        x = self.enc_norm(x)
        levels = [x.chunk(2)]

        one, two = self.decoder_embed(x).float().chunk(2)
        rope = positions(config.dec_embed_dim // config.dec_num_heads)
        for block_one, block_two in zip(self.dec_blocks, self.dec_blocks2, strict=True):
            one, two = self._run(block_one, one, two, rope), self._run(block_two, two, one, rope)
            levels.append((one, two))
        levels[-1] = self.dec_norm(one), self.dec_norm(two)
        first, second = ([level[view].unflatten(1, (rows, columns)) for level in levels] for view in (0, 1))
        return first, second

    def _run(self, block: nn.Module, *inputs: object) -> Any:
        if self.gradient_checkpointing and torch.is_grad_enabled():
            return checkpoint(block, *inputs, use_reentrant=False)
        return block(*inputs)
