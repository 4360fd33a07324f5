"""The Classic patient-side manipulator (PSM) holding a Large Needle Driver.

Joints are yaw, pitch, insertion (metres), roll, wrist pitch and wrist yaw. The base frame sits on the remote centre of
motion. The tool frame sits on the wrist-yaw axis, as the dVRK reports it: the jaws point along z and hinge about x.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from robot.frames import make_pose, rotation_from_vector

JOINT_NAMES = ("yaw", "pitch", "insertion", "roll", "wrist_pitch", "wrist_yaw")
INSERTION = 2
JOINT_MAX = np.array([1.588, 0.925025, 0.24, 4.53786, 1.39626, 1.39626])
JOINT_MIN = np.where(np.arange(6) == INSERTION, 0.0, -JOINT_MAX)
WRIST_LENGTH = 0.0091  # From the wrist-pitch axis to the wrist-yaw axis.
_RETRACTION, _SHAFT_LENGTH = 0.4318, 0.4162


def _link(alpha_deg: float, a: float, theta_deg: float, d: float) -> np.ndarray:
    """One row of a modified Denavit-Hartenberg table."""
    twist = make_pose((a, 0, 0), rotation_from_vector(np.radians([alpha_deg, 0, 0])))
    return twist @ make_pose((0, 0, d), rotation_from_vector(np.radians([0, 0, theta_deg])))


# Each link in its parent's frame with its joint at zero. The joint then turns about, or slides along, the link's z.
LINKS_AT_ZERO = np.stack(
    [
        _link(90, 0, 90, 0),
        _link(-90, 0, -90, 0),
        _link(90, 0, 0, -_RETRACTION),
        _link(0, 0, 0, _SHAFT_LENGTH),
        _link(-90, 0, -90, 0),
        _link(-90, WRIST_LENGTH, -90, 0),
    ]
)
LAST_LINK_FROM_TOOL = make_pose(rotation=[[0, -1, 0], [0, 0, 1], [-1, 0, 0]])


def link_poses(joints: ArrayLike) -> np.ndarray:
    """The six links in the base frame, (6, 4, 4)."""
    angles = np.array(joints, float)
    motions = np.tile(np.eye(4), (6, 1, 1))
    motions[INSERTION, 2, 3], angles[INSERTION] = angles[INSERTION], 0.0
    motions[:, 0, 0] = motions[:, 1, 1] = np.cos(angles)
    motions[:, 1, 0], motions[:, 0, 1] = np.sin(angles), -np.sin(angles)
    poses = LINKS_AT_ZERO @ motions
    for index in range(1, 6):
        poses[index] = poses[index - 1] @ poses[index]
    return poses


def forward_kinematics(joints: ArrayLike) -> np.ndarray:
    """The tool's pose in the base frame."""
    return link_poses(joints)[-1] @ LAST_LINK_FROM_TOOL


def inverse_kinematics(base_from_tool: np.ndarray, near_roll: float = 0.0) -> np.ndarray:
    """The joints that reach a pose, not clipped to their limits, on the turn of the roll nearest `near_roll`."""
    last_x, last_y, yaw_axis, position = (base_from_tool @ LAST_LINK_FROM_TOOL.T)[:3].T
    # The remote centre, the wrist link and the wrist-yaw axis share a plane, and the last two are at right angles.
    wrist = position - (position @ yaw_axis) * yaw_axis
    wrist /= math.hypot(*wrist)
    shaft = position - WRIST_LENGTH * wrist
    length = math.hypot(*shaft)
    yaw, pitch = math.atan2(shaft[0], -shaft[2]), math.atan2(-shaft[1], math.hypot(shaft[0], shaft[2]))
    wrist_pitch = -math.atan2(shaft @ yaw_axis, shaft @ wrist)
    wrist_yaw = math.atan2(last_x @ wrist, last_y @ wrist)

    # The wrist-pitch axis, against the shaft's x and y before it rolls.
    axis = math.cos(wrist_yaw) * last_x - math.sin(wrist_yaw) * last_y
    along_x = math.sin(pitch) * (axis[2] * math.cos(yaw) - axis[0] * math.sin(yaw)) - math.cos(pitch) * axis[1]
    along_y = -axis[0] * math.cos(yaw) - axis[2] * math.sin(yaw)
    roll = near_roll + math.remainder(math.atan2(-along_x, along_y) - near_roll, math.tau)
    return np.array([yaw, pitch, length + _RETRACTION - _SHAFT_LENGTH, roll, wrist_pitch, wrist_yaw])
