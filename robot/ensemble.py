"""Temporal ensembling: overlapping action chunks, as absolute paths, blended by time."""

import math
from dataclasses import dataclass

import numpy as np

from robot.actions import CODECS
from robot.frames import make_pose
from robot.interfaces import ActionChunk, ArmGoal
from robot.observation import Commander, Observation
from robot.timing import SAME_TIME_S

_MAX_ACTION = 1e6  # Anything larger is as meaningless as infinity, and could overflow into it.


@dataclass(frozen=True)
class Plan:
    """A chunk, anchored once."""

    time: float  # Of its image.
    rate_hz: float
    paths: dict[str, np.ndarray]  # By arm, (1 + steps, 17): the flattened pose and the jaw, from the anchor onwards.
    horizon_s: float
    commander: Commander


def anchor(chunk: ActionChunk, observation: Observation) -> Plan | None:
    """Decode a chunk from the setpoints in the observation that it answers. None if it is misshapen or not finite."""
    codec = CODECS.get(chunk.codec)
    shapes = {np.shape(actions) for actions in chunk.actions.values()}
    if codec is None or len(shapes) != 1 or not 0 < chunk.rate_hz < math.inf:
        return None
    actions = np.array(list(chunk.actions.values()), float)
    if actions.shape[2:] != (codec.width,) or not actions.size or not (np.abs(actions) < _MAX_ACTION).all():
        return None
    if not chunk.actions.keys() <= observation.arms.keys():
        return None
    arms = [observation.arms[name] for name in chunk.actions]
    anchors = np.array([arm.setpoint_pose for arm in arms])
    poses, jaws = codec.decode(anchors, actions)
    steps = actions.shape[1]
    paths = np.empty((len(arms), 1 + steps, 17))
    paths[:, 0, :16], paths[:, 0, 16] = anchors.reshape(-1, 16), [arm.setpoint_jaw for arm in arms]
    paths[:, 1:, :16], paths[:, 1:, 16] = poses.reshape(-1, steps, 16), jaws
    if not np.isfinite(paths).all():
        return None
    by_arm = dict(zip(chunk.actions, paths, strict=True))
    return Plan(observation.time, chunk.rate_hz, by_arm, steps / chunk.rate_hz, chunk.commander)


class Ensemble:
    """Weights plans by `exp(-age / blend_s)`. Zero takes the newest alone; a negative value is ACT's oldest-first."""

    def __init__(self, blend_s: float, max_age_s: float) -> None:
        self.plans: list[Plan] = []  # Oldest first.
        self._blend_s, self._max_age_s = blend_s, max_age_s

    def expire(self, now: float) -> None:
        """Drop the plans whose images are too old, or whose paths have ended."""
        self.plans = [
            plan for plan in self.plans if now - plan.time < min(self._max_age_s, plan.horizon_s) + SAME_TIME_S
        ]

    def goals_at(self, time: float) -> dict[str, ArmGoal]:
        """The blend of the plans that reach `time`, for the arms that the newest names. Empty if none reaches it."""
        plans = [plan for plan in self.plans if time - plan.time < plan.horizon_s + SAME_TIME_S]
        if not plans:
            return {}
        newest = plans[-1]
        blended = plans if self._blend_s else [newest]
        means = np.array([self._mean(arm, [p for p in blended if arm in p.paths], time) for arm in newest.paths])
        matrices = means[:, :16].reshape(-1, 4, 4)
        poses = make_pose(matrices[:, :3, 3], _nearest_rotation(matrices[:, :3, :3]))
        return {arm: ArmGoal(poses[i], float(means[i, 16]), newest.commander) for i, arm in enumerate(newest.paths)}

    def _mean(self, arm: str, plans: list[Plan], time: float) -> np.ndarray:
        """Interpolating within each path and averaging across them is one weighted sum of rows."""
        exponents = [(plan.time - time) / (self._blend_s or 1.0) for plan in plans]
        largest = max(exponents)
        rows, weights = [], []
        for plan, exponent in zip(plans, exponents, strict=True):
            path = plan.paths[arm]
            position = min(max((time - plan.time) * plan.rate_hz, 0), len(path) - 1)
            row = min(int(position), len(path) - 2)
            weight, fraction = math.exp(exponent - largest), position - row
            rows.append(path[row : row + 2])
            weights += [weight * (1 - fraction), weight * fraction]
        return np.dot(weights, np.concatenate(rows)) / sum(weights)


def _nearest_rotation(matrices: np.ndarray) -> np.ndarray:
    """Of a weighted sum of rotations, this is their chordal mean, which has no quaternion sign or angle to wrap."""
    u, _, vt = np.linalg.svd(matrices)
    u[:, :, 2] *= np.sign(np.linalg.det(u @ vt))[:, None]
    return u @ vt
