"""Frames to compressed bytes and back."""

import cv2
import numpy as np

from robot.errors import InputError

# Colour is kept at full resolution: a thread is about a pixel wide.
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


def encode_jpeg(rgb: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()


def decode_image(data: bytes, source: object) -> np.ndarray:
    """Any format that OpenCV reads, as (height, width, 3) uint8 RGB. `source` names the image in an error."""
    try:
        bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        bgr = None
    if bgr is None:
        raise InputError(f"{source} is not an image, or is damaged or cut short. Copy it again from its source.")
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
