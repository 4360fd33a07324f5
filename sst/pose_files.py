"""Keypoint models on disk: a folder with `pose.json` and `model.safetensors`."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import policies
from policies.pose.model import PoseModel
from policies.pose.skeleton import Skeleton
from policies.settings import PoseLosses, PoseSettings
from robot.errors import InputError
from sst.files import write_json
from sst.model_files import WEIGHTS, load_weights, no_larger_than, read_json, reading, write_tensors
from sst.pose_settings import SHIPPED, SplitSettings
from sst.training.run_folder import check_saved
from sst.typed import build

VERSION = 2
DESCRIPTION = "pose.json"


@dataclass(frozen=True)
class PoseDescription:
    size: tuple[int, int]  # The (height, width) that images are fitted into.
    skeleton: Skeleton
    model: PoseSettings
    loss: PoseLosses
    knows_outside: bool  # Whether its training had keypoints of this sort, and a loss for them.
    knows_occlusion: bool
    trained_on: str  # `KeypointSet.digest`
    split: SplitSettings
    version: int = VERSION


def save_pose(model: PoseModel, description: PoseDescription, folder: Path) -> None:
    write_tensors(folder / WEIGHTS, model.state_dict())
    write_json(folder / DESCRIPTION, asdict(description))


def pose_folder(name: str) -> Path:
    """`name` is a run, one of its model's two files, or `SHIPPED`."""
    path = Path(policies.__file__).parent / "weights" / "pose" if name == SHIPPED else Path(name).expanduser()
    return path.parent if path.name in (WEIGHTS, DESCRIPTION) else path


def load_pose(name: str) -> tuple[PoseModel, PoseDescription]:
    """On the CPU, in evaluation mode."""
    folder = pose_folder(name)
    check_saved(folder, DESCRIPTION, "pose")
    if not (folder / DESCRIPTION).exists():
        raise InputError(f"{name} is not a keypoint model: it has no {DESCRIPTION}. Train one with `sst-train pose`.")
    description = build(PoseDescription, read_json(folder / DESCRIPTION, VERSION), folder / DESCRIPTION)
    without: tuple[str, ...] = ()
    if description.version == 1:  # Its dense head has another shape, and prediction needs none.
        description, without = replace(description, loss=replace(description.loss, heat=0, parts=0)), ("dense.",)
    with reading(folder / DESCRIPTION), no_larger_than(folder / WEIGHTS):
        model = PoseModel(description.skeleton, description.model, description.loss)
    load_weights(model, folder / WEIGHTS, without)
    return model.eval(), description
