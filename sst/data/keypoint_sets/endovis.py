"""EndoVis 2015 with Du et al.'s joints: a JSON list of frames for each sequence, of which some are labelled."""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from policies.pose.skeleton import Skeleton, State, ToolKind
from robot.camera import Size
from sst.data.keypoint_sets.files import find_image, image_size, mirrored_by_name, understood_as
from sst.data.keypoint_sets.labels import Frame, KeypointSet, Labels, make_labels, unlabelled_rows

FORMAT = "EndoVis 2015"
_NAMES = ("EndPoint", "TrackedPoint", "ShaftPoint", "HeadPoint", "LeftClasperPoint", "RightClasperPoint")
_SKELETON = Skeleton(_NAMES, (ToolKind("clasper", _NAMES), ToolKind("scissors", _NAMES)), (), mirrored_by_name(_NAMES))
_CLASSES = {"tool1": 0, "tool2": 0, "tool3": 1, "tool4": 1}
_SHORTEST_TAIL = 3  # Such as Dataset2/Raw/img_0001.png: every sequence has the same file names.
_REMEDY = "Extract the sequence's frames to that path, or a longer end of the one it names, beside it or its folder."


def read_endovis(documents: Mapping[Path, Any]) -> KeypointSet | None:
    found = {
        path: document
        for path, document in documents.items()
        if isinstance(document, list) and any(isinstance(entry, dict) and "annotations" in entry for entry in document)
    }
    if not found:
        return None
    return KeypointSet(FORMAT, _SKELETON, [frame for item in found.items() for frame in _frames(*item)])


def _frames(path: Path, document: list[dict[str, Any]]) -> Iterator[Frame]:
    folder = path.absolute().parent
    for number, entry in enumerate(document, 1):
        with understood_as(FORMAT, f"{path}, frame {number},"):
            if not entry["annotations"]:
                continue
            # The name is a path on the labeller's computer.
            parts = PurePosixPath(entry["filename"].replace("\\", "/").lstrip("/")).parts
            tails = [Path(*parts[start:]) for start in range(max(len(parts) - _SHORTEST_TAIL, 0) + 1)]
            places = (base / tail for tail in tails for base in (folder, folder.parent))
            image = find_image(places, str(tails[-1]), path, _REMEDY)
            size = image_size(image)
            labels = _labels(entry["annotations"], size)
        # Test sequences 1 to 4 continue the training ones, and so are the same videos.
        yield Frame(image, size, labels, str(tails[-1].parent), path.name.startswith("test"))


def _labels(annotations: list[dict[str, Any]], size: Size) -> Labels:
    """The published files have slips: a point given twice is left unlabelled, and so is one whose tool is unclear."""
    tools = sorted({point["id"] for point in annotations if "id" in point})
    if unknown := ({*tools} - {*_CLASSES}) | ({point["class"] for point in annotations} - {*_NAMES}):
        raise ValueError(f"{unknown.pop()!r} is none of {', '.join([*_CLASSES, *_NAMES])}")
    if not tools:
        raise ValueError("no point has a tool's `id`")
    given: dict[tuple[str, str], list[dict[str, Any]]] = {(tool, name): [] for tool in tools for name in _NAMES}
    for point in sorted(annotations, key=lambda point: "id" not in point):
        owners = [point["id"]] if "id" in point else [tool for tool in tools if not given[tool, point["class"]]]
        if len(owners) == 1:
            given[owners[0], point["class"]].append(point)
    rows = unlabelled_rows(len(given))
    for row, points in zip(rows, given.values(), strict=True):
        if len(points) == 1:
            state = State.OCCLUDED if points[0].get("occluded") else State.IN_VIEW
            row[:] = np.array([points[0]["x"], points[0]["y"], state], float)
    return make_labels(size, len(_NAMES), [_CLASSES[tool] for tool in tools], rows)
