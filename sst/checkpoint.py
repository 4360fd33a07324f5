"""A trained policy with all that deployment needs: `policy.json` and `model.safetensors` in the run's folder."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from safetensors.torch import load_file
from torch import Tensor

from policies.base import Policy, Sizes
from policies.geometry.base import Geometry
from policies.settings import PolicySettings
from robot.actions import CODECS
from robot.camera import Size
from robot.episode import Episode
from robot.episode_file import read_episode, write_episode
from robot.errors import InputError
from robot.images import decode_image, encode_jpeg
from robot.observation import LEFT, RIGHT
from robot.safety import Limits
from robot.stereo_view import StereoView
from sst.data.demonstrations import fingerprint
from sst.data.features import Extractor
from sst.data.samples import STATE_WIDTH
from sst.data.statistics import Scaling
from sst.files import atomic, file_digest, write_json
from sst.geometry_files import LoadedGeometry, load_geometry, save_geometry
from sst.instruments.tokens import Instruments, load_instruments
from sst.model_files import WEIGHTS, load_weights, no_larger_than, read_json, reading, write_tensors, writing_tensors
from sst.serving.description import PolicyDescription
from sst.training.run_folder import check_saved
from sst.typed import build

VERSION = 1
DESCRIPTION = "policy.json"
GEOMETRY = "geometry"  # The subfolder with the compact model's copy.
POSE = "pose"  # Likewise, the keypoint model's.
NARROWING, PROBE = "narrowing.safetensors", "probe.h5"
START_IMAGES = {LEFT: "start-left.jpg", RIGHT: "start-right.jpg"}


@dataclass(frozen=True)
class Checkpoint:
    run: Path
    policy: Policy
    model: PolicySettings
    geometry: Geometry | None  # None for a policy that reads images.
    narrowing: Mapping[str, Tensor] | None  # None for one that reads whole tokens.
    instruments: Instruments | None  # None for one that reads no keypoints.
    settings: dict[str, Any]  # Those of `sst-train policy`.
    state_scaling: Scaling
    action_scaling: Scaling
    codec: str
    rate_hz: float
    chunk_steps: int
    arms: tuple[str, ...]  # Those that the policy commands.
    idle_arms: tuple[str, ...]  # Those that stood still in the demonstrations.
    pose_frame: str
    view: StereoView
    wrist_sizes: Mapping[str, Size]  # Of the wrist cameras that it reads, in the order in which it does.
    limits: Limits
    fingerprints: frozenset[str]
    start_images: Mapping[str, np.ndarray]  # By eye, from one training demonstration.
    probe: Episode | None  # A few steps of one, on which to check a reduced precision.

    @property
    def extractor(self) -> Extractor:
        return Extractor(self.geometry, self.narrowing, self.instruments)

    @property
    def horizon_s(self) -> float:
        return self.chunk_steps / self.rate_hz

    @property
    def cameras(self) -> tuple[str, ...]:
        return LEFT, RIGHT, *self.wrist_sizes

    @property
    def description(self) -> PolicyDescription:
        return PolicyDescription(
            name=str(self.run),
            arms=self.arms,
            idle_arms=self.idle_arms,
            pose_frame=self.pose_frame,
            cameras=self.cameras,
            input_size=self.view.input_size,
            rate_hz=self.rate_hz,
            horizon_s=self.horizon_s,
            limits=self.limits,
            start_images=self.start_images,
            gives_keypoints=self.instruments is not None,
            frames=self.model.frames,
        )

    def trained_on(self, episode: Episode) -> bool:
        """Goes by content. `episode` is as it was read, or that resampled to `rate_hz`."""
        return fingerprint(episode) in self.fingerprints

    def check_fits(self, source: object, arms: Collection[str], pose_frame: str, image_size: Size) -> None:
        self.description.check_fits(source, arms, pose_frame, image_size)


def make_policy(
    model: PolicySettings,
    geometry: Geometry | None,
    instruments: Instruments | None,
    arms: int,
    wrists: int,
    codec: str,
    steps: int,
) -> Policy:
    sizes = Sizes(
        steps=steps,
        state_width=arms * STATE_WIDTH,
        action_width=arms * CODECS[codec].width,
        cameras=2 + wrists,
        level_widths=geometry.level_widths if geometry else (),
        detail_width=geometry.detail_width if geometry else 0,
        tools=(arms, instruments.width) if instruments else (0, 0),
    )
    return resolve_name(model.network)(model, sizes)


def save_checkpoint(checkpoint: Checkpoint, geometry: LoadedGeometry | None) -> None:
    run, instruments = checkpoint.run, checkpoint.instruments
    if instruments:
        instruments.copy_model(run / POSE)
    reference = _keep_geometry(geometry, run) if geometry else None
    for eye, name in START_IMAGES.items():
        with atomic(run / name) as partial:
            partial.write_bytes(encode_jpeg(checkpoint.start_images[eye]))
    if checkpoint.probe:
        with atomic(run / PROBE) as partial:
            write_episode(partial, checkpoint.probe)
    if checkpoint.narrowing:
        write_tensors(run / NARROWING, checkpoint.narrowing)
    description = {
        "version": VERSION,
        "geometry": reference,
        "narrowing": {"sha256": file_digest(run / NARROWING)} if checkpoint.narrowing else None,
        "keypoints": instruments and {"sha256": instruments.digest, "bearings": dict(instruments.bearings)},
        "codec": checkpoint.codec,
        "rate_hz": checkpoint.rate_hz,
        "chunk_steps": checkpoint.chunk_steps,
        "arms": checkpoint.arms,
        "idle_arms": checkpoint.idle_arms,
        "pose_frame": checkpoint.pose_frame,
        "cameras": checkpoint.cameras,
        "wrist_sizes": dict(checkpoint.wrist_sizes),
        "view": checkpoint.view.to_json(),
        "limits": checkpoint.limits.to_json(),
        "statistics": {"state": checkpoint.state_scaling.to_json(), "actions": checkpoint.action_scaling.to_json()},
        "settings": checkpoint.settings,
        "training_episodes": sorted(checkpoint.fingerprints),
    }
    # Neither replaces the last save's until both are written, so that a full disk cannot part them.
    with writing_tensors(run / WEIGHTS, checkpoint.policy.state_dict()) as weights:
        write_json(run / DESCRIPTION, {"sha256": file_digest(weights)} | description)


def _keep_geometry(geometry: LoadedGeometry, run: Path) -> dict[str, Any]:
    """The compact model is copied in. MASt3R takes gigabytes, so it is only pointed to."""
    if geometry.backbone == "compact":
        save_geometry(geometry.model, geometry.size, run / GEOMETRY)
        return {"sha256": file_digest(run / GEOMETRY / WEIGHTS), "paths": [GEOMETRY], "hub": None}
    path = geometry.path.resolve()
    paths = [] if geometry.hub_name else [os.path.relpath(path, run.resolve()), str(path)]
    return {"sha256": geometry.digest, "paths": paths, "hub": geometry.hub_name}


def load_checkpoint(run: Path, geometry: str | None = None) -> Checkpoint:
    """`geometry` says where the frozen model is now, if it has moved. It must be the same model."""
    check_saved(run, DESCRIPTION, "policy")
    if not (run / DESCRIPTION).is_file():
        fault = f"has no {DESCRIPTION}" if run.exists() else "does not exist"
        raise InputError(f"{run} {fault}. Name the folder that was the --out of `sst-train policy`.")
    saved = read_json(run / DESCRIPTION, VERSION)
    _check_described(run / WEIGHTS, saved, "these are not the weights")
    with reading(run / DESCRIPTION):
        arms, codec, rate_hz, steps = tuple(saved["arms"]), saved["codec"], saved["rate_hz"], saved["chunk_steps"]
        if not 0 < rate_hz < float("inf"):
            raise ValueError(f"the rate is {rate_hz}")
        model = build(PolicySettings, saved["settings"]["model"], run / DESCRIPTION)
        frozen = _find_geometry(run, saved["geometry"], geometry) if model.reads_geometry else None
        cameras = saved["cameras"][2:]
        wrists = {name: build(tuple[int, int], saved["wrist_sizes"][name], run / DESCRIPTION) for name in cameras}
        instruments = _find_instruments(run, saved["keypoints"]) if model.reads_keypoints else None
        with no_larger_than(run / WEIGHTS):
            policy = make_policy(model, frozen, instruments, len(arms), len(wrists), codec, steps)
        checkpoint = Checkpoint(
            run=run,
            policy=policy.eval(),
            model=model,
            geometry=frozen,
            narrowing=_read_narrowing(run / NARROWING, saved["narrowing"]) if model.narrowed_to else None,
            instruments=instruments,
            settings=saved["settings"],
            state_scaling=Scaling.from_json(saved["statistics"]["state"], len(arms) * STATE_WIDTH),
            action_scaling=Scaling.from_json(saved["statistics"]["actions"], len(arms) * CODECS[codec].width),
            codec=codec,
            rate_hz=rate_hz,
            chunk_steps=steps,
            arms=arms,
            idle_arms=tuple(saved["idle_arms"]),
            pose_frame=saved["pose_frame"],
            view=StereoView.from_json(saved["view"]),
            wrist_sizes=wrists,
            limits=Limits.from_json(saved["limits"]),
            fingerprints=frozenset(saved["training_episodes"]),
            start_images={eye: _read_image(run / name) for eye, name in START_IMAGES.items()},
            probe=read_episode(run / PROBE) if (run / PROBE).exists() else None,
        )
    load_weights(checkpoint.policy, run / WEIGHTS)
    return checkpoint


def _read_image(path: Path) -> np.ndarray:
    with reading(path):
        return decode_image(path.read_bytes(), path)


def _check_described(path: Path, reference: dict[str, Any], otherwise: str) -> None:
    with reading(path):
        if file_digest(path) != reference.get("sha256"):
            raise ValueError(f"{otherwise} that {DESCRIPTION} describes")


def _read_narrowing(path: Path, reference: dict[str, Any]) -> dict[str, Tensor]:
    _check_described(path, reference, "these are not the components")
    with reading(path):
        return load_file(path)


def _find_instruments(run: Path, reference: dict[str, Any]) -> Instruments:
    _check_described(run / POSE / WEIGHTS, reference, "this is not the keypoint model")
    return load_instruments(str(run / POSE), {arm: float(angle) for arm, angle in dict(reference["bearings"]).items()})


def _find_geometry(run: Path, reference: dict[str, Any], override: str | None) -> Geometry:
    places = list(dict.fromkeys((run / path).resolve() for path in reference["paths"]))
    named = override or reference["hub"]
    names = [named] if named else [str(place) for place in places if place.exists()]
    for name in names:
        geometry = load_geometry(name, heads=False)
        if geometry.digest == reference["sha256"]:
            return geometry.model
    fault = f"{names[0]} has other weights" if names else f"it is not at {' or '.join(map(str, places))}"
    raise InputError(
        f"The policy in {run} needs the geometry model that it was trained with, but {fault}. "
        "Put that model back, or say where it is with --geometry."
    )
