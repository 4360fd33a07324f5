"""What the readers share: finding files, and saying which one is wrong."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import ExifTags, Image

from policies.pose.skeleton import State
from robot.camera import Size
from robot.errors import MALFORMED, InputError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
MAX_SIDE = 8192
MAX_LABEL_BYTES = 1 << 30
_SPLIT_FOLDER = re.compile(r"images?|(train|training|val|valid|validation|test|testing)\d*", re.IGNORECASE)
_EXPORT_TAIL = re.compile(r"_(png|jpe?g)\.rf\.\w+$")  # Roboflow's.
_EYE = re.compile(r"left|right|cam(era)?_?\d(?!\d)", re.IGNORECASE)
_FRAME_NUMBER = re.compile(r"\d+(?=\D*$)")
_SIDES = {"left": "right", "right": "left", "Left": "Right", "Right": "Left", "LEFT": "RIGHT", "RIGHT": "LEFT"}


def files_under(path: Path) -> list[Path]:
    """In natural order, through links, without hidden ones. A file stands for itself."""
    if path.is_file():
        return [path]
    found, seen = [], set()
    for folder, folders, names in os.walk(path, followlinks=True):
        fresh = (real := os.path.realpath(folder)) not in seen
        seen.add(real)
        folders[:] = sorted(name for name in folders if fresh and not name.startswith("."))
        found += [Path(folder, name) for name in names if fresh and not name.startswith(".")]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def images_under(path: Path) -> list[Path]:
    return [file for file in files_under(path) if file.suffix.lower() in IMAGE_SUFFIXES]


def image_size(path: Path, labelled: bool = True) -> Size:
    try:
        with Image.open(path) as image:
            width, height = image.size
            turned = image.format == "JPEG" and image.getexif().get(ExifTags.Base.Orientation, 1) > 1
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image ({error}). Copy it again from its source.") from None
    if max(width, height) > MAX_SIDE:
        raise InputError(f"{path} is {width}x{height}. Resize it to at most {MAX_SIDE} pixels a side.")
    if labelled and turned:
        raise InputError(
            f"{path} has an EXIF orientation, which only some labelling tools apply. "
            "Save it without one, the way up that it was labelled."
        )
    return height, width


def find_image(candidates: Iterable[Path], name: str, source: Path, remedy: str) -> Path:
    image = next((candidate for candidate in candidates if candidate.is_file()), None)
    if image is None:
        raise InputError(f"{source} labels {name}, which is missing. {remedy}")
    return image


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_LABEL_BYTES:
        raise InputError(f"{path} is over {MAX_LABEL_BYTES >> 30} GiB. Split it into several files.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_yaml(path: Path) -> Any:
    return yaml.load(read_text(path), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@contextmanager
def understood_as(format_: str, source: object) -> Iterator[None]:
    """Reports whatever goes wrong in making sense of `source` as a fault of it."""
    try:
        yield
    except InputError:
        raise
    except (*MALFORMED, yaml.YAMLError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{source} is not valid {format_}: {cause:.300}. Correct it, or export it again.") from None


def with_states(rows: np.ndarray, zero_is_outside: bool) -> np.ndarray:
    """COCO's and YOLO's (..., 3) rows of x, y and visibility, with a `State` in place of the last."""
    flags = rows[..., 2]
    if not np.isin(flags, (0, 1, 2)).all():
        raise ValueError(f"a keypoint's visibility must be 0, 1 or 2, not {np.setdiff1d(flags, (0, 1, 2))[0]:g}")
    states = np.where(flags == 0, State.OUTSIDE if zero_is_outside else State.UNLABELLED, flags)
    return np.concatenate([rows[..., :2], states[..., None]], -1)


def video_of(image: Path) -> str:
    """All of the path but folders such as `images` and `val`, the eye, and the name's last number."""
    folders = [name for name in image.parent.parts if not _SPLIT_FOLDER.fullmatch(name)]
    name = _FRAME_NUMBER.sub("", _EYE.sub("", _EXPORT_TAIL.sub("", image.stem)))
    return f"{_EYE.sub('', '/'.join(folders))}/{name}"


def mirrored_by_name(names: tuple[str, ...]) -> tuple[str, ...] | None:
    """None unless the names tell left from right, for others might do so unsaid."""
    mirrored = tuple(re.sub("|".join(_SIDES), lambda side: _SIDES[side[0]], name) for name in names)
    return mirrored if mirrored != names and set(mirrored) == set(names) else None
