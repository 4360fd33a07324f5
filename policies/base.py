"""What every policy offers. Batches hold normalised numbers; units belong to the caller."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from torch import Tensor, nn

Batch = Mapping[str, Tensor]


class Policy(nn.Module, ABC):
    """A batch has the geometry's features and `state`, (B, state width).

    For the loss it also has `actions`, (B, steps, action width), and `valid`, a boolean of the same shape that is
    false past an episode's end and wherever the motion is not to be imitated.
    """

    @abstractmethod
    def predict(self, batch: Batch) -> Tensor:
        """A chunk of actions, (B, steps, action width)."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...
