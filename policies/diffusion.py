"""Diffusion Policy (Chi et al., 2023): a 1-D U-Net turns noise into a chunk, given a few points of each image."""

from itertools import pairwise

import torch
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from diffusers.schedulers.scheduling_ddpm import DDPMScheduler
from torch import Tensor, nn
from torch.nn import functional as F

from policies.base import Batch, Policy, Sizes, valid_mean
from policies.positions import sines
from policies.settings import DiffusionSettings
from policies.vision import Vision

_LEVEL_WIDTH = 128  # Of the noise level's embedding.
_KERNEL, _GROUPS = 5, 8


class _SpatialSoftmax(nn.Module):
    """Where each of a few heat maps has its centre, and features of those places."""

    def __init__(self, channels: int, points: int) -> None:
        super().__init__()
        self.scores = nn.Conv2d(channels, points, 1, bias=False)  # A bias would cancel in the softmax.
        self.features = nn.Linear(2 * points, 2 * points)

    def forward(self, maps: Tensor) -> Tensor:
        heat = self.scores(maps).flatten(2).float().softmax(-1)
        places = torch.cartesian_prod(*(torch.linspace(-1, 1, n, device=maps.device) for n in maps.shape[2:]))
        with torch.autocast(maps.device.type, enabled=False):
            return self.features((heat @ places).flatten(1)).relu()


def _convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv1d(inputs, outputs, _KERNEL, padding="same"), nn.GroupNorm(_GROUPS, outputs), nn.Mish())


class _Block(nn.Module):
    """Two convolutions, between which the condition scales and shifts each channel (FiLM)."""

    def __init__(self, inputs: int, outputs: int, condition: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(inputs, outputs), _convolution(outputs, outputs)
        self.film = nn.Linear(condition, 2 * outputs)
        self.skip = nn.Identity() if inputs == outputs else nn.Conv1d(inputs, outputs, 1)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.film(condition)[..., None].chunk(2, 1)
        return self.second(scale * self.first(x) + shift) + self.skip(x)


class _Level(nn.Module):
    def __init__(self, inputs: int, outputs: int, condition: int) -> None:
        super().__init__()
        self.first, self.second = _Block(inputs, outputs, condition), _Block(outputs, outputs, condition)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        return self.second(self.first(x, condition), condition)


class _UNet(nn.Module):
    def __init__(self, action_width: int, widths: tuple[int, ...], observed: int) -> None:
        super().__init__()
        self.noise_level = nn.Sequential(
            nn.Linear(_LEVEL_WIDTH, 4 * _LEVEL_WIDTH), nn.Mish(), nn.Linear(4 * _LEVEL_WIDTH, _LEVEL_WIDTH)
        )
        condition, rising = _LEVEL_WIDTH + observed, list(pairwise(widths[::-1]))
        self.down = nn.ModuleList(_Level(a, b, condition) for a, b in pairwise((action_width, *widths)))
        self.halve = nn.ModuleList([nn.Identity(), *(nn.Conv1d(n, n, 3, 2, 1) for n in widths[:-1])])
        self.middle = _Level(widths[-1], widths[-1], condition)
        self.up = nn.ModuleList(_Level(2 * a, b, condition) for a, b in rising)
        self.lengthen = nn.ModuleList(nn.ConvTranspose1d(b, b, 4, 2, 1) for _, b in rising)
        self.head = nn.Sequential(_convolution(widths[0], widths[0]), nn.Conv1d(widths[0], action_width, 1))

    def forward(self, chunks: Tensor, levels: Tensor, observed: Tensor) -> Tensor:
        """`chunks` are (B, steps, action width), of any length."""
        condition = F.mish(torch.cat([self.noise_level(sines(levels, _LEVEL_WIDTH)), observed], 1))
        steps, skips = chunks.shape[1], []
        x = F.pad(chunks.mT, (0, -steps % 2 ** len(self.up)))
        for halve, level in zip(self.halve, self.down, strict=True):
            skips.append(x := level(halve(x), condition))
        x = self.middle(x, condition)
        for level, lengthen in zip(self.up, self.lengthen, strict=True):
            x = lengthen(level(torch.cat([x, skips.pop()], 1), condition))
        return self.head(x).mT[:, :steps]


class DiffusionPolicy(Policy):
    def __init__(self, settings: DiffusionSettings, sizes: Sizes) -> None:
        super().__init__()
        self.settings, self.sizes = settings, sizes
        self.vision = Vision(settings.vision, sizes.cameras)
        self.pools = nn.ModuleList(
            _SpatialSoftmax(self.vision.width, settings.spatial_points) for _ in self.vision.trunks
        )
        observed = settings.observed_steps * sizes.cameras * 2 * settings.spatial_points + sizes.state_width
        self.unet = _UNet(sizes.action_width, settings.widths, observed)
        self.ddpm = DDPMScheduler(
            settings.noise_steps, beta_schedule="squaredcos_cap_v2", prediction_type=settings.target
        )
        self.sampler = (DDIMScheduler if settings.sampler == "ddim" else DDPMScheduler).from_config(self.ddpm.config)
        self.sampler.set_timesteps(settings.sampling_steps)
        self.reset()

    def load_pretrained(self) -> None:
        self.vision.load_pretrained()

    def reset(self) -> None:
        self._noise = torch.Generator().manual_seed(0)

    def predict(self, batch: Batch) -> Tensor:
        observed, shape = self._observed(batch), (self.sizes.steps, self.sizes.action_width)
        x = torch.stack([torch.randn(shape, generator=self._noise) for _ in observed]).to(observed.device)
        for level in self.sampler.timesteps:
            output = self.unet(x, level.expand(len(x)).to(x.device), observed)
            x = self.sampler.step(output, level, x, generator=self._noise).prev_sample
        return x

    def loss(self, batch: Batch) -> Tensor:
        clean = batch["actions"] * batch["valid"]
        noise = torch.randn_like(clean)
        levels = torch.randint(self.settings.noise_steps, (len(clean),), device=clean.device)
        output = self.unet(self.ddpm.add_noise(clean, noise, levels), levels, self._observed(batch))
        return valid_mean((output - (noise if self.settings.target == "epsilon" else clean)).square(), batch)

    def _observed(self, batch: Batch) -> Tensor:
        maps = self.vision(batch["images"]).flatten(0, 1).unflatten(0, (-1, len(self.pools)))
        points = torch.stack([pool(maps[:, i]) for i, pool in enumerate(self.pools)], 1)
        return torch.cat([points.view(len(batch["state"]), -1), batch["state"]], 1)
