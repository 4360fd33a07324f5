"""The stereo calibration in a bag's camera_info topics."""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from robot.calibration_files import read_calibration
from robot.camera import Size, StereoCalibration
from robot.errors import InputError
from robot.observation import LEFT, RIGHT
from sst.data.layouts.bag_images import name_words


def info_topic(image_topic: str) -> str:
    """It lies beside the image, whatever the transport."""
    folder, slash, _ = image_topic.removesuffix("/compressed").rpartition("/")
    return f"{folder}{slash}camera_info"


def describe(message: Any, image_topic: str) -> str | None:
    """The calibration file for the images on this topic, as JSON. None if the camera is not calibrated."""
    fields = {name.lower(): value for name, value in vars(message).items()}  # ROS 1's are capitals.
    matrix, distortion, turn, projection = (np.asarray(fields[name], float) for name in "kdrp")
    if not matrix[0]:
        return None
    model = message.distortion_model or "plumb_bob"
    if {"rect", "rectified"} & set(name_words(image_topic)):
        matrix, distortion, turn, model = projection.reshape(3, 4)[:, :3], np.zeros(5), np.eye(3), "plumb_bob"
    region = message.roi
    return json.dumps(
        {
            "width": message.width,
            "height": message.height,
            "cropped": (region.width, region.height) not in ((0, 0), (message.width, message.height)),
            "distortion_model": model,
            "camera_matrix": matrix.tolist(),
            "distortion_coefficients": distortion.tolist() or [0] * 5,
            "rectification_matrix": turn.tolist(),
            "projection_matrix": projection.tolist(),
        }
    )


def stereo_calibration(described: Mapping[str, set[str | None]], size: Size) -> StereoCalibration | None:
    """From each eye's distinct descriptions. None if neither is calibrated; an `InputError` if they cannot be used."""
    if not any(text for texts in described.values() for text in texts):
        return None
    with TemporaryDirectory() as folder:
        for eye in (LEFT, RIGHT):
            if len(described[eye]) > 1:
                raise InputError(f"The {eye} eye's changes during the recording.")
            if not (text := next(iter(described[eye]), None)):
                raise InputError(f"The {eye} eye has none.")
            fields = json.loads(text)
            if fields["cropped"]:
                raise InputError(f"The {eye} eye's images are cropped to a region of interest.")
            if bool(fields["projection_matrix"][3]) != (eye == RIGHT):
                raise InputError(
                    "The right eye's projection, and only that, must hold the baseline. The eyes are swapped, or were "
                    "calibrated one at a time."
                )
            Path(folder, eye).write_text(text, encoding="utf-8")
        try:
            return read_calibration([Path(folder, LEFT), Path(folder, RIGHT)], size)
        except InputError as error:
            raise InputError(str(error).replace(f"{folder}/", "camera_info ")) from None
