"""Which samples each step sees. That depends only on the seed and the step's number, in any process."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from robot.errors import InputError
from sst import processes
from sst.settings import RunSettings

Gather = Callable[[np.ndarray], Mapping[str, Tensor]]  # From the samples' numbers to a batch.


@dataclass(frozen=True)
class MixedIn:
    """A second set of samples, numbered after the first, that fills a fixed share of the places."""

    samples: int = 0
    share: float = 0.0


@dataclass(frozen=True)
class Finale:
    """Another way to gather, for a share of the steps at the end."""

    gather: Gather
    share: float


class Batches(Dataset):
    """Item n is the list of this process's batches that follows n steps. `own` are their numbers within a step."""

    def __init__(
        self, gather: Gather, samples: int, mixed_in: MixedIn, settings: RunSettings, finale: Finale | None = None
    ) -> None:
        self.finale = finale or Finale(gather, 0.0)
        self.gather, self.share, self.seed = gather, mixed_in.share, settings.seed
        self.main, self.second = _Shuffle(samples, self.seed, 0), _Shuffle(mixed_in.samples, self.seed, 1)
        self.per_step = settings.accumulate * settings.batch_size
        self.parts = math.lcm(settings.accumulate, processes.count())
        if self.per_step % self.parts:
            raise InputError(
                f"{processes.count()} processes cannot share a step's {self.per_step} samples equally. "
                f"Make --batch-size or --accumulate a multiple of {processes.count()}."
            )
        self.own = processes.own_share(range(self.parts))
        self.steps = settings.steps or math.ceil(settings.epochs * samples / (self.per_step * (1 - self.share)))

    def __getitem__(self, done: int) -> list[Mapping[str, Tensor]]:
        samples = np.array([self._sample(place) for place in range(done * self.per_step, (done + 1) * self.per_step)])
        gather = self.gather if done < self.steps * (1 - self.finale.share) else self.finale.gather
        batches = []
        for part in self.own:
            seed_torch(self.seed, done, 0, part)
            batches.append(gather(samples.reshape(self.parts, -1)[part]))
        return batches

    def _sample(self, place: int) -> int:
        mixed_in = int(place * self.share)
        if int((place + 1) * self.share) > mixed_in:
            return self.main.samples + self.second[mixed_in]
        return self.main[place - mixed_in]


class _Shuffle:
    """An endless order of the samples. Each epoch is a new shuffle, and a batch may span two."""

    def __init__(self, samples: int, seed: int, stream: int) -> None:
        self.samples, self.seed, self.stream = samples, seed, stream
        self.epoch, self.order = -1, np.empty(0, int)

    def __getitem__(self, position: int) -> int:
        epoch, place = divmod(position, self.samples)
        if epoch != self.epoch:
            rng = np.random.default_rng([self.seed, epoch, self.stream])
            self.epoch, self.order = epoch, rng.permutation(self.samples)
        return self.order[place]


def seed_torch(*keys: int) -> None:
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)  # `torch.manual_seed` also records a stack trace, which is slow.
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
