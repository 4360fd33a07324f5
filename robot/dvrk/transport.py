"""The little of ROS that a dVRK needs, and finding the ROS that the lab has sourced."""

from collections.abc import Callable
from enum import Enum
from importlib.util import find_spec
from typing import Literal, Protocol

from robot.dvrk.messages import M, Message
from robot.errors import InputError

RosVersion = Literal["auto", "ros2", "ros1"]
LINGER_S = 0.2  # Closing waits this long, so that a last `hold` leaves the process.


class Kind(Enum):
    """The dVRK's three qualities of service."""

    STREAM = "stream"  # States and images. A slow subscriber loses the oldest.
    EVENT = "event"  # Sent on change. A late subscriber is handed the backlog: in ROS 1, only its last message.
    COMMAND = "command"  # Reliable and never latched. Only the newest counts.


DEPTHS = {Kind.STREAM: 5, Kind.EVENT: 100, Kind.COMMAND: 1}  # Messages kept for a slow or late subscriber.


class Publisher(Protocol):
    def publish(self, message: Message) -> None: ...

    def matched(self) -> int:
        """How many subscribers are connected. What is published before one connects never reaches it, events apart."""


class Transport(Protocol):
    discovery_s: float  # How long after opening a running publisher can still be unknown.

    def subscribe(self, topic: str, message: type[M], kind: Kind, callback: Callable[[M], None]) -> None:
        """`callback` runs on another thread, perhaps before this returns. It must be quick, and must not raise."""

    def publisher(self, topic: str, message: type[Message], kind: Kind) -> Publisher: ...

    def topic_types(self) -> dict[str, set[str]]:
        """Every topic that has a publisher, with its publishers' types as `package/Name`. May wait on the network."""

    def count_publishers(self, topic: str) -> int:
        """This transport's own included. May wait on the network."""

    def now(self) -> float:
        """ROS time, in seconds."""

    def close(self) -> None: ...


def open_transport(node_name: str, ros: RosVersion = "auto") -> Transport:
    """Joins the ROS of this process's environment; `auto` prefers ROS 2. ROS 1 can be joined once in a process."""
    if ros != "ros1" and find_spec("rclpy"):
        from robot.dvrk.ros2 import Ros2Transport

        return Ros2Transport(node_name)
    if ros != "ros2" and find_spec("rospy"):
        from robot.dvrk.ros1 import Ros1Transport

        return Ros1Transport(node_name)
    missing = {"auto": "neither rclpy (ROS 2) nor rospy (ROS 1)", "ros2": "no rclpy", "ros1": "no rospy"}[ros]
    raise InputError(
        f"This Python finds {missing}. ROS is not installed with pip: install it from https://docs.ros.org, then "
        "source its setup.bash and your dVRK workspace's in this shell. docs/ros.md has the steps."
    )
