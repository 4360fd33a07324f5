"""The sizes of a MASt3R or DUSt3R network."""

import math
from dataclasses import dataclass

# The released networks are 1024 wide and 24 deep.
_RANGES = {
    "enc_embed_dim": (4, 4096),
    "enc_depth": (1, 64),
    "enc_num_heads": (1, 1024),
    "dec_embed_dim": (4, 4096),
    "dec_depth": (10, 64),
    "dec_num_heads": (1, 1024),
    "desc_dim": (0, 256),
}


@dataclass(frozen=True)
class Mast3rConfig:
    """The defaults are the released MASt3R. With `desc_dim=0` it is the released DUSt3R."""

    enc_embed_dim: int = 1024
    enc_depth: int = 24
    enc_num_heads: int = 16
    dec_embed_dim: int = 768
    dec_depth: int = 12
    dec_num_heads: int = 12
    rope_base: float = 100.0
    conf_range: tuple[float, float] = (1.0, math.inf)
    desc_dim: int = 24
    desc_conf_range: tuple[float, float] | None = (0.0, math.inf)  # None: descriptors share the points' confidence.

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if type(value) is not int or not low <= value <= high:
                raise ValueError(f"{name} is {value!r:.60}, but must be a whole number from {low} to {high}")
        for width, heads in (self.enc_embed_dim, self.enc_num_heads), (self.dec_embed_dim, self.dec_num_heads):
            if width % (4 * heads):
                raise ValueError(f"a width of {width} does not split into {heads} heads of a multiple of 4 channels")
        if not 1 <= self.rope_base <= 1e9:
            raise ValueError(f"the RoPE base is {self.rope_base}, but must be from 1 to 1e9")
        for bounds in self.conf_range, self.desc_conf_range:
            if bounds is not None and not 0 <= bounds[0] < bounds[1]:
                raise ValueError(f"the confidence range {bounds} must rise from a bound of at least 0")

    @property
    def hooks(self) -> tuple[int, ...]:
        """The trunk's levels that the heads read: 0 is the encoder's output, and n is decoder layer n."""
        return 0, self.dec_depth // 2, 3 * self.dec_depth // 4, self.dec_depth

    @property
    def hook_widths(self) -> tuple[int, ...]:
        return self.enc_embed_dim, *[self.dec_embed_dim] * 3
