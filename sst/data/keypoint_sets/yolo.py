"""YOLO-pose: a YAML file that names folders of images, and a text file of labels for each image."""

from pathlib import Path
from typing import Any

import numpy as np

from policies.pose.skeleton import MAX_KEYPOINTS, Skeleton, State, ToolKind
from robot.camera import Size
from robot.errors import InputError
from sst.data.keypoint_sets.files import (
    image_size,
    images_under,
    read_text,
    read_yaml,
    understood_as,
    video_of,
    with_states,
)
from sst.data.keypoint_sets.labels import Frame, KeypointSet, Labels, make_labels

FORMAT = "YOLO-pose"
_PIXELS_FROM = 1.5  # A box's numbers are shares of the image, and exceed 1 only slightly.


def read_yolo(files: list[Path], zero_is_outside: bool) -> KeypointSet | None:
    found = [file for file in files if file.suffix in (".yaml", ".yml") and "kpt_shape" in read_text(file)]
    if not found:
        return None
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} each describe a set. Give --data the one that you mean.")
    path = found[0]
    with understood_as(FORMAT, path):
        description = read_yaml(path)
        count, numbers = description["kpt_shape"]
        if not (0 < count <= MAX_KEYPOINTS and numbers in (2, 3)):
            raise ValueError(f"`kpt_shape` must be 1 to {MAX_KEYPOINTS} keypoints, then 2 or 3")
        names = description["names"]
        if not (isinstance(names, list) or (isinstance(names, dict) and set(names) == set(range(len(names))))):
            raise ValueError("`names` must list the classes, or number them from 0 without a gap")
        classes = [str(names[number]) for number in range(len(names))]
        keypoints, mirrored = _keypoint_names(description, count)
        images = {
            image: split != "train"
            for split in ("test", "val", "train")
            for entry in np.ravel(description.get(split) or [])
            for image in _labelled(_images(path, str(description.get("path") or ""), str(entry)), split, path)
        }
    frames = []
    for image, for_testing in images.items():
        size = image_size(image)
        labels = _read_labels(_label_file(image), size, len(classes), count, numbers, zero_is_outside)
        frames.append(Frame(image, size, labels, video_of(image), for_testing))
    # Every class has `count` places, of which one with fewer keypoints leaves some empty.
    used = np.zeros((len(classes), count), bool)
    for frame in frames:
        np.logical_or.at(used, frame.labels.classes, frame.labels.states > State.OUTSIDE)
    kinds = [
        ToolKind(name, tuple(np.compress(row, keypoints).tolist())) for name, row in zip(classes, used, strict=True)
    ]
    return KeypointSet(FORMAT, Skeleton(keypoints, tuple(kinds), mirrored=mirrored), frames)


def _keypoint_names(description: dict[str, Any], count: int) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
    """A place has a name only if all classes agree on it."""
    given = {tuple(map(str, names)) for names in (description.get("kpt_names") or {}).values()}
    agreed = given.pop() if len(given) == 1 else ()
    names = agreed if len(set(agreed)) == len(agreed) == count else tuple(f"k{place + 1}" for place in range(count))
    flips = description.get("flip_idx")
    if flips and sorted(flips) != list(range(count)):
        raise ValueError(f"`flip_idx` must hold each of 0 to {count - 1} once")
    return names, tuple(names[place] for place in flips) if flips else None


def _images(description: Path, root: str, entry: str) -> list[Path]:
    """`path` is often the exporter's own, and Roboflow's entries begin with a `../` too many."""
    folder, entry = description.absolute().parent, entry.replace("\\", "/")
    places = (folder / root / entry, folder / entry.removeprefix("../"), folder / entry)
    place = next((place for place in places if place.exists()), None)
    if place is None:
        raise InputError(f"{description} names {entry}, but {places[0]} is missing. Correct its `path`, or that entry.")
    if place.is_dir():
        return images_under(place)
    return [place.parent / line.strip() for line in read_text(place).splitlines() if line.strip()]


def _labelled(images: list[Path], split: str, description: Path) -> list[Path]:
    """A whole folder without labels is not one of empty scenes. Test images often come so, and are left out."""
    if not images or any(_label_file(image).exists() for image in images):
        return images
    if split == "test":
        return []
    raise InputError(f"{description}: no `{split}` image has labels. Put them in files like {_label_file(images[0])}.")


def _label_file(image: Path) -> Path:
    """In `labels` in place of the last `images`, or else beside the image."""
    before, images, after = image.with_suffix(".txt").as_posix().rpartition("/images/")
    return Path(f"{before}/labels/{after}" if images else after)


def _read_labels(path: Path, size: Size, classes: int, count: int, numbers: int, zero_is_outside: bool) -> Labels:
    """An image without a file shows no instrument."""
    kinds, boxes, rows, extent = [], [], [], np.array(size[::-1])
    for number, line in enumerate(read_text(path).splitlines() if path.exists() else [], 1):
        if not line.strip():
            continue
        with understood_as(FORMAT, f"{path}, line {number},"):
            values = np.array(line.split(), float)
            if len(values) != 5 + count * numbers or not np.isfinite(values).all():
                raise ValueError(f"it needs {5 + count * numbers} finite numbers: a class, a box and the keypoints")
            if values[0] not in range(classes):
                raise ValueError(f"the class must be from 0 to {classes - 1}, not {values[0]:g}")
            if np.abs(values[1:5]).max() > _PIXELS_FROM or values[3:5].min() <= 0:
                raise ValueError("the box must be a centre and a positive size, as shares of the image")
            centre, sides, points = values[1:3] * extent, values[3:5] * extent, values[5:].reshape(count, numbers)
            flags = points[:, 2] if numbers == 3 else 2 * (points > 0).any(1)
            rows.append(with_states(np.column_stack([points[:, :2] * extent, flags]), zero_is_outside))
            kinds.append(values[0])
            boxes.append([centre - sides / 2, centre + sides / 2])
    return make_labels(size, count, kinds, rows, boxes)
