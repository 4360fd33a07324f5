"""Any of the formats, told apart by their files."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from policies.pose.skeleton import State
from robot.errors import InputError
from sst.data.keypoint_sets.coco import read_coco
from sst.data.keypoint_sets.endovis import read_endovis
from sst.data.keypoint_sets.files import files_under, read_text, understood_as
from sst.data.keypoint_sets.labels import Frame, KeypointSet
from sst.data.keypoint_sets.rendered import read_rendered
from sst.data.keypoint_sets.surgpose import read_surgpose
from sst.data.keypoint_sets.yolo import read_yolo

MAX_TOOLS = 100


def read_keypoint_set(path: Path, zero_is_outside: bool = False) -> KeypointSet:
    """`path` is a set's folder, or one of its YAML or JSON files."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give --data a keypoint set, or make one with `sst-data synth`.")
    files = files_under(path)
    found = read_rendered(files) or read_surgpose(files) or _flags_checked(read_yolo(files, zero_is_outside))
    if found is None:
        documents = {file: _read_json(file) for file in files if file.suffix.lower() == ".json"}
        found = _flags_checked(read_coco(documents, zero_is_outside)) or read_endovis(documents)
    if found is None:
        raise InputError(
            f"{path} holds no keypoint labels: no Surgical3D pair, YOLO-pose YAML file with `kpt_shape`, COCO JSON "
            "file whose categories have `keypoints`, SurgPose trajectory or EndoVis 2015 JSON file."
        )
    _check(found, path)
    return found


def _read_json(path: Path) -> Any:
    with understood_as("JSON", path):
        return json.loads(read_text(path))


def _flags_checked(found: KeypointSet | None) -> KeypointSet | None:
    """Labelling tools give every keypoint one flag when nobody marked occlusion, so a lone flag says nothing."""
    if found is None or (found.has(State.OCCLUDED) and found.has(State.VISIBLE)):
        return found

    def unsure(frame: Frame) -> Frame:
        states = np.where(frame.labels.states > State.OUTSIDE, State.IN_VIEW, frame.labels.states)
        return replace(frame, labels=replace(frame.labels, states=states))

    return replace(found, frames=[unsure(frame) for frame in found.frames])


def _check(found: KeypointSet, path: Path) -> None:
    if not any((frame.labels.states > State.OUTSIDE).any() for frame in found.frames):
        raise InputError(
            f"{path} has {len(found.frames)} images as {found.format}, but no keypoint lies within one. "
            "Check where the labels are, and their units."
        )
    (image, _), count = Counter((frame.path, frame.number) for frame in found.frames).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} labels {image} {count} times. Give --data one label file, or remove the copies.")
    fullest = max(found.frames, key=lambda frame: len(frame.labels.classes))
    if len(fullest.labels.classes) > MAX_TOOLS:
        raise InputError(f"{path} labels over {MAX_TOOLS} instruments in {fullest.path}. Check that image's labels.")
