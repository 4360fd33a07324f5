"""A stereo pair with its labels, as a folder of PNG and JSON files. docs/surgical3d.md describes them."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from robot.camera import Size, StereoCalibration
from robot.errors import MALFORMED, InputError
from robot.images import decode_image
from robot.observation import LEFT, RIGHT
from surgical3d.stereo_pair import StoredPair, ToolLabel

VERSION = 1
_DESCRIPTION = "pair.json"
_UNFINISHED = ".partial"
_DEPTH_UNIT_M = 1e-5  # Zero means unknown.


def write_pair(folder: Path, pair: StoredPair) -> None:
    """The folder appears only when it is whole."""
    units = np.rint(pair.depths / _DEPTH_UNIT_M)
    pictures = {"": pair.images[..., ::-1], "depth_": np.where(units < 2**16, units, 0).astype(np.uint16)}
    if pair.masks is not None:
        pictures["mask_"] = pair.masks
    description = {
        "version": VERSION,
        "calibration": pair.calibration.to_json(),
        "metric": pair.metric,
        "tools": None if pair.tools is None else [vars(tool) for tool in pair.tools],
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=_UNFINISHED) as parent:
        partial = Path(parent) / folder.name
        partial.mkdir()
        for prefix, eyes in pictures.items():
            for eye, picture in zip((LEFT, RIGHT), eyes, strict=True):
                (partial / f"{prefix}{eye}.png").write_bytes(cv2.imencode(".png", picture)[1].data)
        (partial / _DESCRIPTION).write_text(json.dumps(description, default=np.ndarray.tolist))
        partial.rename(folder)


def find_pairs(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Make stereo pairs with `sst-data synth`.")
    folders = (path.parent for path in folder.rglob(f"depth_{LEFT}.png"))
    found = [pair for pair in folders if not pair.parent.name.startswith(_UNFINISHED)]
    if not found:
        raise InputError(f"{folder} holds no stereo pairs with depth. Make some with `sst-data synth`.")
    return sorted(found)


def read_pair(folder: Path) -> StoredPair:
    path = folder / _DESCRIPTION
    try:
        description = json.loads(path.read_bytes())
        if description["version"] > VERSION:
            raise InputError(f"{path} has format version {description['version']}, which is newer. Upgrade SST.")
        calibration, metric = StereoCalibration.from_json(description["calibration"]), bool(description["metric"])
        tools = None if description["tools"] is None else tuple(_tool(**tool) for tool in description["tools"])
    except (*MALFORMED, FileNotFoundError) as error:
        raise InputError(f"{path} is missing or damaged ({error!r}). Delete the pair's folder.") from None

    def read(prefix: str, mode: int) -> np.ndarray:
        return np.stack([_picture(folder / f"{prefix}{eye}.png", mode, calibration.size) for eye in (LEFT, RIGHT)])

    units = read("depth_", cv2.IMREAD_ANYDEPTH)
    depths = np.where(units > 0, units * np.float32(_DEPTH_UNIT_M), np.float32(np.nan))
    masks = read("mask_", cv2.IMREAD_GRAYSCALE) if (folder / f"mask_{LEFT}.png").exists() else None
    return StoredPair(read("", cv2.IMREAD_COLOR_RGB), depths, calibration, metric, masks, tools)


def _tool(kind: str, names: list[str], points: list, pixels: list, visibility: list) -> ToolLabel:
    count = len(names)
    arrays = np.reshape(points, (count, 3)), np.reshape(pixels, (2, count, 2)), np.reshape(visibility, (2, count))
    return ToolLabel(kind, tuple(names), *arrays)


def _picture(path: Path, mode: int, size: Size) -> np.ndarray:
    picture = decode_image(path.read_bytes(), path, mode) if path.is_file() else None
    if picture is None or picture.shape[:2] != size:
        raise InputError(f"{path} is missing or not of the calibration's size. Delete the pair's folder.")
    return picture
