"""The one trainer, for any module with a `loss(batch)`.

A step's batch and random numbers depend only on the seed and the step's number, so resuming needs no more than the
weights, the optimiser's state and that number. With a budget of minutes, the learning rate follows the clock instead.
Under `torchrun` the processes share each step's samples.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from safetensors import safe_open
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from policies.precision import fast_dtype
from robot.allocator import keep_freed_memory
from robot.errors import InputError
from sst import processes
from sst.files import write_json
from sst.model_files import reading, write_tensors
from sst.processes import device
from sst.progress import note, progress
from sst.settings import RunSettings
from sst.training.average import Average
from sst.training.batches import Batches, Finale, Gather, MixedIn, seed_torch
from sst.training.muon import Muon
from sst.training.run_folder import RESUME
from sst.training.stopwatch import Stopwatch
from sst.training.switching import AdamWThenSGD

HISTORY = "history.json"
LOG_EVERY = 10
WARM_UP = 0.05
LONGEST_LINEAR_WARM_UP = 200
LAST_LINEAR_RATE = 0.01
MOST_LOADERS = 16

History = dict[str, list[dict[str, float]]]  # "loss" and "validation": rows that each have a "step".


@dataclass(frozen=True)
class Job:
    model: Any  # An `nn.Module` with `loss(batch)`.
    samples: int
    gather: Gather
    validate: Callable[[], dict[str, float]]  # Called in evaluation mode, without gradients.
    export: Callable[[], None]  # Writes the model as its users load it.
    autocast: bool = False  # Only for losses that carry no coordinates: bfloat16 rounds 100 mm to 0.5 mm.
    slow_samples: bool = False  # Whether `gather` decodes files, so that a GPU needs worker processes.
    mixed_in: MixedIn = field(default_factory=MixedIn)
    finale: Finale | None = None
    stopwatch: Stopwatch = field(default_factory=Stopwatch)  # Its budget, if it has one, ends the run.


def train(job: Job, settings: RunSettings) -> tuple[int, dict[str, float]]:
    """Train in a claimed run folder. Returns the number of steps and the last validation."""
    keep_freed_memory()
    plan = Batches(job.gather, job.samples, job.mixed_in, settings, job.finale)
    sharing = DistributedDataParallelKwargs(find_unused_parameters=True)  # Token dropout skips the connector at times.
    accelerator = Accelerator(cpu=device().type == "cpu", kwargs_handlers=[sharing])
    model = job.model.to(device()).train()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = _optimiser(parameters, settings)
    average = Average(_weights(model), settings.ema, settings.ema_power)
    start, history = _restore(settings.out / RESUME, job, average, optimiser)
    objective, stepper = accelerator.prepare(_Objective(job, device()), optimiser)
    losses: list[float] = []
    first = processes.is_first()

    curves = str(settings.out / "tensorboard")
    with _flushed_denormals(), SummaryWriter(curves, purge_step=start + 1) if first else nullcontext() as board:
        for step, steps, batches in _steps(job, settings, plan, start):
            optimiser.param_groups[0]["lr"] = learning_rate(settings, step, steps)
            if isinstance(optimiser, AdamWThenSGD):
                optimiser.switched = _uses_sgd(settings, step)
            loss = torch.zeros((), device=device())
            for part, batch in zip(plan.own, batches, strict=True):
                seed_torch(settings.seed, step, 1, part)
                with nullcontext() if part == plan.own[-1] else accelerator.no_sync(objective):
                    loss += _add_gradients(objective, batch, 1 / len(batches))
            if settings.clip is not None:
                nn.utils.clip_grad_norm_(parameters, settings.clip, foreach=True)
            stepper.step()
            stepper.zero_grad()
            average.update(step)
            losses.append(float(accelerator.reduce(loss, "mean")))

            saving = step % settings.save_every == 0 or step == steps
            if not math.isfinite(losses[-1]) or (saving and not all(p.isfinite().all() for p in parameters)):
                kept = f"{settings.out} keeps the last good save" if history["validation"] else "Nothing was saved"
                raise InputError(f"Training became non-finite at step {step}. {kept}. Try a lower --lr.")
            if saving or step % LOG_EVERY == 0:
                _log(history, board, "loss", step, {"loss": float(np.mean(losses))})
                losses.clear()
            if saving:
                with average.applied():
                    _log(history, board, "validation", step, processes.from_first(lambda: _validate_and_export(job)))
            if saving and first:
                last = history["loss"][-1] | history["validation"][-1]
                note(f"Step {step}: " + ", ".join(f"{name} {x:.4g}" for name, x in last.items() if name != "step"))
                write_json(settings.out / HISTORY, history)
                _save(settings.out / RESUME, job, average, optimiser, history)
    metrics = dict(history["validation"][-1])
    return int(metrics.pop("step")), metrics


def _steps(job: Job, settings: RunSettings, plan: Batches, start: int) -> Iterator[tuple[int, float, list]]:
    """Each step's number, the number of the last, and its batches. On a budget, the pace so far foretells the last."""
    if job.stopwatch.budget_minutes is None:
        loader = _loader(job, settings, plan, range(start, plan.steps))
        for step, batches in enumerate(progress(loader, "Training", plan.steps - start), start + 1):
            yield step, plan.steps, batches
        return
    endless, step = iter(_loader(job, settings, plan, count(start))), start + 1
    for percent in progress(range(1, 101), "Training, in hundredths of the time", 100):
        while (share := processes.from_first(job.stopwatch.share)) < percent / 100:
            yield step, step / max(share, 1e-9), next(endless)
            step += 1
    yield step, step, next(endless)


