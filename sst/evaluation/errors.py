"""How far predicted setpoints are from demonstrated ones, beside the error of standing still."""

import numpy as np

from robot.episode import Episode
from robot.frames import displacement
from robot.observation import Commander

ERROR_NAMES = ("position_error_mm", "rotation_error_deg", "stand_still_error_mm", "stand_still_error_deg")
_MOVED_MM, _MOVED_DEG = 2.0, 5.0


def moving_arms(episode: Episode) -> list[str]:
    """The arms that the demonstrator moved. An idle arm is easy to predict, and would flatter the mean."""
    names = []
    for name, arm in episode.arms.items():
        steps = np.flatnonzero(arm.commander[1:] == Commander.DEMONSTRATOR)
        if not len(steps):
            continue
        translation, turn = displacement(arm.setpoint_pose[steps], arm.setpoint_pose[steps + 1])
        travelled = _mm_and_degrees(translation.cumsum(axis=0), turn.cumsum(axis=0))  # Noise cancels in the sums.
        if (travelled > (_MOVED_MM, _MOVED_DEG)).any():
            names.append(name)
    return names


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
