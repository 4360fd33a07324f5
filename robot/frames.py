"""Rigid poses as (..., 4, 4) float64 matrices, in metres.

A pose named `a_from_b` maps coordinates in frame b to frame a, so `a_from_c = a_from_b @ b_from_c`.
Quaternions appear only at the edges (files and ROS), where their sign cannot matter.
"""

import numpy as np
from numpy.typing import ArrayLike

# The dVRK's endoscope frame has x left and y up; OpenCV's has x right and y down. Its own inverse.
ENDOSCOPE_FROM_OPENCV = np.diag([-1.0, -1.0, 1.0, 1.0])
_TINY = 1e-100  # Keeps a zero angle from dividing by zero.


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
    vector = np.asarray(vector, float)
    angle = _length(vector) + _TINY
    return _rotation_from_xyzw(np.concatenate([vector * (np.sin(angle / 2) / angle), np.cos(angle / 2)], axis=-1))


def vector_from_rotation(rotation: np.ndarray) -> np.ndarray:
    xyzw = _xyzw_from_rotation(rotation)
    sine = _length(xyzw[..., :3]) + _TINY
    return xyzw[..., :3] * (2 * np.arctan2(sine, xyzw[..., 3:]) / sine)


def pose_from_xyz_xyzw(values: ArrayLike) -> np.ndarray:
    """(..., 7) positions and scalar-last quaternions, to poses."""
    values = np.asarray(values, float)
    return make_pose(values[..., :3], _rotation_from_xyzw(values[..., 3:] / _length(values[..., 3:])))


def xyz_xyzw_from_pose(pose: np.ndarray) -> np.ndarray:
    return np.concatenate([pose[..., :3, 3], _xyzw_from_rotation(pose[..., :3, :3])], axis=-1)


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


# The servo converts rotations several times in each 5 ms tick, where scipy's checks cost ten times the arithmetic.
def _quaternion_products() -> np.ndarray:
    """(16, 9): a rotation matrix is linear in the products of its unit quaternion's entries, through this table."""
    table = np.zeros((4, 4, 3, 3))
    table[3, 3] = np.eye(3)
    for i, axis in enumerate(np.eye(3)):
        table[i, 3] = table[3, i] = np.cross(np.eye(3), axis)
        for j, other in enumerate(np.eye(3)):
            table[i, j] = np.outer(axis, other) + np.outer(other, axis) - (i == j) * np.eye(3)
    return table.reshape(16, 9)


_PRODUCTS = _quaternion_products()


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt((vectors * vectors).sum(-1, keepdims=True))


def _rotation_from_xyzw(xyzw: np.ndarray) -> np.ndarray:
    products = (xyzw[..., :, None] * xyzw[..., None, :]).reshape(-1, 16)
    return (products @ _PRODUCTS).reshape(*xyzw.shape[:-1], 3, 3)


def _xyzw_from_rotation(rotation: np.ndarray) -> np.ndarray:
    """With w at least 0. Each row of the products is a multiple of the quaternion, and the longest is the surest."""
    products = (rotation.reshape(-1, 9) @ _PRODUCTS.T).reshape(-1, 4, 4) + np.eye(4)
    xyzw = products[np.arange(len(products)), products.diagonal(0, 1, 2).argmax(1)]
    return (xyzw / np.copysign(_length(xyzw), xyzw[:, 3:])).reshape(*rotation.shape[:-2], 4)
