"""Whether a set-up's pairs fit its calibration, and are the right way round."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from robot.calibration_check import SWAPPED, calibration_faults
from robot.calibration_files import UnusableCalibration, read_calibration
from robot.camera import StereoCalibration, same_aspect, size_text
from robot.episode_notices import UNPAIRED
from robot.eye_alignment import MIN_MATCHES, Pair, match_eyes
from sst.data.checks.eye_order import eye_order_findings
from sst.data.checks.film import spread
from sst.data.checks.findings import CALIBRATION, NOT_CHECKED, SWAPPED_EYES, Finding

_MATCHED_PAIRS = 2


def stereo_findings(
    pairs: Sequence[Pair], own: StereoCalibration | None, files: Sequence[Path], later: Sequence[np.ndarray] = ()
) -> list[Finding]:
    """Calibration `files` replace the recording's `own`. For `later`, see `eye_order_findings`."""
    size = pairs[0][0].shape[:2]
    for image in (*(eye for pair in pairs for eye in pair), *later):
        if image.shape[:2] != size:
            message = (
                f"Some of the eyes' images are {size_text(size)} and others {size_text(image.shape[:2])}. Check that "
                "both eyes come from one endoscope, at one size."
            )
            return [Finding(UNPAIRED, message, "warning" if same_aspect(image.shape[:2], size) else "blocking")]
    try:
        calibration = read_calibration(files, size) if files else own
    except UnusableCalibration as error:
        return [Finding(CALIBRATION, str(error), "blocking"), *eye_order_findings(pairs, later)]
    if calibration is None:
        return list(eye_order_findings(pairs, later))
    matched = [pairs[index] for index in spread(np.arange(len(pairs)), _MATCHED_PAIRS)]
    if faults := calibration_faults(calibration, matched):
        return [Finding(SWAPPED_EYES if SWAPPED in x else CALIBRATION, x, "blocking") for x in faults]
    if all(len(match_eyes(*pair)[0]) < MIN_MATCHES for pair in matched):
        message = "The images have too little texture in common to check the calibration against them."
        return [Finding(NOT_CHECKED, message, "note", "calibration")]
    return []
