"""Stereo pairs with true depth, from Surgical3D, SCARED and SERV-CT folders as they are published."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from robot.calibration_files import read_calibration
from robot.camera import Camera, Size, StereoCalibration, size_text
from robot.errors import MALFORMED, InputError
from robot.frames import make_pose
from robot.images import decode_image
from sst.data.label_folder import is_model_labelled
from sst.data.pair_files import read_pair
from sst.image_files import read_eyes
from surgical3d.surfaces import Part

_SERV_CT_UNIT_M = 1e-3 / 256
_SERV_CT_UNKNOWN = (255, 0, 0)  # Blue, in OpenCV's order.


@dataclass(frozen=True)
class TruePair:
    left: np.ndarray  # (H, W, 3) uint8 RGB
    right: np.ndarray
    depth: np.ndarray  # (H, W) metres on the left image's grid, NaN where unknown
    calibration: StereoCalibration
    instruments: np.ndarray | None = None  # (H, W) bool
    metric: bool = True
    model_labelled: bool = False


def _read_surgical3d(depth_file: Path) -> TruePair:
    pair = read_pair(depth_file.parent)
    instruments = None if pair.masks is None else np.isin(pair.masks[0] % 16, (Part.SHAFT, Part.WRIST, Part.JAWS))
    left, right = pair.images
    labelled = is_model_labelled(depth_file.parent)
    return TruePair(left, right, pair.depths[0], pair.calibration, instruments, pair.metric, labelled)


def _read_scared(depth_file: Path) -> TruePair:
    folder = depth_file.parent
    left, right = read_eyes(_child(folder, "Left_Image.png"), _child(folder, "Right_Image.png"))
    calibration = read_calibration([_child(folder, "endoscope_calibration.yaml")], left.shape[:2])
    points_mm = _read_map(depth_file, left.shape[:2], cv2.IMREAD_UNCHANGED)
    if points_mm.shape[2:] != (3,) or points_mm.dtype.kind != "f":
        raise InputError(f"{depth_file} does not hold x, y and z for each pixel. Copy it again from the data set.")
    z_mm = points_mm[..., 0]  # OpenCV reverses the channels.
    return TruePair(left, right, np.where(np.isfinite(z_mm) & (z_mm > 0), z_mm / 1000, np.nan), calibration)


def _read_serv_ct(depth_file: Path) -> TruePair:
    truth, experiment = depth_file.parents[1], depth_file.parents[2]
    left, right = read_eyes(*(_child(experiment, f"{eye}_rectified", depth_file.name) for eye in ("Left", "Right")))
    size = left.shape[:2]
    units = _read_map(depth_file, size, cv2.IMREAD_ANYDEPTH)
    if units.dtype != np.uint16:
        raise InputError(f"{depth_file} is not a 16-bit depth map. Copy it again from the data set.")
    occlusion = _read_map(_child(truth, "OcclusionL", depth_file.name), size, cv2.IMREAD_COLOR)
    known = (units > 0) & (occlusion != _SERV_CT_UNKNOWN).any(-1)
    calibration = _read_projections(_child(experiment, "Rectified_calibration", f"{depth_file.stem}.json"), size)
    return TruePair(left, right, np.where(known, units * _SERV_CT_UNIT_M, np.nan), calibration)


def _read_projections(path: Path, size: Size) -> StereoCalibration:
    """From the rectified eyes' 3x4 projections, in pixels and millimetres."""
    try:
        nodes = json.loads(path.read_bytes())
        one, two = (np.array(nodes[name]["data"], float).reshape(3, 4) for name in ("P1", "P2"))
        if not (np.isfinite([one, two]).all() and two[0, 3] < 0 < min(one[0, 0], two[0, 0])):
            raise ValueError("no focal length, or the right eye is not on the right")
    except MALFORMED as error:
        raise InputError(f"{path} does not hold SERV-CT's P1 and P2 ({error!r}). Copy it again.") from None
    left, right = (Camera(projection[:, :3].copy(), np.zeros(5)) for projection in (one, two))
    return StereoCalibration(size, left, right, make_pose((two[0, 3] / two[0, 0] / 1000, 0, 0)))


def _child(folder: Path, *names: str) -> Path:
    """In any letter case."""
    for name in names:
        found = [path for path in folder.iterdir() if path.name.lower() == name.lower()]
        if not found:
            raise InputError(f"{folder / name} is missing. Copy it again from the data set.")
        folder = found[0]
    return folder


def _read_map(path: Path, size: Size, mode: int) -> np.ndarray:
    values = decode_image(path.read_bytes(), path, mode)
    if values.shape[:2] != size:
        raise InputError(f"{path} is not {size_text(size)} like its images. Copy it again.")
    return values


class Layout(NamedTuple):
    name: str
    depth_file: str  # Each pair has one whose path, in lower case, ends like this.
    read: Callable[[Path], TruePair]


LAYOUTS = (
    Layout("Surgical3D", "depth_left.png", _read_surgical3d),
    Layout("SCARED", "left_depth_map.tif*", _read_scared),
    Layout("SERV-CT", "ground_truth_ct/depthl/*.png", _read_serv_ct),
)


def find_true_pairs(folder: Path) -> tuple[Layout, list[Path]]:
    """The one layout under `folder`, and what to `read` for each of its pairs."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give --data a Surgical3D, SCARED or SERV-CT folder.")
    found: dict[Layout, list[Path]] = {}
    seen = set()
    for parent, folders, files in os.walk(folder.absolute(), followlinks=True):
        if (resolved := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(resolved)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for path in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
            lower = Path(str(path).lower())
            if layout := next((layout for layout in LAYOUTS if lower.match(layout.depth_file)), None):
                found.setdefault(layout, []).append(path)
    if not found:
        looked_for = ", ".join(f"{layout.name}'s {layout.depth_file}" for layout in LAYOUTS)
        raise InputError(f"{folder} holds no stereo pairs with true depth. Looked for {looked_for}.")
    if len(found) > 1:
        raise InputError(f"{folder} holds {' and '.join(x.name for x in found)} pairs. Give --data one set at a time.")
    return found.popitem()
