"""A rectified stereo pair with depth, as a folder: two images, two 16-bit depth maps and `calibration.json`."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np

from robot.camera import StereoCalibration
from robot.errors import InputError
from robot.observation import LEFT, RIGHT

_DEPTH_UNIT_M = 1e-5  # Zero means unknown.
_CALIBRATION = "calibration.json"


def write_pair(folder: Path, images: np.ndarray, depths: np.ndarray, calibration: StereoCalibration) -> None:
    """The folder appears only when it is whole."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    units = np.rint(depths / _DEPTH_UNIT_M)
    units = np.where(units < 2**16, units, 0).astype(np.uint16)
    for eye, image, depth in zip((LEFT, RIGHT), images, units, strict=True):
        (partial / f"{eye}.png").write_bytes(cv2.imencode(".png", image[..., ::-1])[1].tobytes())
        (partial / f"depth_{eye}.png").write_bytes(cv2.imencode(".png", depth)[1].tobytes())
    (partial / _CALIBRATION).write_text(json.dumps(calibration.to_json()))
    partial.rename(folder)


def find_pairs(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Make stereo pairs with `sst-data synth`.")
    found = sorted(path.parent for path in folder.rglob(f"depth_{LEFT}.png") if not path.parent.name.startswith("."))
    if not found:
        raise InputError(f"{folder} holds no stereo pairs with depth. Make some with `sst-data synth`.")
    return found


def read_pair(folder: Path) -> tuple[np.ndarray, np.ndarray, StereoCalibration]:
    """Both eyes' RGB images, their depths in metres (NaN where unknown), and the calibration."""
    try:
        calibration = StereoCalibration.from_json(json.loads((folder / _CALIBRATION).read_bytes()))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / _CALIBRATION} is damaged ({error!r}). Delete the pair's folder.") from None

    def read(name: str, mode: int) -> np.ndarray:
        image = cv2.imread(str(folder / name), mode)
        if image is None or image.shape[:2] != calibration.size:
            raise InputError(
                f"{folder / name} is unreadable or not of the calibration's size. Delete the pair's folder."
            )
        return image

    images = np.stack([read(f"{eye}.png", cv2.IMREAD_COLOR)[..., ::-1] for eye in (LEFT, RIGHT)])
    units = np.stack([read(f"depth_{eye}.png", cv2.IMREAD_ANYDEPTH) for eye in (LEFT, RIGHT)]).astype(np.float32)
    return images, np.where(units > 0, units * _DEPTH_UNIT_M, np.nan), calibration
