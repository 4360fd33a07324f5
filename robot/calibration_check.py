"""Whether a calibration is believable, and whether it fits the images. Each fault is a sentence with its remedy."""

from collections.abc import Sequence

import numpy as np

from robot.camera import CONFIRMED_BASELINE, StereoCalibration, same_aspect, size_text
from robot.eye_alignment import MIN_MATCHES, QUOTED_WIDTH, Pair, pooled_matches
from robot.stereo_view import FARTHEST_BASELINES

ENDOSCOPE_BASELINE_MM = (2.0, 10.0)
MAX_TURN_DEGREES = 20.0
MAX_ROW_ERROR_PX = 3.0  # The median, at `QUOTED_WIDTH`. Real calibrations leave 1 to 2.
DISTANCE_BASELINES = (2.0, FARTHEST_BASELINES)  # The median; 10 to 500 mm for a 5 mm endoscope.
MAX_SHARE_BEHIND = 0.25
SWAPPED = "The eyes are swapped"  # In each fault that says so.


def calibration_faults(calibration: StereoCalibration, pairs: Sequence[Pair]) -> list[str]:
    """`pairs` are (left, right) RGB frames of one set-up. Where they have too little texture, they find no fault."""
    for left, _ in pairs:
        if not same_aspect(left.shape[:2], calibration.size):
            return [
                f"The calibration is for {size_text(calibration.size)} images, but these are "
                f"{size_text(left.shape[:2])}, another shape. Use a calibration made for these images."
            ]
    return rig_faults(calibration) or match_faults(calibration, pooled_matches(pairs, calibration.size))


def rig_faults(calibration: StereoCalibration) -> list[str]:
    """What is wrong without looking at an image. No image can show that a baseline has the wrong scale."""
    rotation, translation = calibration.right_from_left[:3, :3], calibration.right_from_left[:3, 3]
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3) or np.linalg.det(rotation) < 0:
        return ["The calibration's R is not a rotation matrix. Calibrate again."]
    if translation[0] >= 0:
        return [f"The right eye is not to the right of the left eye. {SWAPPED}, or T is inverted."]
    faults = []
    (low, high), baseline_mm = ENDOSCOPE_BASELINE_MM, 1000 * calibration.baseline_m
    if not (calibration.baseline_confirmed or low <= baseline_mm <= high):
        faults.append(
            f"The baseline is {baseline_mm:.3g} mm, but an endoscope's is {low:g} to {high:g} mm, and every distance "
            "scales with it. Check the board's square size and calibrate again. If the lenses really are that far "
            f"apart, add a YAML file with the line '{CONFIRMED_BASELINE}: {baseline_mm:.3g}' to the calibration's "
            "files."
        )
    degrees = np.degrees(np.arccos(np.clip((min(map(np.trace, calibration.rectifying_turns())) - 1) / 2, -1, 1)))
    if degrees > MAX_TURN_DEGREES:
        faults.append(
            f"Rectifying would turn an eye by {degrees:.0f} degrees, but an endoscope's are nearly parallel (at most "
            f"{MAX_TURN_DEGREES:.0f}). Calibrate again."
        )
    return faults


def match_faults(calibration: StereoCalibration, matches: np.ndarray) -> list[str]:
    """`matches` are (N, 2 eyes, 2) pixels of images of the calibration's size."""
    if len(matches) < MIN_MATCHES or not (misfit := _misfit(calibration, matches)):
        return []
    if not _misfit(calibration, matches[:, ::-1]):
        return [f"{SWAPPED}: {misfit}, but they fit the other way round. Exchange the left and right images."]
    return [
        f"The calibration does not fit the images: {misfit}. It may be for another endoscope, zoom or crop, or the "
        "images may be rectified already. Calibrate again, or go without a calibration and without metric depth."
    ]


def _misfit(calibration: StereoCalibration, matches: np.ndarray) -> str | None:
    eyes = zip((calibration.left, calibration.right), calibration.rectifying_turns(), strict=True)
    rays = np.stack([eye.rays(matches[:, i]) @ turn.T for i, (eye, turn) in enumerate(eyes)])
    left, right = rays[..., :2] / rays[..., 2:]
    nearness, row_errors = (left - right).T  # The first is the baseline over the depth.
    row_error = np.median(np.abs(row_errors)) * calibration.left.matrix[1, 1] * QUOTED_WIDTH / calibration.size[1]
    if not row_error <= MAX_ROW_ERROR_PX:
        return (
            f"after rectifying, matching points are a median {row_error:.1f} px apart in row at a width of "
            f"{QUOTED_WIDTH} (at most {MAX_ROW_ERROR_PX:g} is right)"
        )
    if (behind := np.mean(nearness <= 0)) > MAX_SHARE_BEHIND:
        return f"{behind:.0%} of the matching points would lie behind the camera"
    distance_mm = 1000 * calibration.baseline_m / np.median(nearness)
    near_mm, far_mm = 1000 * calibration.baseline_m * np.array(DISTANCE_BASELINES)
    if not near_mm <= distance_mm <= far_mm:
        return f"the scene would be {distance_mm:.0f} mm away ({near_mm:.0f} to {far_mm:.0f} is believable)"
    return None
