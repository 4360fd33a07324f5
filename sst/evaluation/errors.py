"""How far predicted setpoints are from demonstrated ones, beside the error of standing still."""

import numpy as np

from robot.episode import ArmTrack, Episode
from robot.frames import displacement
from robot.observation import Commander

ERROR_NAMES = ("position_error_mm", "rotation_error_deg", "stand_still_error_mm", "stand_still_error_deg")
# An idle arm stays within these: metres along, and radians about, each axis; then the jaw.
IDLE_RANGE = np.array([0.0005] * 3 + [np.radians(1)] * 3 + [np.radians(2)])


def moving_arms(episode: Episode) -> list[str]:
    """The arms that the demonstrator moved. An idle arm has nothing to teach, and would flatter a mean error."""
    return [name for name, arm in episode.arms.items() if len(episode) > 1 and _moves(arm)]


def _moves(arm: ArmTrack) -> bool:
    steps = np.column_stack([*displacement(arm.setpoint_pose[:-1], arm.setpoint_pose[1:]), np.diff(arm.setpoint_jaw)])
    path = steps[arm.commander[1:] == Commander.DEMONSTRATOR].cumsum(0)  # Noise cancels in the sums.
    return bool((np.abs(path) > IDLE_RANGE).any())


def pose_errors(predicted: np.ndarray, demonstrated: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Three sets of (..., 4, 4) poses to (..., 4) errors, in the order of `ERROR_NAMES`."""
    return np.concatenate([_mm_and_degrees(*displacement(pose, demonstrated)) for pose in (predicted, current)], -1)


def mean_errors(errors: np.ndarray) -> dict[str, float] | None:
    """The means of (samples, 4) errors by name, and the number of samples. None if there are none."""
    if not len(errors):
        return None
    return {**dict(zip(ERROR_NAMES, errors.mean(axis=0).tolist(), strict=True)), "samples": len(errors)}


def _mm_and_degrees(translation: np.ndarray, turn: np.ndarray) -> np.ndarray:
    return np.stack([1000 * np.linalg.norm(translation, axis=-1), np.degrees(np.linalg.norm(turn, axis=-1))], axis=-1)
