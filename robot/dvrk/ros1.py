"""The transport over ROS 1's rospy."""

import time
from collections.abc import Callable
from typing import Any

from robot.dvrk.messages import M, Message, from_ros, ros_class, to_ros
from robot.dvrk.transport import DEPTHS, LINGER_S, Kind
from robot.errors import InputError

try:
    import rosgraph
    import rospy
except ImportError as error:
    raise InputError(f"rospy is there but does not load ({error}). docs/ros.md lists what it needs.") from None

_BUFFER_BYTES = 2**24  # With less than an image, rospy queues images in the socket, where they grow old.


class _Publisher:
    def __init__(self, publisher: Any) -> None:
        self._publisher = publisher

    def publish(self, message: Message) -> None:
        self._publisher.publish(to_ros(message, self._publisher.data_class(), version=1))

    def matched(self) -> int:
        return self._publisher.get_num_connections()


class Ros1Transport:
    discovery_s = 0.0

    def __init__(self, node_name: str) -> None:
        if not rosgraph.is_master_online():  # rospy would wait for it for ever.
            raise InputError(
                f"No ROS master answers at {rosgraph.get_master_uri()}. Start roscore, or set ROS_MASTER_URI."
            )
        # rospy's own handlers would end the node on Ctrl-C, before the arms are told to hold.
        rospy.init_node(node_name, argv=[], anonymous=True, disable_signals=True, disable_rosout=True)
        self._master = rosgraph.Master(rospy.get_name())

    def subscribe(self, topic: str, message: type[M], kind: Kind, callback: Callable[[M], None]) -> None:
        rospy.Subscriber(
            topic,
            ros_class(message),
            lambda ros: callback(from_ros(message, ros)),
            queue_size=DEPTHS[kind],
            buff_size=_BUFFER_BYTES if message.TYPE.endswith("Image") else 2**16,
            tcp_nodelay=True,
        )

    def publisher(self, topic: str, message: type[Message], kind: Kind) -> _Publisher:
        latch = kind is Kind.EVENT
        return _Publisher(
            rospy.Publisher(topic, ros_class(message), tcp_nodelay=True, latch=latch, queue_size=DEPTHS[kind])
        )

    def topic_types(self) -> dict[str, set[str]]:
        return {topic: {name} for topic, name in self._master.getPublishedTopics("")}

    def count_publishers(self, topic: str) -> int:
        return len(dict(self._master.getSystemState()[0]).get(topic, []))

    def now(self) -> float:
        return rospy.get_time()

    def close(self) -> None:
        time.sleep(LINGER_S)
        rospy.signal_shutdown("closed")
