"""Our side, through the predictor and the trainer that the commands use. Only the shipped weights are trained."""

import statistics
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import torch
from clock import DEVICE, SCRATCH, Figures, median_ms, now, pairs, report, turns

from policies.frozen import frozen_copy
from policies.geometry.mast3r import Mast3r, Mast3rConfig
from policies.pose.model import PoseModel
from policies.precision import is_fast, usual_precision
from policies.settings import PoseLosses, PoseSettings, Precision
from robot.allocator import keep_freed_memory
from robot.observation import LEFT, RIGHT, Image
from sst.cli import data, train
from sst.detector import Detector, load_detector
from sst.geometry_files import MAST3R_SIZE, LoadedGeometry, load_geometry
from sst.pose_settings import SHIPPED, THRESHOLD
from sst.predictor import PolicyPredictor
from sst.settings import PolicyTraining, load_settings
from sst.training import trainer
from sst.training.batches import Batches
from sst.training.lesson import Lesson
from sst.training.stopwatch import Stopwatch

USUAL = usual_precision(DEVICE)


def settings_of(config: str, every: int = 1000, **changes: Any) -> PolicyTraining:
    """With few samples, which keeps the cache small and changes no step's cost."""
    (out := SCRATCH / config).mkdir(exist_ok=True)
    return load_settings(
        PolicyTraining, config, data=SCRATCH / "demos", out=out, sample_every=every, epochs=10**6, **changes
    )


def chunk_ms(lesson: Lesson, precision: Precision = USUAL) -> float:
    predictor, frames = PolicyPredictor(lesson.checkpoint, precision), pairs()
    first = lesson.demos.training[0].observation(0)

    def chunk() -> None:
        images = {eye: Image(rgb, first.time) for eye, rgb in zip((LEFT, RIGHT), next(frames), strict=True)}
        predictor.predict([replace(first, images=images)])

    return median_ms(chunk)


def steps(name: str, training: Callable[[], object]) -> Figures:
    """Times the steps of a real run, and the loading in them, then cuts the run short."""
    seconds: list[float] = []
    calls, loading, load = turns(seconds), [], Batches.__getitem__

    def timed(batches: Batches, done: int) -> object:
        if next(calls, "over"):
            raise TimeoutError
        start, batch = now(), load(batches, done)
        loading.append(now() - start)
        return batch

    with patch.object(Batches, "__getitem__", timed), suppress(TimeoutError):
        training()
    return {
        f"{name}_step_ms": 1000 * statistics.median(seconds),
        f"{name}_loading": sum(loading[1 : len(seconds) + 1]) / sum(seconds),
    }


def policy_steps(name: str, settings: PolicyTraining, lesson: Lesson) -> Figures:
    return steps(name, partial(trainer.train, lesson.job(Stopwatch()), settings))


@cache
def untrained_mast3r() -> LoadedGeometry:
    with torch.device(DEVICE):
        model = Mast3r(Mast3rConfig())
    model.drop_heads()
    return LoadedGeometry(model.eval().requires_grad_(False), MAST3R_SIZE, "untrained", SCRATCH, None)


def mast3r() -> Figures:
    def tokens_ms(precision: Precision) -> float:
        model, frames = frozen_copy(untrained_mast3r().model, "features", precision), pairs()
        eye = torch.eye(4, device=DEVICE)
        return median_ms(lambda: model.features(*torch.from_numpy(next(frames)).to(DEVICE)[:, None], eye))

    return {"tokens_ms": tokens_ms(USUAL)} | ({"tokens_int8_ms": tokens_ms("int8")} if is_fast("int8", DEVICE) else {})


def sst() -> Figures:
    small = {"batch_size": 2} if DEVICE.type == "cpu" else {}
    cached, live = (settings_of("sst", augment=augment, **small) for augment in (False, True))
    with patch("sst.training.narrowing.FRAMES", 1):
        lesson = Lesson(cached, untrained_mast3r())
        figures = {"sst_chunk_ms": chunk_ms(lesson)}
        figures |= {"sst_chunk_float32_ms": chunk_ms(lesson, "float32")} if USUAL != "float32" else {}
        figures |= policy_steps("sst_cached", cached, lesson)
        return figures | policy_steps("sst_live", live, Lesson(live, untrained_mast3r()))


def compact() -> Figures:
    lesson = Lesson(settings := settings_of("sst-compact", 8), load_geometry(None))
    job = lesson.job(Stopwatch())  # It also learns which instrument is whose.
    return {"compact_chunk_ms": chunk_ms(lesson), **steps("compact", partial(trainer.train, job, settings))}


def act() -> Figures:
    with patch("policies.vision.Vision.load_pretrained"):
        lesson = Lesson(settings := settings_of("act"), None)
    return {"act_chunk_ms": chunk_ms(lesson), **policy_steps("act", settings, lesson)}


def diffusion() -> Figures:
    hundred = settings_of("diffusion", model={"sampler": "ddpm", "sampling_steps": 100})
    return {
        "diffusion_100_ms": chunk_ms(Lesson(hundred, None)),
        "diffusion_default_ms": chunk_ms(Lesson(settings_of("diffusion"), None)),
    }


def keypoints() -> Figures:
    """The shipped model, which shrinks the frames; and YOLOv8n-pose's own layout, at their full size."""
    shipped, frames = load_detector(SHIPPED), pairs()
    model = PoseModel(shipped.description.skeleton, PoseSettings(), PoseLosses()).folded().to(DEVICE)
    plain = Detector(model, replace(shipped.description, size=MAST3R_SIZE))
    return {
        "keypoints_ms": median_ms(lambda: shipped(next(frames), THRESHOLD)),
        "keypoints_plain_ms": median_ms(lambda: plain(next(frames), THRESHOLD)),
    }


def loading() -> Figures:
    """Of the two trainers that decode files, with no loader processes to hide it."""
    folder, figures = str(SCRATCH / "pairs"), {}
    data.main(["synth", "--pairs", "24", "--workers", "1", "--out", folder])
    for name in ("geometry", "pose"):
        flags = [name, "--data", folder, "--out", str(SCRATCH / name), "--loaders", "0"]
        figures |= steps(name, partial(train._train, train.parse(flags)))
    return figures


def machine() -> Figures:
    """What no network can beat: a large product, and one that only streams its weights from memory."""
    square, wide = torch.rand(2048, 2048, device=DEVICE), torch.rand(16384, 16384, device=DEVICE)
    figures: dict[str, float | str] = {"precision": USUAL, "threads": torch.get_num_threads()}
    figures["device"] = (
        torch.cuda.get_device_name() if DEVICE.type == "cuda" else torch.backends.cpu.get_cpu_capability()
    )
    for precision in ("float32", "bfloat16", "int8"):
        if is_fast(precision, DEVICE):
            layer = frozen_copy(torch.nn.Sequential(torch.nn.Linear(2048, 2048)).to(DEVICE), "forward", precision)
            figures[f"{precision}_gflop_s"] = 2 * 2048**3 / 1e6 / median_ms(partial(layer, square))
    return figures | {"memory_gb_s": wide.nbytes / 1e6 / median_ms(lambda: wide @ wide[0])}


if __name__ == "__main__":
    keep_freed_memory()
    report({work.__name__: work for work in (machine, compact, keypoints, loading, act, diffusion, mast3r, sst)})
