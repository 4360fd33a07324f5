"""Rigid poses as (..., 4, 4) float64 matrices, in metres.

A pose named `a_from_b` maps coordinates in frame b to frame a, so `a_from_c = a_from_b @ b_from_c`.
Quaternions appear only at the edges (files and ROS), where their sign cannot matter.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

# The dVRK's endoscope frame has x left and y up; OpenCV's has x right and y down. Its own inverse.
ENDOSCOPE_FROM_OPENCV = np.diag([-1.0, -1.0, 1.0, 1.0])


def make_pose(position: ArrayLike = (0.0, 0.0, 0.0), rotation: ArrayLike | None = None) -> np.ndarray:
    """Join (..., 3) positions and (..., 3, 3) rotation matrices; the leading axes broadcast."""
    position = np.asarray(position, float)
    rotation = np.eye(3) if rotation is None else np.asarray(rotation, float)
    pose = np.zeros((*np.broadcast_shapes(position.shape[:-1], rotation.shape[:-2]), 4, 4))
    pose[..., :3, :3] = rotation
    pose[..., :3, 3] = position
    pose[..., 3, 3] = 1.0
    return pose


def invert(pose: np.ndarray) -> np.ndarray:
    rotation = pose[..., :3, :3].swapaxes(-1, -2)
    return make_pose(-(rotation @ pose[..., :3, 3:])[..., 0], rotation)


def transform_points(pose: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Apply one pose to (..., 3) points."""
    return np.asarray(points) @ pose[:3, :3].T + pose[:3, 3]


def rotation_from_vector(vector: ArrayLike) -> np.ndarray:
    """(..., 3) axes scaled by their angles in radians, to (..., 3, 3) matrices."""
    vector = np.array(vector, float)
    return Rotation.from_rotvec(vector.reshape(-1, 3)).as_matrix().reshape(*vector.shape[:-1], 3, 3)


def vector_from_rotation(rotation: np.ndarray) -> np.ndarray:
    return Rotation.from_matrix(rotation.reshape(-1, 3, 3)).as_rotvec().reshape(*rotation.shape[:-2], 3)


def pose_from_xyz_xyzw(values: ArrayLike) -> np.ndarray:
    """(..., 7) positions and scalar-last quaternions, to poses."""
    values = np.array(values, float)
    rotation = Rotation.from_quat(values[..., 3:].reshape(-1, 4)).as_matrix()
    return make_pose(values[..., :3], rotation.reshape(*values.shape[:-1], 3, 3))


def xyz_xyzw_from_pose(pose: np.ndarray) -> np.ndarray:
    quaternion = Rotation.from_matrix(pose[..., :3, :3].reshape(-1, 3, 3)).as_quat()
    return np.concatenate([pose[..., :3, 3], quaternion.reshape(*pose.shape[:-2], 4)], axis=-1)


def displacement(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From `start` to `end`: the translation in their common frame, and the rotation vector in `start`'s own."""
    turn = start[..., :3, :3].swapaxes(-1, -2) @ end[..., :3, :3]
    return end[..., :3, 3] - start[..., :3, 3], vector_from_rotation(turn)


def displace(start: np.ndarray, translation: ArrayLike, turn: ArrayLike) -> np.ndarray:
    """The inverse of `displacement`."""
    return make_pose(start[..., :3, 3] + translation, start[..., :3, :3] @ rotation_from_vector(turn))


def interpolate(start: np.ndarray, end: np.ndarray, fraction: ArrayLike) -> np.ndarray:
    """The pose a `fraction` of the way along the straight line and the shortest turn."""
    translation, turn = displacement(start, end)
    fraction = np.asarray(fraction, float)[..., None]
    return displace(start, fraction * translation, fraction * turn)


def look_at(eye: ArrayLike, target: ArrayLike, up: ArrayLike = (0.0, 0.0, 1.0)) -> np.ndarray:
    """A frame at `eye` with z towards `target` and y away from `up`, as an OpenCV camera has."""
    forward = np.subtract(target, eye, dtype=float)
    right = np.cross(forward, np.asarray(up, float))
    axes = np.stack([right, np.cross(forward, right), forward], axis=1)
    return make_pose(eye, axes / np.linalg.norm(axes, axis=0))
