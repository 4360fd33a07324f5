"""Train the keypoint model on any labelled set."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from policies.pose.model import PoseModel
from policies.pose.skeleton import State
from robot.errors import InputError
from sst import processes
from sst.data.keypoint_sets.labels import Frame, KeypointSet
from sst.data.keypoint_sets.pictures import extracted, read_in_order
from sst.data.keypoint_sets.reading import read_keypoint_set
from sst.data.keypoint_sets.samples import Samples
from sst.data.keypoint_sets.splits import split_frames
from sst.detector import Detector
from sst.evaluation.pose import score_frames
from sst.files import file_digest
from sst.model_files import WEIGHTS
from sst.pose_files import PoseDescription, load_pose, pose_folder, save_pose
from sst.pose_settings import THRESHOLD, PoseTraining
from sst.progress import note, progress
from sst.training.batches import Finale
from sst.training.run_folder import check_unused, claim
from sst.training.trainer import Job, train

VALIDATION_IMAGES = 200


def train_pose(settings: PoseTraining) -> dict[str, Any]:
    check_unused(settings.out)
    found = read_keypoint_set(settings.data, settings.zero_is_outside)
    split = split_frames(found.frames, settings.split)
    note(f"{found.format}: {len(split.training)} images to train on, {len(split.held_out)} held out ({split.rule}).")
    description = _describe(found, replace(found, frames=split.training), settings)
    if settings.loss.occlusion and not description.knows_occlusion:
        note("The labels do not tell occluded from visible, so the model will not. --augment.occluders 0.1 teaches it.")
    model, origin = _starting_model(description, settings)
    validation = split.held_out[:: math.ceil(len(split.held_out) / VALIDATION_IMAGES) or 1]

    def validate() -> dict[str, float]:
        scores = score_frames(Detector(model, description), validation, read_in_order(validation), THRESHOLD)
        return {name: score for name, score in scores.items() if isinstance(score, float)}

    inputs = {"data": description.trained_on, "starting model": origin}
    with claim(settings, inputs), _as_images(split.training, settings) as frames:
        samples = Samples(frames, description.skeleton, settings.size, settings.augment)
        plain = replace(samples, augment=replace(settings.augment, mosaic=0, mixup=0))
        job = Job(
            model,
            samples=len(frames),
            gather=samples,
            validate=validate,
            export=lambda: save_pose(model, description, settings.out),
            slow_samples=True,
            finale=Finale(plain, settings.augment.plain_end),
        )
        steps, metrics = train(job, settings)
    return {"out": str(settings.out), "steps": steps, "validation": metrics or None}


def describe_pose(result: dict[str, Any]) -> str:
    summary, scores = f"Trained for {result['steps']} steps; the model is in {result['out']}.", result["validation"]
    if "recall" not in (scores or {}):
        return f"{summary} There was no validation."
    error = f", with a keypoint RMSE of {scores['rmse_all']:.1f} px" if "rmse_all" in scores else ""
    return f"{summary} It finds {scores['recall']:.1%} of the held-out instruments{error}."


def _describe(found: KeypointSet, training: KeypointSet, settings: PoseTraining) -> PoseDescription:
    loss, augment = settings.loss, settings.augment
    occlusion = bool(augment.occluders) or (training.has(State.OCCLUDED) and training.has(State.VISIBLE))
    outside = any((augment.mosaic, augment.scale, augment.shift)) or training.has(State.OUTSIDE)
    return PoseDescription(
        settings.size,
        replace(found.skeleton, twins=settings.twins or found.skeleton.twins),
        settings.model,
        loss if found.frames[0].mask else replace(loss, parts=0.0),
        knows_outside=outside and bool(loss.confidence or loss.occlusion),
        knows_occlusion=occlusion and bool(loss.occlusion),
        trained_on=found.digest(),
        split=settings.split,
    )


def _starting_model(description: PoseDescription, settings: PoseTraining) -> tuple[PoseModel, str]:
    torch.manual_seed(settings.seed)
    model = PoseModel(description.skeleton, description.model, description.loss)
    if settings.pose is None:
        return model, "scratch"
    start, before = load_pose(settings.pose)
    if replace(before.model, rounds=description.model.rounds) != description.model:
        raise InputError(
            f"{settings.pose} has {before.model}, not {description.model}. Use its --config and --model.*."
        )
    weights = model.state_dict()
    fitting = {name: x for name, x in start.state_dict().items() if name in weights and x.shape == weights[name].shape}
    model.load_state_dict(weights | fitting)
    return model, file_digest(pose_folder(settings.pose) / WEIGHTS)


@contextmanager
def _as_images(frames: list[Frame], settings: PoseTraining) -> Iterator[list[Frame]]:
    folder = settings.out / "frames"
    try:
        yield processes.from_first(
            lambda: list(progress(extracted(frames, settings.size, folder), "Extracting frames", len(frames)))
        )
    finally:
        if processes.is_first():
            shutil.rmtree(folder)
