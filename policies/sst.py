"""The Spatial Surgical Transformer: one learned query a future step reads a frozen geometry's features."""

import torch
from torch import Tensor, nn

from policies.base import Batch, Policy, Sizes, valid_mean
from policies.connector import CONNECTORS
from policies.landmarks import Landmarks
from policies.narrowing import narrowed_widths, unpack
from policies.settings import SSTSettings

_SPREAD_COST = 0.01  # Without it the heat maps stay diffuse, and average the tool with the tissue around it.


class _ToolTokens(nn.Module):
    def __init__(self, arms: int, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.arms = dropout, nn.Parameter(0.1 * torch.randn(arms, width))
        self.embed = nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, tools: Tensor) -> Tensor:
        if self.training:  # Unscaled, unlike the usual dropout: a blank must look as a miss does.
            tools = tools * (torch.rand_like(tools[..., :1]) >= self.dropout)
        return self.arms + self.embed(tools)


class SSTPolicy(Policy):
    def __init__(self, settings: SSTSettings, sizes: Sizes) -> None:
        super().__init__()
        self.settings, self.autocast = settings, not settings.landmarks
        width = settings.width
        level_widths = narrowed_widths(sizes.level_widths, settings.token_channels)
        self.connector = CONNECTORS[settings.connector](level_widths, settings.level_width, width)
        count = settings.landmarks
        self.landmarks = Landmarks(sizes.detail_width, count, settings.landmark_looks) if count else None
        self.context = nn.Sequential(
            nn.Linear(sizes.state_width + (self.landmarks.width if self.landmarks else 0), width),
            nn.GELU(),
            nn.Linear(width, width),
        )
        self.queries = nn.Parameter(0.1 * torch.randn(sizes.steps, width))
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(width, settings.heads, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(settings.layers)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, sizes.action_width))
        self.tools = _ToolTokens(*sizes.tools, width, settings.keypoint_dropout) if settings.keypoints else None

    def predict(self, batch: Batch) -> Tensor:
        return self._decode(batch)[0]

    def loss(self, batch: Batch) -> Tensor:
        actions, spread = self._decode(batch)
        error = actions - batch["actions"]
        cost = error.square() if self.settings.loss == "mse" else error.abs()
        return valid_mean(cost, batch) + _SPREAD_COST * spread

    def _decode(self, batch: Batch) -> tuple[Tensor, Tensor | float]:
        """The actions, and the landmarks' mean spread."""
        facts, spread = batch["state"], 0.0
        if self.landmarks is not None:
            landmarks, spreads = self.landmarks(batch["detail"], batch["points"])
            facts, spread = torch.cat([facts, landmarks], 1), spreads.mean()
        memory = context = self.context(facts)[:, None]
        if not self.training or torch.rand(()) >= self.settings.token_dropout:
            tokens = unpack(batch["tokens"]) if self.settings.token_channels else batch["tokens"]
            memory = torch.cat([context, self.connector(tokens)], 1)
        if self.tools is not None:
            memory = torch.cat([memory, self.tools(batch["tools"])], 1)
        x = self.queries + context
        for layer in self.layers:
            x = layer(x, memory)
        return self.head(x), spread
