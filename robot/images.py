"""Frames to compressed bytes and back."""

import math
import struct
from io import BytesIO

import cv2
import numpy as np
from PIL import ExifTags, Image

from robot.errors import MALFORMED, InputError

MAX_PIXELS = 8192 * 8192
# Colour is kept at full resolution: a thread is about a pixel wide.
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
_RGB = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION


def encode_jpeg(rgb: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()


def decode_image(data: bytes, source: object, mode: int = _RGB) -> np.ndarray:
    """(height, width, 3) uint8 RGB, or as another `cv2.IMREAD_*` mode says. `source` names the image in an error.

    A few kilobytes can describe gigabytes of pixels, so the size is checked first.
    """
    try:
        if _stated_pixels(data) > MAX_PIXELS:
            raise Image.DecompressionBombError
        image = cv2.imdecode(np.frombuffer(data, np.uint8), mode)
    except Image.DecompressionBombError:
        raise InputError(f"{source} has over {MAX_PIXELS // 10**6} million pixels. Make it smaller.") from None
    except (*MALFORMED, OSError, SyntaxError, struct.error, cv2.error):
        image = None
    if image is None:
        raise InputError(f"{source} is not an image, or is damaged or cut short. Copy it again from its source.")
    return image


def _stated_pixels(data: bytes) -> int:
    try:
        return math.prod(Image.open(BytesIO(data)).size)
    except Image.UnidentifiedImageError:
        tags = Image.Exif()  # Pillow cannot open a TIFF of x, y and z, but reads its tags.
        tags.load(data)
        return int(tags[ExifTags.Base.ImageWidth]) * int(tags[ExifTags.Base.ImageLength])
