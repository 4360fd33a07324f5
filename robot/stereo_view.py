"""What a network sees of a stereo pair: the one preprocessing for training, deployment and depth."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import cv2
import numpy as np

from robot.camera import Size, StereoCalibration, map_pixels, pixel_scaling, same_aspect, size_text
from robot.errors import InputError
from robot.eye_alignment import MIN_MATCHES, EyeAlignment, Pair
from robot.rectifier import Rectifier, field_aspect

SEARCHED = (-0.094, 0.281)  # The disparities that the compact model searches, in widths.
_USUAL_LEAST = -0.03  # It learns from few below this, so where a pattern repeats it takes them for greater ones.
TISSUE_M = (0.03, 0.2)
FARTHEST_BASELINES = 100.0  # Half a metre for an endoscope. Beyond it lie only mismatches.
# A typical endoscope, which sets the scale of normalised space.
_FOCAL_WIDTHS, _BASELINE_M, _DISTANCE_M = 0.9, 0.005, 0.07


def fitted_size(input_size: Size, width: int, multiple: int, calibration: StereoCalibration | None = None) -> Size:
    """The size of this `width`, with a height that `multiple` divides, that stretches the picture least."""
    aspect = field_aspect(calibration) if calibration else input_size[1] / input_size[0]
    return max(1, round(width / aspect / multiple)) * multiple, width


class StereoView:
    """Turns frames of `input_size`, or of its aspect, into frames of `size` that hold the whole left picture.

    With a calibration they are undistorted and rectified, and each eye keeps its own field, so converged eyes have a
    negative disparity at infinity. Then `alignment` is undone in the right eye, which also moves `shift_px` to the
    right. Where that leaves no picture, the nearest pixel is repeated.

    `pixel_to_point` maps the view's (column, row, disparity, 1) to a homogeneous point. Calibrated, the point is in
    the left camera's frame, and the last row gives the view's inverse depth in 1/metres. Otherwise the map is affine,
    and its differences are about metres for a typical endoscope at a typical distance.
    """

    def __init__(
        self,
        input_size: Size,
        size: Size,
        calibration: StereoCalibration | None = None,
        alignment: EyeAlignment | None = None,
        shift_px: int = 0,
    ) -> None:
        self.input_size: Size = (int(input_size[0]), int(input_size[1]))
        self.size: Size = (int(size[0]), int(size[1]))
        self.calibration, self.alignment, self.shift_px = calibration, alignment or EyeAlignment(), int(shift_px)
        self._unaligned = self.alignment.right_from_aligned(self.size) @ [[1, 0, -shift_px], [0, 1, 0], [0, 0, 1]]
        self._rectifier = None
        self.rectified: StereoCalibration | None = None  # Of the view's own images: parallel eyes that differ in cx.
        if calibration is None:
            self.pixel_to_point = _normalised_space(self.input_size, self.size).astype(np.float32)
            return
        if not same_aspect(calibration.size, self.input_size):
            raise InputError(
                f"The calibration is for {size_text(calibration.size)} images, but these are "
                f"{size_text(self.input_size)}, another shape. Use a calibration made for these images."
            )
        rectifier = Rectifier(calibration.resized(self.input_size), self.size)
        self.rectified = rectifier.rectified(shift_px)
        self.pixel_to_point = rectifier.pixel_to_point(shift_px).astype(np.float32)
        self._rectifier = None if rectifier.only_resizes() else rectifier

    @classmethod
    def fit(
        cls, input_size: Size, size: Size, calibration: StereoCalibration | None, matches: Callable[[], np.ndarray]
    ) -> "StereoView":
        """The view of one set-up, with its rows aligned and its disparities shifted into `SEARCHED`.

        `matches` gives (N, 2 eyes, 2) pixels of the input. It is called only if the calibration leaves a doubt.
        """
        plain = cls(input_size, size, calibration)
        if not plain.rectified:
            found = matches()
            return cls(input_size, size, None, EyeAlignment.fit(found, input_size), _shift(plain.span(found), size))
        per_pixel, at_zero = plain.pixel_to_point[3, 2:]  # Inverse depth is linear in disparity.
        span = (1 / np.array(TISSUE_M[::-1]) - at_zero) / per_pixel / size[1]
        # Rectified frames are left as they are if they allow it, and a wide rig does not look at tissue.
        if not _usual(span) and (not plain._rectifier or np.ptp(span) > np.ptp(SEARCHED)):
            span = plain.span(matches())
        return cls(input_size, size, calibration, shift_px=_shift(span, size))

    def __call__(self, left: np.ndarray, right: np.ndarray) -> Pair:
        """A frame that needs no change is returned itself, not copied."""
        left, right = self._see(left, 0), self._see(right, 1)
        if not np.array_equal(self._unaligned, np.eye(3)):
            flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
            right = cv2.warpAffine(right, self._unaligned[:2], self.size[::-1], None, flags, cv2.BORDER_REPLICATE)
        return left, right

    def _see(self, frame: np.ndarray, eye: int) -> np.ndarray:
        if not same_aspect(frame.shape[:2], self.input_size):
            raise InputError(
                f"The {('left', 'right')[eye]} image is {size_text(frame.shape[:2])}, but images of the shape of "
                f"{size_text(self.input_size)} are expected. Use the same camera format throughout."
            )
        if self._rectifier:
            frame = self._rectifier.rectify(frame, eye)
        if frame.shape[:2] == self.size:
            return frame
        shrinks = frame.shape[0] > self.size[0] or frame.shape[1] > self.size[1]
        return cv2.resize(frame, self.size[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)

    def locate(self, pixels: np.ndarray, eye: int = 0) -> np.ndarray:
        """Where (N, 2) pixels of an eye's input lie in the view."""
        if self._rectifier:
            pixels = self._rectifier.locate(pixels, eye)
        else:
            pixels = map_pixels(pixel_scaling(self.input_size, self.size), pixels)
        return map_pixels(np.linalg.inv(self._unaligned), pixels) if eye else pixels

    def source(self, pixels: np.ndarray, eye: int = 0) -> np.ndarray:
        """Where (N, 2) pixels of an eye's view lie in its input, which may not reach them."""
        pixels = map_pixels(self._unaligned, pixels) if eye else pixels
        if self._rectifier:
            return self._rectifier.source(pixels, eye)
        return map_pixels(pixel_scaling(self.size, self.input_size), pixels)

    def points(self, pixels: np.ndarray, disparity: np.ndarray) -> np.ndarray:
        """From (H, W, 2) of the view's pixels, with their disparities, to points. NaN beyond `FARTHEST_BASELINES`."""
        homogeneous = cv2.transform(np.dstack([pixels, disparity]), self.pixel_to_point)
        least = 1 / (FARTHEST_BASELINES * self.calibration.baseline_m) if self.calibration else 0
        return homogeneous[..., :3] / np.where(homogeneous[..., 3:] > least, homogeneous[..., 3:], np.nan)

    def span(self, matches: np.ndarray) -> np.ndarray:
        """The least and greatest disparity, in widths, of all but the stray `matches`. Zeros if they are too few."""
        if len(matches) < MIN_MATCHES:
            return np.zeros(2)
        disparities = self.locate(matches[:, 0])[:, 0] - self.locate(matches[:, 1], 1)[:, 0]
        return np.percentile(disparities, (1, 99)) / self.size[1]

    def check_searched(self, matches: np.ndarray) -> None:
        """Refuse a scene that is too deep for the compact model, however the right eye is shifted."""
        if (spread := np.ptp(self.span(matches))) > np.ptp(SEARCHED):
            raise InputError(
                f"The disparities spread over {spread:.0%} of the images' width, but the compact model searches "
                f"{np.ptp(SEARCHED):.0%}. Move the endoscope farther from the nearest object, or use MASt3R."
            )

    def to_json(self) -> dict[str, Any]:
        return {
            "input_size": list(self.input_size),
            "size": list(self.size),
            "calibration": self.calibration.to_json() if self.calibration else None,
            "alignment": asdict(self.alignment),
            "shift_px": self.shift_px,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "StereoView":
        calibration = StereoCalibration.from_json(data["calibration"]) if data["calibration"] else None
        return cls(data["input_size"], data["size"], calibration, EyeAlignment(**data["alignment"]), data["shift_px"])


def _usual(span: np.ndarray) -> bool:
    return bool(span[0] >= _USUAL_LEAST and span[1] <= SEARCHED[1])


def _shift(span: np.ndarray, size: Size) -> int:
    """Low disparities rise to the usual ones, and high ones fall. Neither goes past the middle of `SEARCHED`."""
    to_middle, to_usual = float(span.mean() - np.mean(SEARCHED)), min(float(span[0]) - _USUAL_LEAST, 0)
    return 0 if _usual(span) else round(max(to_middle, to_usual) * size[1])


def _normalised_space(input_size: Size, size: Size) -> np.ndarray:
    """The typical endoscope's unprojection, linearised about the middle of the image and the typical distance."""
    height, width = size
    field_m = _DISTANCE_M / _FOCAL_WIDTHS
    x, y = field_m / width, field_m * input_size[0] / input_size[1] / height
    z = x * _DISTANCE_M / _BASELINE_M
    return np.array(
        [[x, 0, 0, -x * (width - 1) / 2], [0, y, 0, -y * (height - 1) / 2], [0, 0, -z, 2 * _DISTANCE_M], [0, 0, 0, 1]]
    )
