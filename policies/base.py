"""What every policy offers. Batches hold normalised numbers; units belong to the caller."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor, nn

Batch = Mapping[str, Tensor]


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """What the demonstrations and the geometry decide of a network."""

    steps: int
    state_width: int
    action_width: int
    cameras: int = 2
    level_widths: tuple[int, ...] = ()
    detail_width: int = 0
    tools: tuple[int, int] = (0, 0)  # How many tokens the instruments give, and their width.


class Policy(nn.Module, ABC):
    """Made from its `PolicySettings` and `Sizes`, without reading any file or the network.

    A batch has `state`, (B, state width), and either the geometry's features or `images`, uint8 RGB of the shape
    (B, frames * cameras, H, W, 3): the oldest frame first, and in each the left eye, the right, then any wrist cameras.
    For a policy that reads keypoints it has `tools`, (B, arms, width), which are zero where nothing is detected.

    For the loss it also has `actions`, (B, steps, action width), and `valid`, a boolean of the same shape that is
    false past an episode's end and wherever the motion is not to be imitated.
    """

    autocast = True  # Whether it may compute in a reduced precision.

    def load_pretrained(self) -> None:
        """Called before training, and never for a checkpoint."""

    def reset(self) -> None:
        """Makes the predictions that follow repeatable."""

    @abstractmethod
    def predict(self, batch: Batch) -> Tensor:
        """A chunk of actions, (B, steps, action width)."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...


def valid_mean(cost: Tensor, batch: Batch) -> Tensor:
    """The mean of each action's cost, over those that are to be imitated."""
    return (cost * batch["valid"]).sum() / batch["valid"].sum().clamp(min=1)
