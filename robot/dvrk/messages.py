"""The ROS messages that a dVRK speaks, as plain data, and their conversion to and from either ROS's classes.

Fields have ROS's names, but a header is flattened into `stamp`, in seconds of ROS time, and `frame_id`.
"""

import math
from array import array
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any, ClassVar, TypeVar

import cv2
import numpy as np

from robot.errors import InputError
from robot.frames import pose_from_xyz_xyzw, xyz_xyzw_from_pose
from robot.images import decode_image

OLD_POSE_TYPE = "geometry_msgs/TransformStamped"  # What a dVRK before 2.2 has in place of `PoseStamped`.
RELEASED, PRESSED, CLICKED = 0, 1, 2  # A pedal's `Joy.buttons[0]`.
# For each raw encoding: bytes a pixel, and the conversion to RGB.
_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
}


@dataclass(frozen=True)
class Message:
    TYPE: ClassVar[str]


@dataclass(frozen=True, kw_only=True)
class Stamped(Message):
    stamp: float = 0.0  # The dVRK marks invalid data with zero.
    frame_id: str = ""


@dataclass(frozen=True)
class Empty(Message):
    TYPE = "std_msgs/Empty"


@dataclass(frozen=True)
class Bool(Message):
    TYPE = "std_msgs/Bool"
    data: bool


@dataclass(frozen=True)
class String(Message):
    TYPE = "std_msgs/String"
    data: str


@dataclass(frozen=True)
class StringStamped(Stamped):
    TYPE = "crtk_msgs/StringStamped"
    string: str


@dataclass(frozen=True)
class OperatingState(Stamped):
    TYPE = "crtk_msgs/OperatingState"
    state: str  # DISABLED, ENABLED, PAUSED or FAULT
    is_homed: bool
    is_busy: bool


@dataclass(frozen=True)
class Joy(Stamped):
    TYPE = "sensor_msgs/Joy"
    buttons: tuple[int, ...]


@dataclass(frozen=True)
class JointState(Stamped):
    TYPE = "sensor_msgs/JointState"
    position: tuple[float, ...]
    name: tuple[str, ...] = ()


@dataclass(frozen=True)
class PoseStamped(Stamped):
    TYPE = "geometry_msgs/PoseStamped"
    xyz_xyzw: tuple[float, ...]

    @classmethod
    def of(cls, pose: np.ndarray, stamp: float = 0.0, frame_id: str = "") -> "PoseStamped":
        return cls(tuple(xyz_xyzw_from_pose(pose).tolist()), stamp=stamp, frame_id=frame_id)

    @property
    def is_pose(self) -> bool:
        """Whether the numbers are finite and the quaternion can be normalised, as `matrix` needs."""
        return all(map(math.isfinite, self.xyz_xyzw)) and max(map(abs, self.xyz_xyzw[3:])) > 1e-6

    def matrix(self) -> np.ndarray:
        return pose_from_xyz_xyzw(self.xyz_xyzw)


@dataclass(frozen=True)
class Image(Stamped):
    TYPE = "sensor_msgs/Image"
    height: int
    width: int
    encoding: str
    step: int  # Bytes a row, padding included.
    data: bytes

    @classmethod
    def of(cls, rgb: np.ndarray, stamp: float = 0.0) -> "Image":
        height, width = rgb.shape[:2]
        return cls(height, width, "rgb8", 3 * width, rgb.tobytes(), stamp=stamp)

    def rgb(self, topic: str) -> np.ndarray:
        """Decodes to (height, width, 3) uint8, which may be a read-only view. `topic` names the image in an error."""
        if self.encoding not in _ENCODINGS:
            raise InputError(
                f"{topic} is encoded as {self.encoding}. Set the camera to one of {', '.join(_ENCODINGS)}."
            )
        depth, conversion = _ENCODINGS[self.encoding]
        whole = 0 < depth * self.width <= self.step and 0 < self.height * self.step == len(self.data)
        if not whole or (self.encoding == "yuv422" and self.width % 2):
            raise InputError(
                f"{topic} has {len(self.data)} bytes in rows of {self.step}, which is no {self.width}x{self.height} "
                f"{self.encoding} image. Check the camera's driver."
            )
        rows = np.frombuffer(self.data, np.uint8).reshape(self.height, self.step)
        pixels = rows[:, : depth * self.width].reshape(self.height, self.width, depth)
        return np.ascontiguousarray(pixels) if conversion is None else cv2.cvtColor(pixels, conversion)


@dataclass(frozen=True)
class CompressedImage(Stamped):
    TYPE = "sensor_msgs/CompressedImage"
    format: str
    data: bytes

    def rgb(self, topic: str) -> np.ndarray:
        return decode_image(self.data, topic)


M = TypeVar("M", bound=Message)


def ros_class(kind: type[Message]) -> Any:
    package, name = kind.TYPE.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"ROS has no message {kind.TYPE} here ({error}). Source the workspace in which the dVRK was built, or one "
            f"that holds {package}."
        ) from None


def from_ros(kind: type[M], ros: Any) -> M:
    values: dict[str, Any] = {}
    if issubclass(kind, Stamped):
        stamp = ros.header.stamp
        seconds = stamp.sec + 1e-9 * stamp.nanosec if hasattr(stamp, "sec") else stamp.to_sec()
        values = {"stamp": seconds, "frame_id": ros.header.frame_id}
    if kind is PoseStamped:
        p, q = ros.pose.position, ros.pose.orientation
        values["xyz_xyzw"] = (p.x, p.y, p.z, q.x, q.y, q.z, q.w)
    for field in fields(kind):
        if field.name not in values:
            value = getattr(ros, field.name)
            if field.type is bytes:
                value = bytes(value)
            values[field.name] = tuple(value) if isinstance(value, (list, array)) else value
    return kind(**values)


def to_ros(message: Message, ros: Any, version: int) -> Any:
    """Fills and returns `ros`, an empty message of that version of ROS."""
    values = dict(vars(message))
    if isinstance(message, Stamped):
        stamp, ros.header.frame_id = ros.header.stamp, values.pop("frame_id")
        whole, fraction = divmod(values.pop("stamp"), 1)
        parts = int(whole), int(fraction * 1e9)
        if version == 2:
            stamp.sec, stamp.nanosec = parts
        else:
            stamp.secs, stamp.nsecs = parts
    if isinstance(message, PoseStamped):
        p, q = ros.pose.position, ros.pose.orientation
        p.x, p.y, p.z, q.x, q.y, q.z, q.w = map(float, values.pop("xyz_xyzw"))
    if isinstance(message, JointState):
        values["position"] = tuple(map(float, message.position))
    for name, value in values.items():
        if isinstance(value, bytes) and version == 2:
            value = array("B", value)  # rclpy checks any other sequence byte by byte.
        setattr(ros, name, list(value) if isinstance(value, tuple) else value)
    return ros
