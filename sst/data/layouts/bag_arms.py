"""The arms' topics in each dVRK release, and their messages as streams."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from robot import episode_notices as kinds
from robot.episode_notices import Notice, RecordingError
from robot.frames import pose_from_xyz_xyzw
from sst.data.layouts.assembly import chosen_arms
from sst.data.layouts.bag_storage import Topic
from sst.data.layouts.streams import ArmStreams, Stream
from sst.data.reading import ReadSettings

ENDOSCOPE = "ECM"
ROW = 7  # Numbers kept of a message: a position and a quaternion, or six joints and the jaw.
_POSE_TYPES, _JOINT_TYPES = ("PoseStamped", "TransformStamped", "Pose"), ("JointState",)
_NAMES = {  # In 2.x, and in 1.x.
    "measured_pose": ("measured_cp", "position_cartesian_current"),
    "setpoint_pose": ("setpoint_cp", "position_cartesian_desired"),
    "measured_jaw": ("jaw/measured_js", "state_jaw_current", "state_joint_current"),
    "setpoint_jaw": ("jaw/setpoint_js", "state_jaw_desired", "state_joint_desired"),
    "joints": ("measured_js", "state_joint_current"),
}
_ARM = re.compile(rf"((?:.*/)?(?<!SUJ/)(PSM[123]|ECM)/)(?:{'|'.join(_NAMES['measured_pose'])})", re.I)
_LISTED = 8


def arm_topics(bag: Path, topics: Mapping[str, Topic], settings: ReadSettings) -> dict[str, dict[str, str]]:
    """By arm and by field of `ArmStreams`. The endoscope has only its measured pose."""
    prefixes = defaultdict(set)
    for name in topics:
        if match := _ARM.fullmatch(name):
            prefixes[match[2].upper()].add(match[1])
    endoscope = {ENDOSCOPE: prefixes.pop(ENDOSCOPE)} if ENDOSCOPE in prefixes else {}
    if not prefixes:
        listed = ", ".join(sorted(topics)[:_LISTED]) + (", ..." if len(topics) > _LISTED else "")
        raise RecordingError(
            f"{bag} is a ROS bag, but holds no dVRK arm's poses: it has no messages on PSM1/measured_cp or "
            f"PSM1/position_cartesian_current, nor on PSM2's or PSM3's. Its topics are: {listed or 'none'}.",
            kinds.NO_ARMS,
        )
    arms: dict[str, dict[str, str]] = {}
    for arm, found in (chosen_arms(bag, dict(sorted(prefixes.items())), settings) | endoscope).items():
        if len(found) > 1:
            raise RecordingError(
                f"{bag} has more than one {arm}: under {' and '.join(sorted(found))}. "
                "Keep one robot's topics, with `rosbag filter` or `ros2 bag convert`."
            )
        prefix, arms[arm] = found.pop(), {}
        for part in ("measured_pose",) if arm == ENDOSCOPE else _NAMES:
            if topic := next((prefix + name for name in _NAMES[part] if prefix + name in topics), None):
                if topics[topic].type not in (types := _POSE_TYPES if part.endswith("pose") else _JOINT_TYPES):
                    raise RecordingError(f"{bag}: {topic} holds {topics[topic].type}, but a dVRK's is {types[0]}.")
                arms[arm][part] = topic
    return arms


def numbers(message: Any) -> tuple[float, ...]:
    """`ROW` of them, with NaN for what the message does not hold."""
    if hasattr(message, "name"):
        values = message.position.tolist()
        if len(values) == 1:
            return (*[math.nan] * 6, values[0])
        if len(values) == 7 and message.name[6:] == ["jaw"]:  # Early 1.x. Any other seven are actuators, with no tool.
            return tuple(values)
        return (*values, math.nan) if len(values) == 6 else (math.nan,) * ROW
    if hasattr(message, "transform"):
        p, q = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message, "pose", message)
        p, q = pose.position, pose.orientation
    return p.x, p.y, p.z, q.x, q.y, q.z, q.w


def arm_streams(parts: Mapping[str, str], rows: Mapping[str, Stream], notices: list[Notice]) -> ArmStreams:
    """`rows` holds each topic's `numbers`."""
    streams = {}
    for part, topic in parts.items():
        stamps, values = rows[topic].stamps_ns, rows[topic].values
        is_pose = part.endswith("pose")
        values = values if is_pose else values[:, :6] if part == "joints" else values[:, 6:]
        good = np.isfinite(values).all(axis=1)
        if is_pose:
            good &= np.abs(np.linalg.norm(values[:, 3:], axis=1) - 1) < 0.01
        if not (is_pose or good.any()):
            continue  # Joints that do not include the jaw, or those of a tool that has more than six.
        if bad := np.count_nonzero(~good):
            message = f"{bad} of {len(good)} messages on {topic} hold no valid value, and are left out."
            notices.append(Notice(kinds.INVALID_SAMPLES, message))
        values = values[good]
        values = pose_from_xyz_xyzw(values) if is_pose else values if part == "joints" else values[:, 0]
        streams[part] = Stream(topic, stamps[good], values)
    return ArmStreams(**streams)


def pose_frame(bag: Path, frames: Mapping[str, set[str]], settings: ReadSettings) -> str | None:
    """`frames` has the frame_ids of the valid messages on each of the arms' pose topics."""
    named = {topic: sorted(found - {""}) for topic, found in frames.items() if found - {""}}
    for topic, found in named.items():
        if len(found) > 1:
            raise RecordingError(f"{bag}: {topic} changes between the frames {' and '.join(found)}. Cut the bag there.")
    distinct = {found[0] for found in named.values()}
    if len(distinct) > 1 and not settings.pose_frame:
        listed = ", ".join(f"{topic} in {found[0]}" for topic, found in named.items())
        raise RecordingError(
            f"{bag} has poses in different frames: {listed}. Read one arm with --read.arms, or, to take them as they "
            "are, give the set-up a name with --read.pose-frame.",
            kinds.NEEDS_SETTING,
        )
    return min(distinct, default=None)
