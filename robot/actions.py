"""Action codecs: future setpoints to the numbers that a policy predicts, and back.

Every codec puts the position in columns 0-2 and the absolute jaw angle last, and works over any leading axes.
"""

from typing import Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from robot.frames import make_pose


class ActionCodec(Protocol):
    width: int
    scale_floor: np.ndarray  # (width,) the smallest standard deviations to normalise by, in physical units

    def encode(self, anchor_pose: np.ndarray, poses: np.ndarray, jaws: np.ndarray) -> np.ndarray:
        """The (..., T, 4, 4) poses and (..., T) jaws that follow a (..., 4, 4) anchor, as (..., T, width) actions."""

    def decode(self, anchor_pose: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `encode`: absolute poses and jaws."""


class StepDelta:
    """SST's actions, each from the step before: `p[t+1] - p[t]`, the Euler angles of `R[t]ᵀ R[t+1]`, the jaw."""

    width = 7
    scale_floor = np.array([1e-4] * 3 + [np.radians(0.3)] * 3 + [0.05])
    _AXES = "xyz"  # Extrinsic: the turn is Rz Ry Rx.

    def encode(self, anchor_pose: np.ndarray, poses: np.ndarray, jaws: np.ndarray) -> np.ndarray:
        before = np.roll(poses, 1, axis=-3)
        before[..., 0, :, :] = anchor_pose
        translation, turn = _relative(before, poses)
        angles = Rotation.from_matrix(turn.reshape(-1, 3, 3)).as_euler(self._AXES).reshape(translation.shape)
        return np.concatenate([translation, angles, np.asarray(jaws)[..., None]], axis=-1)

    def decode(self, anchor_pose: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions = np.array(actions, float)
        turns = Rotation.from_euler(self._AXES, actions[..., 3:6].reshape(-1, 3)).as_matrix()
        turns = turns.reshape(*actions.shape[:-1], 3, 3)
        stride = 1
        while stride < actions.shape[-2]:  # A running product, in log2(T) passes.
            turns[..., stride:, :, :] = turns[..., :-stride, :, :] @ turns[..., stride:, :, :]
            stride *= 2
        return _absolute(anchor_pose, actions[..., :3].cumsum(axis=-2), turns), actions[..., -1]


class HybridRelative:
    """SRT's actions, each from the anchor: `p[s] - p`, the first two columns of `Rᵀ R[s]`, the jaw."""

    width = 10
    scale_floor = np.array([1e-3] * 3 + [0.02] * 6 + [0.05])

    def encode(self, anchor_pose: np.ndarray, poses: np.ndarray, jaws: np.ndarray) -> np.ndarray:
        translation, turn = _relative(anchor_pose[..., None, :, :], poses)
        return np.concatenate([translation, turn[..., 0], turn[..., 1], np.asarray(jaws)[..., None]], axis=-1)

    def decode(self, anchor_pose: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Columns that span no plane give a pose of NaNs."""
        actions = np.array(actions, float)
        x = _unit(actions[..., 3:6])
        z = _unit(np.cross(x, actions[..., 6:9]))
        turns = np.stack([x, np.cross(z, x), z], axis=-1)
        return _absolute(anchor_pose, actions[..., :3], turns), actions[..., -1]


CODECS: dict[str, ActionCodec] = {"step-delta": StepDelta(), "hybrid-relative": HybridRelative()}


def _relative(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return end[..., :3, 3] - start[..., :3, 3], start[..., :3, :3].swapaxes(-1, -2) @ end[..., :3, :3]


def _absolute(anchor_pose: np.ndarray, translations: np.ndarray, turns: np.ndarray) -> np.ndarray:
    return make_pose(anchor_pose[..., None, :3, 3] + translations, anchor_pose[..., None, :3, :3] @ turns)


def _unit(vectors: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(length > 1e-9, length, np.nan)
