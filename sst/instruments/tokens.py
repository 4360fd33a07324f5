"""What a policy is told of the instruments. Training and deployment both get it from here."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from policies.landmarks import TYPICAL_PLACE, UNIT
from robot.camera import Size
from robot.errors import InputError
from robot.keypoints import Visibility
from sst.detector import load_detector
from sst.files import atomic
from sst.instruments.stereo import ToolFinder, nothing
from sst.instruments.tracking import Tracker
from sst.model_files import WEIGHTS
from sst.pose_files import DESCRIPTION, pose_folder

_FACTS = 6  # For each keypoint.


@dataclass(frozen=True)
class Instruments:
    """A checkpoint's keypoint model, and what the demonstrations taught of the arms."""

    finder: ToolFinder
    files: Mapping[str, bytes]  # The model's, as it was loaded.
    digest: str  # Of its weights.
    bearings: Mapping[str, float]  # See `fit_bearings`.

    @property
    def width(self) -> int:
        """Of a token."""
        return _FACTS * (len(self.finder.skeleton.keypoints) - len(self.finder.tips) + 1)

    def copy_model(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for name, content in self.files.items():
            with atomic(folder / name) as partial:
                partial.write_bytes(content)

    def tracker(self, size: Size) -> Tracker:
        return Tracker(self.finder.skeleton, self.bearings, size)

    def tokens(self, tracker: Tracker, arms: Sequence[str]) -> np.ndarray:
        """(arms, width), all zeros for an arm of whose instrument nothing is known.

        The tips are merged into one, since their order means nothing, and the other keypoints lie about it.
        """
        tips, unknown = self.finder.tips, nothing(len(self.finder.skeleton.keypoints))
        tools = np.stack([tracker.tools.get(arm, unknown) for arm in arms])
        sureness = 1 / (1 + tools["sigma"][..., None] / (0.2 * UNIT))
        facts = np.concatenate([tools["point"] / UNIT, sureness, tools["visibility"][..., Visibility.OCCLUDED :]], -1)
        tip, rest = facts[:, tips].mean(1, keepdims=True), np.delete(facts, tips, 1)
        rest[..., :3] -= tip[..., :3]
        tip[..., :3] -= TYPICAL_PLACE
        return np.nan_to_num(np.concatenate([tip, rest], 1)).reshape(len(arms), -1)


def load_instruments(name: str, bearings: Mapping[str, float]) -> Instruments:
    finder = ToolFinder(load_detector(name))
    if not finder.tips:
        raise InputError(
            f"A policy needs to know the instruments' tips, but {name} finds {', '.join(finder.skeleton.keypoints)}. "
            "Train it on labels that have `tip` in those keypoints' names, or name them with --twins."
        )
    files = {file: (pose_folder(name) / file).read_bytes() for file in (WEIGHTS, DESCRIPTION)}
    return Instruments(finder, files, hashlib.sha256(files[WEIGHTS]).hexdigest(), bearings)
