"""Train any policy on demonstrations."""

from typing import Any

from robot.errors import InputError
from sst.mast3r_files import UNTUNED
from sst.settings import PolicyTraining
from sst.training.lesson import Lesson
from sst.training.run_folder import check_unused, claim
from sst.training.stopwatch import Stopwatch
from sst.training.trainer import train


def train_policy(settings: PolicyTraining, processor_time: bool = False) -> dict[str, Any]:
    """Writes the checkpoint to `settings.out`, and returns what `sst-train policy --json` prints.

    Minutes are the wall clock's, or with `processor_time` those that this process computes for.
    """
    stopwatch = Stopwatch(settings.minutes, processor_time)
    _check_geometry_named(settings)
    check_unused(settings.out)
    lesson = Lesson(settings)
    with claim(settings, lesson.inputs()) as effort:
        steps, metrics = train(lesson.job(stopwatch), settings)
        effort["samples_seen"] = steps * settings.batch_size * settings.accumulate
        effort["training_minutes"] = stopwatch.minutes
    demos = lesson.demos
    return {
        "out": str(settings.out),
        "steps": steps,
        **effort,
        "rate_hz": demos.rate_hz,
        "arms": list(demos.arms),
        "idle_arms": list(demos.idle_arms),
        "tips_found": lesson.tips_found,
        "training_episodes": len(demos.training),
        "training_samples": lesson.training_samples,
        "held_out": sorted(str(episode.source) for episode in demos.validation),
        "validation": metrics or None,
    }


def describe_policy(result: dict[str, Any]) -> str:
    summary = (
        "Trained for {steps} steps ({samples_seen:,} samples, {training_minutes:.1f} minutes); the policy is in {out}."
    ).format_map(result)
    if result["validation"] is None:
        return f"{summary} There was no validation."
    errors = (
        "Error {ahead_s:.2g} s ahead on held-out episodes: {position_error_mm:.2f} mm and {rotation_error_deg:.2f} "
        "degrees; standing still: {stand_still_error_mm:.2f} mm and {stand_still_error_deg:.2f} degrees."
    )
    return f"{summary}\n{errors.format_map(result['validation'])} This is not a success rate."


def _check_geometry_named(settings: PolicyTraining) -> None:
    if settings.backbone == "mast3r" and settings.geometry is None:
        raise InputError(
            f"--config {settings.config} needs a fine-tuned MASt3R. Make one, then add --geometry runs/mast3r:\n"
            "  sst-data synth --pairs 30000 --seed 0 --out data/surgical3d\n"
            f"  sst-train geometry --config geometry-mast3r --geometry {UNTUNED} "
            "--data data/surgical3d --out runs/mast3r\n"
            f"Untuned MASt3R scores 2/10 in the paper, so it is used only when named: --geometry {UNTUNED}"
        )
