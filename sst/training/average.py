"""An exponential moving average of a model's weights."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

_RAMP_STEPS = 2000


class Average:
    """Holds nothing, and does nothing, without a `decay`."""

    def __init__(self, weights: Mapping[str, Tensor], decay: float | None, power: float | None) -> None:
        self._decay, self._power = decay or 0.0, power
        self._live = {f"average:{name}": x.detach() for name, x in weights.items() if decay and x.is_floating_point()}
        self.tensors = {name: x.clone() for name, x in self._live.items()}

    def update(self, step: int) -> None:
        if self._power:
            decay = min(self._decay, 1 - (1 + step) ** -self._power)
        else:
            decay = self._decay * (1 - math.exp(-step / _RAMP_STEPS))
        if self._live:
            torch._foreach_lerp_(list(self.tensors.values()), list(self._live.values()), 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Within the block, the model has the averaged weights."""
        self._exchange()
        try:
            yield
        finally:
            self._exchange()

    @torch.no_grad()
    def _exchange(self) -> None:
        for name, x in self._live.items():
            held = x.clone()
            x.copy_(self.tensors[name])
            self.tensors[name].copy_(held)
