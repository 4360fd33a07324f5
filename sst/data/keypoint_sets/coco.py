"""COCO keypoints: JSON files of images, annotations and categories."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from policies.pose.skeleton import Skeleton, ToolKind
from robot.camera import Size, size_text
from sst.data.keypoint_sets.files import (
    find_image,
    image_size,
    mirrored_by_name,
    understood_as,
    video_of,
    with_states,
)
from sst.data.keypoint_sets.labels import Frame, KeypointSet, Labels, make_labels, unlabelled_rows

FORMAT = "COCO keypoints"
_TESTING = re.compile(r"(?<![a-z])(val|valid|validation|test)(?![a-z])", re.IGNORECASE)
_REMEDY = "Put the images beside that file, or in `images` beside it or beside its folder."


def read_coco(documents: Mapping[Path, Any], zero_is_outside: bool) -> KeypointSet | None:
    """Classes, and keypoints of different classes, are the same if their names are."""
    categories: dict[Path, dict[Any, ToolKind]] = {}
    for path, document in documents.items():
        if isinstance(document, dict) and "annotations" in document:
            with understood_as(FORMAT, path):
                if found := {entry["id"]: _kind(entry) for entry in document["categories"] if entry.get("keypoints")}:
                    categories[path] = found
    if not categories:
        return None
    kinds = tuple(dict.fromkeys(kind for found in categories.values() for kind in found.values()))
    longest_first = sorted(kinds, key=lambda kind: -len(kind.keypoints))
    names = tuple(dict.fromkeys(name for kind in longest_first for name in kind.keypoints))
    skeleton, frames = Skeleton(names, kinds, mirrored=mirrored_by_name(names)), []
    for path, found in categories.items():
        with understood_as(FORMAT, path):
            frames += list(_frames(path, documents[path], found, skeleton, zero_is_outside))
    return KeypointSet(FORMAT, skeleton, frames)


def _kind(category: dict[str, Any]) -> ToolKind:
    names = tuple(name.strip() for name in category["keypoints"])
    if len(set(names)) < len(names):
        raise ValueError(f"two keypoints of {category['name']} have one name")
    return ToolKind(category["name"].strip(), names)


def _frames(
    path: Path, document: dict[str, Any], kinds: dict[Any, ToolKind], skeleton: Skeleton, zero_is_outside: bool
) -> Iterator[Frame]:
    by_image: dict[Any, list[dict[str, Any]]] = {image["id"]: [] for image in document["images"]}
    if len(by_image) < len(document["images"]):
        raise ValueError("two images have one id")
    category_ids = {category["id"] for category in document["categories"]}
    for annotation in document["annotations"]:
        if annotation["image_id"] not in by_image or annotation["category_id"] not in category_ids:
            raise ValueError(f"annotation {annotation.get('id')} names an image or a category that is not listed")
        if annotation["category_id"] in kinds and not annotation.get("iscrowd"):
            by_image[annotation["image_id"]].append(annotation)

    folder, split = path.absolute().parent, path.stem.rpartition("_")[2]
    folders = [base / inner for base in (folder, folder.parent) for inner in (f"images/{split}", split, "images", "")]
    for_testing = bool(_TESTING.search(path.stem) or _TESTING.fullmatch(folder.name))
    for entry in document["images"]:
        name = entry["file_name"].replace("\\", "/")
        image = find_image((folder / name for folder in folders), name, path, _REMEDY)
        size = image_size(image)
        stated = int(entry.get("height") or size[0]), int(entry.get("width") or size[1])
        if stated != size:
            raise ValueError(f"it says that {name} is {size_text(stated)}, but {image} is {size_text(size)}")
        with understood_as(FORMAT, f"{path}, for {name},"):
            labels = _labels(by_image[entry["id"]], size, kinds, skeleton, zero_is_outside)
        video = next((f"{key} {entry[key]}" for key in ("patient_id", "video_id") if key in entry), video_of(image))
        yield Frame(image, size, labels, video, for_testing)


def _labels(
    annotations: list[dict[str, Any]], size: Size, kinds: dict[Any, ToolKind], skeleton: Skeleton, zero_is_outside: bool
) -> Labels:
    classes, boxes, rows = [], [], []
    for annotation in annotations:
        kind, numbers = kinds[annotation["category_id"]], annotation.get("keypoints")
        x, y, width, height = map(float, annotation["bbox"])
        if min(width, height) <= 0:
            raise ValueError("a `bbox` must be a corner and a positive size")
        classes.append(skeleton.kinds.index(kind))
        boxes.append([x, y, x + width, y + height])
        rows.append(unlabelled_rows(len(skeleton.keypoints)))
        if numbers:
            if len(numbers) != 3 * len(kind.keypoints):
                raise ValueError(f"a {kind.name} needs {3 * len(kind.keypoints)} numbers, not {len(numbers)}")
            given = np.array(numbers, float).reshape(-1, 3)
            rows[-1][skeleton.places(kind.keypoints)] = with_states(given, zero_is_outside)
    return make_labels(size, len(skeleton.keypoints), classes, rows, boxes)
