"""Reads the stereo calibration files that labs hold, and refuses those that would give wrong distances."""

import configparser
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from robot.calibration_check import rig_faults
from robot.camera import CONFIRMED_BASELINE, Camera, Size, StereoCalibration, same_aspect, size_text
from robot.errors import InputError
from robot.frames import make_pose

MAX_BYTES = 1 << 20

# Every format is translated to OpenCV's names, in lower case. These are their other spellings.
_ALIASES = {"k1": "m1", "k2": "m2", "image_width": "width", "image_height": "height"}
_PARTS = {
    "m1": "the left camera matrix (M1)",
    "m2": "the right camera matrix (M2)",
    "d1": "the left distortion (D1)",
    "d2": "the right distortion (D2)",
    "r": "the rotation between the eyes (R)",
    "t": "the translation between the eyes (T)",
}
_MALFORMED = (ValueError, TypeError, AttributeError, RecursionError, SyntaxError, yaml.YAMLError, configparser.Error)

# Beside those: "width", "height", the confirmed baseline, ROS's "turn1" and "turn2", the flags "metres" and "plain".
Fields = dict[str, np.ndarray]


class UnusableCalibration(InputError):
    """Its files were read, but its numbers cannot be right."""


def read_calibration(paths: Sequence[Path], image_size: Size) -> StereoCalibration:
    """One calibration from its files, in any order, rescaled to `image_size`."""
    fields: Fields = {}
    for path in paths:
        for name, value in _read_fields(path).items():
            if not np.array_equal(fields.setdefault(name, value), value):
                part = _PARTS.get(name, name)
                raise InputError(
                    f"{path} gives {part} again, differently. Name the files of one calibration, made in stereo."
                )
    try:
        calibration = _assemble(fields, image_size)
        _check(calibration, image_size, size_stated="width" in fields)
    except ValueError as error:
        raise UnusableCalibration(f"The calibration in {', '.join(map(str, paths))} cannot be used: {error}.") from None
    return calibration.resized(image_size)


def _read_fields(path: Path) -> Fields:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, too large for a calibration file.")
    try:
        nodes = _parse(path.read_text(encoding="utf-8-sig").strip(), path.name.lower())
        fields = {name: _numbers(node) for name, node in nodes.items()}
    except KeyError as error:
        raise InputError(f"{path} has no {error} entry, which this kind of calibration file needs.") from None
    except _MALFORMED as error:
        raise InputError(f"{path} cannot be read as a calibration: {' '.join(str(error).split())[:300]}") from None
    if not fields:
        raise InputError(f"{path} holds no stereo calibration: expected ROS camera_info, or M1, D1, M2, D2, R and T.")
    return fields


def _numbers(node: Any) -> np.ndarray:
    data = node["data"] if isinstance(node, Mapping) else node
    values = np.array(data.split() if isinstance(data, str) else data, float).ravel()
    if not (values.size and np.isfinite(values).all()):
        raise ValueError("a value is empty or not a finite number")
    return values


def _parse(text: str, file_name: str) -> dict[str, Any]:
    if not text:
        raise ValueError("it is empty")
    if re.search(r"^[ \t]*\[ *stereo", text, re.I | re.M):
        return _from_ini(text)
    if text.startswith("<"):
        nodes = {node.tag: node.findtext("data", node.text) for node in ElementTree.fromstring(text)}
    elif text.startswith("{"):
        nodes = json.loads(text)
    elif re.search(r"^[^#\n]*:", text, re.M):
        # OpenCV's first line is not valid YAML. The base loader builds only text, lists and mappings, and skips tags.
        nodes = yaml.load(re.sub(r"^%YAML.*", "", text, flags=re.M), yaml.BaseLoader)
    else:
        return _from_plain_text(text, file_name)
    nodes = {_ALIASES.get(name.lower(), name.lower()): node for name, node in nodes.items()}
    fields = {name: nodes[name] for name in ("width", "height", CONFIRMED_BASELINE) if name in nodes}
    if "right_from_left_m" in nodes:
        return fields | _from_own(StereoCalibration.from_json(nodes))
    if "projection_matrix" in nodes:
        return fields | _from_ros(nodes)
    return fields | {name: nodes[name] for name in _PARTS if name in nodes}


def _from_own(calibration: StereoCalibration) -> dict[str, Any]:
    left, right, pose = calibration.left, calibration.right, calibration.right_from_left
    eyes = {"m1": left.matrix, "d1": left.distortion, "m2": right.matrix, "d2": right.distortion}
    return eyes | {"r": pose[:3, :3], "t": pose[:3, 3], "metres": 1}


def _from_ros(nodes: dict[str, Any]) -> dict[str, Any]:
    """Only the right eye's projection has a translation, which tells the two files apart."""
    if nodes.get("distortion_model", "plumb_bob").lower() not in ("plumb_bob", "rational_polynomial"):
        raise ValueError("its distortion_model must be plumb_bob or rational_polynomial")
    focal, _, _, shift = _numbers(nodes["projection_matrix"]).reshape(3, 4)[0]
    if focal <= 0:
        raise ValueError("its projection_matrix has no focal length, so the camera was never calibrated")
    turn = _numbers(nodes["rectification_matrix"]).reshape(3, 3)
    eye = 2 if shift else 1
    fields = {f"m{eye}": nodes["camera_matrix"], f"d{eye}": nodes["distortion_coefficients"], f"turn{eye}": turn}
    return (
        fields
        | {"width": nodes["width"], "height": nodes["height"]}
        | ({"t": turn[0] * shift / focal} if shift else {})
    )