def learning_rate(settings: RunSettings, step: int, steps: float) -> float:
    """Steps count from 1."""
    highest = settings.sgd_lr if settings.sgd_lr and _uses_sgd(settings, step) else settings.lr
    if settings.schedule == "constant":
        return highest
    warm_up = min(WARM_UP * steps, LONGEST_LINEAR_WARM_UP)
    if settings.schedule == "linear":
        return highest * float(np.interp(step, [0, warm_up, steps], [0, 1, LAST_LINEAR_RATE]))
    if settings.schedule == "linear-epochs":
        done = (step - 1) * settings.epochs // steps / settings.epochs
        return highest * min(1.0, step / warm_up) * (1 - done * (1 - LAST_LINEAR_RATE))
    return highest * min(1.0, step / (WARM_UP * steps)) * (1 + math.cos(math.pi * (step - 1) / steps)) / 2


def _uses_sgd(settings: RunSettings, step: int) -> bool:
    return settings.sgd_after is not None and step > settings.sgd_after


def _optimiser(parameters: list[nn.Parameter], settings: RunSettings) -> torch.optim.Optimizer:
    if settings.optimiser == "muon":
        return Muon(parameters, settings.lr, weight_decay=settings.weight_decay)
    if settings.sgd_after is not None:
        return AdamWThenSGD(parameters, settings.lr, weight_decay=settings.weight_decay, fused=True)
    kind = torch.optim.AdamW if settings.optimiser == "adamw" else torch.optim.Adam
    return kind(parameters, settings.lr, weight_decay=settings.weight_decay, fused=True)


def _loader(job: Job, settings: RunSettings, plan: Batches, order: Iterable[int]) -> DataLoader:
    """Its processes are forked, since any other way would copy the cached features into each."""
    useful = min(MOST_LOADERS, max(processes.own_cores() - 1, 0)) if job.slow_samples and device().type != "cpu" else 0
    workers = useful if settings.loaders is None else settings.loaders
    context, pinned = "fork" if workers else None, device().type == "cuda"
    return DataLoader(
        plan, None, sampler=order, num_workers=workers, multiprocessing_context=context, pin_memory=pinned
    )


def _add_gradients(objective: Callable, batch: Mapping[str, Tensor], weight: float) -> Tensor:
    """Returns the weighted loss."""
    loss = weight * objective({name: x.to(device(), non_blocking=True) for name, x in batch.items()})
    loss.backward()
    return loss.detach()


class _Objective(nn.Module):
    """Makes the loss the forward pass, which is what accelerate wraps."""

    def __init__(self, job: Job, device: torch.device) -> None:
        super().__init__()
        self.model = job.model
        reduced = job.autocast and fast_dtype(device) == torch.bfloat16
        self.precision = torch.autocast(device.type, torch.bfloat16, enabled=reduced)

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        with self.precision:
            return self.model.loss(batch)


@contextmanager
def _flushed_denormals() -> Iterator[None]:
    """Sharp softmaxes make denormal numbers, on which a CPU is many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@torch.no_grad()
def _validate_and_export(job: Job) -> dict[str, float]:
    job.model.eval()
    metrics = job.validate()
    job.model.train()
    job.export()
    return metrics


def _log(history: History, board: SummaryWriter | None, section: str, step: int, values: dict[str, float]) -> None:
    history[section].append({"step": step, **values})
    if board:
        for name, value in values.items():
            board.add_scalar(f"{section}/{name}", value, step)


def _weights(model: nn.Module) -> dict[str, Tensor]:
    return dict(chain(model.named_parameters(), model.named_buffers()))


def _save(path: Path, job: Job, average: Average, optimiser: torch.optim.Optimizer, history: History) -> None:
    tensors = _weights(job.model) | average.tensors
    for name, parameter in job.model.named_parameters():
        tensors |= {f"{name}/{key}": value for key, value in optimiser.state.get(parameter, {}).items()}
    write_tensors(path, tensors, {"history": json.dumps(history), "minutes": json.dumps(job.stopwatch.state())})


@torch.no_grad()
def _restore(path: Path, job: Job, average: Average, optimiser: torch.optim.Optimizer) -> tuple[int, History]:
    if not path.exists():
        job.stopwatch.begin_steps()
        return 0, {"loss": [], "validation": []}
    with reading(path), safe_open(path, "pt") as file:
        weights = _weights(job.model) | average.tensors
        for name, tensor in weights.items():
            tensor.copy_(file.get_tensor(name))
        for entry in set(file.keys()) - set(weights):
            name, key = entry.split("/", 1)
            parameter, value = weights[name], file.get_tensor(entry)
            # A fused optimiser needs its moments in the parameter's own memory layout.
            like = parameter if value.shape == parameter.shape else value
            optimiser.state[parameter][key] = torch.empty_like(like, dtype=value.dtype, device=device()).copy_(value)
        history = json.loads(file.metadata()["history"])
        job.stopwatch.resume(json.loads(file.metadata().get("minutes", "[0, 0]")))
        step = history["validation"][-1]["step"]
    note(f"Resuming after step {step}.")
    return step, history
