"""The Spatial Surgical Transformer: one learned query a future step reads a frozen geometry's features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from policies.base import Batch, Policy
from policies.connector import Connector
from policies.landmarks import Landmarks
from policies.settings import SSTSettings

_SPREAD_COST = 0.01  # Without it the heat maps stay diffuse, and average the tool with the tissue around it.


class SSTPolicy(Policy):
    def __init__(
        self,
        settings: SSTSettings,
        *,
        level_widths: Sequence[int],
        detail_width: int,
        state_width: int,
        action_width: int,
        steps: int,
    ) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        self.connector = Connector(level_widths, settings.level_width, width)
        self.landmarks = Landmarks(detail_width, settings.landmarks) if settings.landmarks else None
        self.context = nn.Sequential(
            nn.Linear(state_width + (self.landmarks.width if self.landmarks else 0), width),
            nn.GELU(),
            nn.Linear(width, width),
        )
        self.queries = nn.Parameter(0.1 * torch.randn(steps, width))
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(width, settings.heads, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(settings.layers)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, action_width))

    def predict(self, batch: Batch) -> Tensor:
        return self._decode(batch)[0]

    def loss(self, batch: Batch) -> Tensor:
        actions, spread = self._decode(batch)
        error = actions - batch["actions"]
        cost = error.square() if self.settings.loss == "mse" else error.abs()
        return (cost * batch["valid"]).sum() / batch["valid"].sum().clamp(min=1) + _SPREAD_COST * spread

    def _decode(self, batch: Batch) -> tuple[Tensor, Tensor | float]:
        """The actions, and the landmarks' mean spread."""
        facts, spread = batch["state"], 0.0
        if self.landmarks is not None:
            landmarks, spreads = self.landmarks(batch["detail"], batch["points"])
            facts, spread = torch.cat([facts, landmarks], 1), spreads.mean()
        memory = context = self.context(facts)[:, None]
        if not self.training or torch.rand(()) >= self.settings.token_dropout:
            memory = torch.cat([context, self.connector(batch["tokens"])], 1)
        x = self.queries + context
        for layer in self.layers:
            x = layer(x, memory)
        return self.head(x), spread
