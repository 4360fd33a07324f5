"""The simulated endoscopes, by name."""

from dataclasses import replace

import numpy as np

from robot.camera import StereoCalibration

CALIBRATED, UNCALIBRATED = "calibrated", "uncalibrated"
_FOCAL_PX, _BASELINE_M = 230.0, 0.005


def _converged(size: tuple[int, int], distance_m: float, drop_px: float) -> StereoCalibration:
    """Eyes that show a point at `distance_m` in the same column, and `drop_px` lower in the right one."""
    parallel = StereoCalibration.rectified(size, _FOCAL_PX, _BASELINE_M)
    matrix = parallel.right.matrix.copy()
    matrix[:2, 2] += np.array([_FOCAL_PX * _BASELINE_M / distance_m, drop_px])
    return replace(parallel, right=replace(parallel.right, matrix=matrix))


# What each really is. Recordings made with the uncalibrated one do not say, as JHU's do not.
CAMERAS = {
    CALIBRATED: StereoCalibration.rectified((144, 256), _FOCAL_PX, _BASELINE_M),
    UNCALIBRATED: _converged((192, 256), distance_m=0.07, drop_px=3.4),
}