def _from_ini(text: str) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
    parser.read_string(text)
    sections = {name.strip().lower(): section for name, section in parser.items()}
    left, right = sections["stereoleft"], sections["stereoright"]
    fields: dict[str, Any] = {"width": left["res_x"], "height": left["res_y"]}
    for eye, section in enumerate((left, right), 1):
        fields[f"m{eye}"] = [section["fc_x"], 0, section["cc_x"], 0, section["fc_y"], section["cc_y"], 0, 0, 1]
        fields[f"d{eye}"] = [section[f"kc_{i}"] if i < 4 else section.get(f"kc_{i}", "0") for i in range(8)]
    return fields | {"r": [right[f"r_{i}"] for i in range(9)], "t": [right[f"t_{i}"] for i in range(3)]}


def _from_plain_text(text: str, file_name: str) -> dict[str, Any]:
    """One matrix a file: the 4x4 from left to right, or an eye's 3x3 or distortion."""
    values = _numbers(re.sub("#.*", "", text))
    if values.size == 16:
        return {"r": values.reshape(4, 4)[:3, :3], "t": values.reshape(4, 4)[:3, 3]}
    if ("left" in file_name) == ("right" in file_name):
        raise ValueError("it is no 4x4 matrix, and its name must say which eye it is for, 'left' or 'right'")
    eye = 1 if "left" in file_name else 2
    return {f"m{eye}": values, "plain": 1} if values.size == 9 else {f"d{eye}": values}


def _assemble(fields: Fields, image_size: Size) -> StereoCalibration:
    # Plain matrices come without distortion when their images are already undistorted.
    if "plain" in fields and not fields.keys() & {"d1", "d2"}:
        fields["d1"] = fields["d2"] = np.zeros(5)
    if "turn1" in fields and "turn2" in fields:
        fields["r"] = fields["turn2"].reshape(3, 3).T @ fields["turn1"].reshape(3, 3)
    if missing := ", ".join(part for name, part in _PARTS.items() if name not in fields):
        raise ValueError(f"it lacks {missing}. Name all of its files")
    if fields["t"].size != 3 or fields["r"].size != 9:
        raise ValueError("R must be a 3x3 matrix and T three numbers")
    pose = make_pose(_translation_m(fields), fields["r"].reshape(3, 3))
    if ("width" in fields) != ("height" in fields):
        raise ValueError("it gives only one of the image's width and height")
    size = (int(fields["height"][0]), int(fields["width"][0])) if "width" in fields else image_size
    return StereoCalibration(size, _camera(fields, 1), _camera(fields, 2), pose, CONFIRMED_BASELINE in fields)


def _camera(fields: Fields, eye: int) -> Camera:
    matrix, distortion = fields[f"m{eye}"], fields[f"d{eye}"]
    if matrix.size != 9 or min(matrix[[0, 4]]) <= 0 or not np.allclose(matrix[[3, 6, 7, 8]], (0, 0, 0, 1)):
        raise ValueError(f"{_PARTS[f'm{eye}']} must have the rows (fx 0 cx), (0 fy cy) and (0 0 1)")
    if distortion.size not in (4, 5, 8, 12, 14):
        raise ValueError(f"{_PARTS[f'd{eye}']} has {distortion.size} terms, not OpenCV's 4, 5, 8, 12 or 14")
    return Camera(matrix.reshape(3, 3), distortion)


def _translation_m(fields: Fields) -> np.ndarray:
    """Only SST's JSON states its unit. Other files are in metres or millimetres, and no baseline is half a metre."""
    translation = fields["t"] / (1 if "metres" in fields or np.linalg.norm(fields["t"]) < 0.5 else 1000)
    length_mm = 1000 * np.linalg.norm(translation)
    if CONFIRMED_BASELINE in fields and not np.isclose(length_mm, fields[CONFIRMED_BASELINE][0], rtol=0.02):
        raise ValueError(
            f"its baseline is {length_mm:.3g} mm, but {CONFIRMED_BASELINE} is {fields[CONFIRMED_BASELINE][0]:g}. "
            "Check the board's square size and calibrate again"
        )
    return translation


def _check(calibration: StereoCalibration, image_size: Size, size_stated: bool) -> None:
    if faults := rig_faults(calibration):
        raise ValueError(" ".join(faults).removesuffix("."))
    if min(calibration.size) <= 0 or not same_aspect(calibration.size, image_size):
        raise ValueError(
            f"it is for {size_text(calibration.size)} images, and these are {size_text(image_size)}, another shape"
        )
    # Where no size is stated, only the optical centre can show that the images have been resized since.
    centre = (calibration.left.matrix[:2, 2] + calibration.right.matrix[:2, 2]) / 2
    if np.abs(centre / calibration.size[::-1] - 0.5).max() > (0.3 if size_stated else 0.1):
        raise ValueError(
            f"its optical centre ({centre[0]:.0f}, {centre[1]:.0f}) is far from the middle of a "
            f"{size_text(calibration.size)} image. State the size that it was made at: add a YAML file with "
            "image_width and image_height to the calibration's files"
        )
