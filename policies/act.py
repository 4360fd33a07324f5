"""ACT (Zhao et al., 2023): a transformer over ResNet features, trained as a CVAE. With wrist cameras it is SRT."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.base import Batch, Policy, Sizes, valid_mean
from policies.positions import sines
from policies.settings import ACTSettings
from policies.vision import Vision


def _image_codes(rows: int, columns: int, width: int, device: torch.device) -> Tensor:
    """DETR's, (rows * columns, width): each side spans a full turn, whatever its length."""
    sides = (torch.arange(1, n + 1, device=device) * (2 * math.pi / n) for n in (rows, columns))
    return torch.cat([sines(side, width // 2) for side in torch.meshgrid(*sides, indexing="ij")], -1).flatten(0, 1)


class _Attention(nn.Module):
    """With its residual and norm. Positions join the queries and the keys, never the values."""

    def __init__(self, settings: ACTSettings) -> None:
        super().__init__()
        width, self.heads, self.dropout = settings.width, settings.heads, settings.dropout
        self.query, self.value, self.out = (nn.Linear(width, width) for _ in range(3))
        self.key = nn.Linear(width, width, bias=False)  # A bias would cancel in the softmax.
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, places: Tensor, seen: Tensor, seen_places: Tensor, mask: Tensor | None) -> Tensor:
        projected = self.query(x + places), self.key(seen + seen_places), self.value(seen)
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in projected)
        dropout = self.dropout if self.training else 0.0
        attended = F.scaled_dot_product_attention(query, key, value, mask, dropout).transpose(1, 2).flatten(2)
        return self.norm(x + F.dropout(self.out(attended), dropout))


class _Layer(nn.Module):
    def __init__(self, settings: ACTSettings, decodes: bool = False) -> None:
        super().__init__()
        self.own = _Attention(settings)
        self.cross = _Attention(settings) if decodes else None
        self.mlp = nn.Sequential(
            nn.Linear(settings.width, settings.feed_forward),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(settings.feed_forward, settings.width),
            nn.Dropout(settings.dropout),
        )
        self.norm = nn.LayerNorm(settings.width)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.xavier_uniform_(parameter)

    def forward(self, x: Tensor, places: Tensor, *memory: Tensor, mask: Tensor | None = None) -> Tensor:
        """A decoder's `memory` is the encoder's tokens and their places."""
        x = self.own(x, places, x, places, mask)
        if self.cross is not None:
            x = self.cross(x, places, *memory, None)
        return self.norm(x + self.mlp(x))


class _StyleEncoder(nn.Module):
    """The CVAE's encoder: what the demonstrated chunk says of the latent."""

    def __init__(self, settings: ACTSettings, sizes: Sizes) -> None:
        super().__init__()
        self.summary = nn.Parameter(torch.randn(1, 1, settings.width))
        self.state = nn.Linear(sizes.state_width, settings.width) if settings.proprioception else None
        self.actions = nn.Linear(sizes.action_width, settings.width)
        self.layers = nn.ModuleList(_Layer(settings) for _ in range(settings.style_layers))
        self.head = nn.Linear(settings.width, 2 * settings.latent)
        # Starting at the prior keeps the divergence from drowning the actions' gradient under clipping.
        nn.init.normal_(self.head.weight, std=1e-3)
        nn.init.zeros_(self.head.bias)

    def forward(self, batch: Batch) -> tuple[Tensor, ...]:
        """The latent's mean and log variance."""
        actions, valid = self.actions(batch["actions"] * batch["valid"]), batch["valid"].any(-1)
        state = [] if self.state is None else [self.state(batch["state"])[:, None]]
        x = torch.cat([self.summary.expand(len(actions), -1, -1), *state, actions], 1)
        places = sines(torch.arange(x.shape[1], device=x.device), x.shape[2])
        mask = F.pad(valid, (1 + len(state), 0), value=True)[:, None, None]
        for layer in self.layers:
            x = layer(x, places, mask=mask)
        return self.head(x[:, 0]).float().chunk(2, -1)


class ACTPolicy(Policy):
    def __init__(self, settings: ACTSettings, sizes: Sizes) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.vision = Vision(settings.vision, sizes.cameras)
        self.project = nn.Linear(self.vision.width, width)
        # Without these, exchanging the eyes would change nothing, and so would turning depth inside out.
        self.camera_codes = nn.Parameter(0.5 * torch.randn(sizes.cameras, 1, width))
        self.style = _StyleEncoder(settings, sizes)
        self.latent = nn.Linear(settings.latent, width)
        self.state = nn.Linear(sizes.state_width, width) if settings.proprioception else None
        self.fact_places = nn.Parameter(torch.randn(1 + settings.proprioception, width))
        self.encoder = nn.ModuleList(_Layer(settings) for _ in range(settings.encoder_layers))
        self.queries = nn.Parameter(torch.randn(sizes.steps, width))
        self.decoder = nn.ModuleList(_Layer(settings, decodes=True) for _ in range(settings.layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, sizes.action_width))

    def load_pretrained(self) -> None:
        self.vision.load_pretrained()

    def predict(self, batch: Batch) -> Tensor:
        return self._decode(batch, self.queries.new_zeros(len(batch["images"]), self.settings.latent))

    def loss(self, batch: Batch) -> Tensor:
        mean, log_variance = self.style(batch)
        actions = self._decode(batch, mean + (log_variance / 2).exp() * torch.randn_like(mean))
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2
        return valid_mean((actions - batch["actions"]).abs(), batch) + self.settings.kl_weight * divergence

    def _decode(self, batch: Batch, latent: Tensor) -> Tensor:
        maps = self.vision(batch["images"])
        _, cameras, _, rows, columns = maps.shape
        tokens = self.project(maps.flatten(3).mT) + self.camera_codes
        facts = [self.latent(latent), *([] if self.state is None else [self.state(batch["state"])])]
        memory = torch.cat([torch.stack(facts, 1), tokens.flatten(1, 2)], 1)
        codes = _image_codes(rows, columns, self.settings.width, maps.device)
        places = torch.cat([self.fact_places, codes.repeat(cameras, 1)])
        for layer in self.encoder:
            memory = layer(memory, places)
        x = self.queries.expand(len(memory), -1, -1)  # From zeros, the first self-attention would have nothing to do.
        for layer in self.decoder:
            x = layer(x, self.queries, memory, places)
        return self.head(x)
