"""Checks of the arms' numbers alone: their units, whether they move, and whether a jaw grips."""

from collections.abc import Iterable, Iterator

import numpy as np

from robot.episode import Episode
from robot.episode_notices import UNITS
from robot.observation import Commander
from sst.data.checks.findings import IDLE_ARM, NO_GRIP, Finding
from sst.data.layouts.assembly import MAX_REACH_M
from sst.evaluation.errors import moving_arms

_MAX_TRAVEL_M = 1.0  # More than an arm can reach.
_MIN_DISTANCE_M = 0.001
_SQUEEZE = -np.radians(0.5)
_WORKED_JAW = np.radians(10)


def unit_findings(episode: Episode) -> Iterator[Finding]:
    for name, arm in episode.arms.items():
        positions = np.stack([arm.measured_pose[:, :3, 3], arm.setpoint_pose[:, :3, 3]])
        distance, travel = np.abs(positions).max(), np.ptp(positions, axis=1).max()
        jaw = np.abs([arm.measured_jaw, arm.setpoint_jaw]).max()
        if distance > MAX_REACH_M or travel > _MAX_TRAVEL_M:
            message = (
                f"{name} goes {distance:.3g} m from its frame's origin and travels {travel:.3g} m, so its positions "
                "are in millimetres or another wrong unit. Convert them to metres, or read the original recording "
                "with --read.length-unit mm."
            )
            yield Finding(UNITS, message, "blocking", "positions")
        elif travel > 0 and distance < _MIN_DISTANCE_M:
            message = (
                f"{name} never goes over {1000 * distance:.2g} mm from its frame's origin. If metres were read as "
                "millimetres, read the original recording with --read.length-unit m."
            )
            yield Finding(UNITS, message, subject="positions")
        if jaw > np.pi:
            message = (
                f"{name}'s jaw reaches {jaw:.3g} radians, beyond any jaw's opening, so its angles are in degrees. "
                "Convert them to radians, or read the original recording with --read.angle-unit deg."
            )
            yield Finding(UNITS, message, "blocking", "jaw")
        if arm.joints is not None and (joint := np.abs(arm.joints).max()) > 2 * np.pi:
            message = f"{name}'s joints reach {joint:.3g}: degrees or millimetres. Convert them to radians and metres."
            yield Finding(UNITS, message, subject="joints")


def activity_findings(episode: Episode) -> Iterator[Finding]:
    """An arm that waits while another works is no fault of one episode: see `across.py`."""
    moving = moving_arms(episode)
    if any((arm.commander == Commander.POLICY).any() for arm in episode.arms.values()):
        return  # A rollout, in which a demonstrator need do nothing.
    if not moving:
        message = (
            f"Every arm is idle ({', '.join(episode.arms)}), so there is nothing to imitate. Check that the arms "
            "recorded are the ones that were used, or move this episode out of the dataset."
        )
        yield Finding(IDLE_ARM, message)
    jaws = {name: episode.arms[name].setpoint_jaw for name in moving}
    any_grips = any(jaw.min() < _SQUEEZE for jaw in jaws.values())
    for name, jaw in jaws.items():
        if jaw.min() >= _SQUEEZE and (np.ptp(jaw) > _WORKED_JAW or not any_grips):
            message = (
                f"{name}'s jaw never grips: it is never commanded below {np.degrees(jaw.min()):.0f} degrees, and only "
                "a negative angle squeezes. If the task needs a grip, record jaw/setpoint_js; the measured angle "
                "stops at the object."
            )
            yield Finding(NO_GRIP, message, subject=name)


def travel_m(episode: Episode, arms: Iterable[str], start_s: float, end_s: float) -> float:
    """The furthest that any of these arms goes along one axis between two times. Wrong units count as none."""
    steps = slice(*np.searchsorted(episode.time, (start_s, end_s)))
    paths = [episode.arms[name].measured_pose[steps, :3, 3] for name in arms]
    believable = [path for path in paths if len(path) and np.abs(path).max() <= MAX_REACH_M]
    return max((float(np.ptp(path, axis=0).max()) for path in believable), default=0.0)
