"""Surgical3D: both eyes of the pairs from `sst-data synth`."""

import json
from pathlib import Path

import cv2
import numpy as np

from policies.pose.skeleton import Skeleton, State, ToolKind
from robot.errors import InputError
from robot.images import decode_image
from robot.observation import LEFT, RIGHT
from sst.data.keypoint_sets.files import read_text, understood_as
from sst.data.keypoint_sets.labels import Frame, KeypointSet, make_labels, unlabelled_rows
from sst.data.pair_files import VERSION
from surgical3d.instruments.kinds import KINDS
from surgical3d.surfaces import PART_LIMIT, Part

FORMAT = "Surgical3D"
_NAMES = max((kind.keypoint_names for kind in KINDS.values()), key=len)
# A mirrored instrument is the same one rolled by half a turn, which at most exchanges the twins.
SKELETON = Skeleton(
    _NAMES, tuple(ToolKind(name, kind.keypoint_names) for name, kind in KINDS.items()), ("tip_1", "tip_2"), _NAMES
)
_PART_CLASSES = np.array([max(label % PART_LIMIT - Part.SHAFT + 1, 0) for label in range(256)], np.uint8)


def read_rendered(files: list[Path]) -> KeypointSet | None:
    descriptions = [file for file in files if file.name == "pair.json"]
    if not descriptions:
        return None
    return KeypointSet(FORMAT, SKELETON, [frame for path in descriptions for frame in _read_pair(path)])


def _read_pair(path: Path) -> list[Frame]:
    frames = []
    with understood_as(FORMAT, path):
        pair = json.loads(read_text(path))
        if pair["version"] > VERSION:
            raise InputError(f"{path} has format version {pair['version']}, which is newer. Upgrade SST.")
        if pair["tools"] is None:
            raise InputError(f"{path} has no keypoints. Name a folder of pairs from `sst-data synth` alone.")
        size = int(pair["calibration"]["height"]), int(pair["calibration"]["width"])
        for side, eye in enumerate((LEFT, RIGHT)):
            mask, classes, rows = path.with_name(f"mask_{eye}.png"), [], []
            for number, tool in enumerate(pair["tools"], 1):
                if unknown := {tool["kind"], *tool["names"]} - {*KINDS, *_NAMES}:
                    raise ValueError(f"{unknown.pop()!r} is no instrument or keypoint of this version")
                states = [State(state) for state in tool["visibility"][side]]
                # Nothing could detect an instrument of which no pixel shows.
                if State.VISIBLE in states or (any(states) and number in _read_mask(mask) // PART_LIMIT):
                    classes.append(list(KINDS).index(tool["kind"]))
                    rows.append(unlabelled_rows(len(_NAMES)))
                    rows[-1][SKELETON.places(tool["names"])] = np.column_stack([tool["pixels"][side], states])
            labels = make_labels(size, len(_NAMES), classes, rows)
            frames.append(Frame(path.with_name(f"{eye}.png"), size, labels, path.parent.name, mask=mask))
    return frames


def read_parts(mask: Path) -> np.ndarray:
    """0 for the background, then shaft, wrist and jaws."""
    return cv2.LUT(_read_mask(mask), _PART_CLASSES)


def _read_mask(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"{path} is missing. Delete the pair's folder.")
    return decode_image(path.read_bytes(), path, cv2.IMREAD_GRAYSCALE)
