"""The transport over ROS 2's rclpy."""

import os
import struct
import time
from collections.abc import Callable
from functools import partial
from threading import Thread
from typing import Any

from robot.dvrk.messages import Image, M, Message, from_ros, ros_class, to_ros
from robot.dvrk.transport import DEPTHS, LINGER_S, Kind
from robot.errors import InputError

try:
    import rclpy
    from rclpy.impl.implementation_singleton import rclpy_implementation
    from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
    from rclpy.signals import SignalHandlerOptions
except ImportError as error:
    raise InputError(
        f"rclpy is there but does not load ({error}). Make SST's environment with the Python that ROS was built for: "
        "3.10 for Humble, 3.12 for Jazzy. docs/ros.md has the steps."
    ) from None

_RENEW_S = 0.25  # How soon a new subscription, or a best-effort publisher, is noticed.


def _qos(kind: Kind, reliability: Any = ReliabilityPolicy.RELIABLE) -> Any:
    durability = DurabilityPolicy.TRANSIENT_LOCAL if kind is Kind.EVENT else DurabilityPolicy.VOLATILE
    return QoSProfile(depth=DEPTHS[kind], reliability=reliability, durability=durability)


def _image_from_cdr(data: bytes) -> Image:
    """A serialised `sensor_msgs/Image`: its fields in order after four bytes of header, numbers aligned to four."""
    word, at = struct.Struct("<I" if data[1] & 1 else ">I"), 4

    def number() -> int:
        nonlocal at
        at += -at % 4 + 4
        return word.unpack_from(data, at - 4)[0]

    def sequence() -> bytes:
        nonlocal at
        length = number()
        at += length
        return data[at - length : at]

    stamp, frame_id = number() + 1e-9 * number(), sequence()[:-1].decode(errors="replace")
    height, width, encoding = number(), number(), sequence()[:-1].decode(errors="replace")
    at += 1  # is_bigendian, which means nothing for 8-bit pixels.
    return Image(height, width, encoding, number(), sequence(), stamp=stamp, frame_id=frame_id)


class _Publisher:
    def __init__(self, publisher: Any) -> None:
        self._publisher = publisher

    def publish(self, message: Message) -> None:
        self._publisher.publish(to_ros(message, self._publisher.msg_type(), version=2))

    def matched(self) -> int:
        return self._publisher.get_subscription_count()


class Ros2Transport:
    discovery_s = 6.5  # Fast DDS announces a node every three seconds, and one announcement can be missed.

    def __init__(self, node_name: str) -> None:
        self._context = rclpy.Context()
        # rclpy's own handlers would end the context on Ctrl-C, before the arms are told to hold.
        rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        self._node = rclpy.create_node(
            f"{node_name}_{os.getpid()}", context=self._context, enable_rosout=False, start_parameter_services=False
        )
        self._subscriptions: list[Any] = []
        self._reliable_streams: list[Any] = []
        self._open = True
        self._thread = Thread(target=self._spin, name="ros2", daemon=True)
        self._thread.start()

    def subscribe(self, topic: str, message: type[M], kind: Kind, callback: Callable[[M], None]) -> None:
        raw = message is Image  # rclpy's own conversion copies the pixels several times, under Python's lock.
        convert: Any = _image_from_cdr if raw else partial(from_ros, message)
        subscription = self._node.create_subscription(
            ros_class(message), topic, lambda ros: callback(convert(ros)), _qos(kind), raw=raw
        )
        self._subscriptions.append(subscription)
        if kind is Kind.STREAM:
            self._reliable_streams.append(subscription)

    def publisher(self, topic: str, message: type[Message], kind: Kind) -> _Publisher:
        return _Publisher(self._node.create_publisher(ros_class(message), topic, _qos(kind)))

    def topic_types(self) -> dict[str, set[str]]:
        ends = {
            topic: self._node.get_publishers_info_by_topic(topic) for topic, _ in self._node.get_topic_names_and_types()
        }
        return {
            topic: {end.topic_type.replace("/msg/", "/") for end in found} for topic, found in ends.items() if found
        }

    def count_publishers(self, topic: str) -> int:
        return self._node.count_publishers(topic)

    def now(self) -> float:
        return 1e-9 * self._node.get_clock().now().nanoseconds

    def close(self) -> None:
        if self._open:
            time.sleep(LINGER_S)
            self._open = False
            self._thread.join()  # Destroying the node under a running wait aborts the process.
            self._node.destroy_node()
            self._context.shutdown()

    def _spin(self) -> None:
        while self._open:
            self._follow_best_effort_publishers()
            self._deliver(_RENEW_S)

    def _deliver(self, seconds: float) -> None:
        """Waits as `rclpy.wait_for_message` does. An executor spends over twice as long on each of the dVRK's
        thousand messages a second, and the servo needs Python's lock for that time."""
        subscriptions, end = list(self._subscriptions), time.monotonic() + seconds
        if not subscriptions:
            time.sleep(seconds)
            return
        waiting = rclpy_implementation.WaitSet(len(subscriptions), 0, 0, 0, 0, 0, self._context.handle)
        handles = {subscription.handle.pointer: subscription for subscription in subscriptions}
        while (left_s := end - time.monotonic()) > 0:
            waiting.clear_entities()
            for subscription in subscriptions:
                waiting.add_subscription(subscription.handle)
            waiting.wait(round(1e9 * left_s))
            for ready in map(handles.__getitem__, waiting.get_ready_entities("subscription")):
                if taken := ready.handle.take_message(ready.msg_type, ready.raw):
                    ready.callback(taken[0])

    def _follow_best_effort_publishers(self) -> None:
        """Best effort loses most large images, so streams start reliable; but that hears no best-effort camera."""
        for stream in list(self._reliable_streams):
            ends = self._node.get_publishers_info_by_topic(stream.topic_name)
            if any(end.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for end in ends):
                qos = _qos(Kind.STREAM, ReliabilityPolicy.BEST_EFFORT)
                lossy = self._node.create_subscription(
                    stream.msg_type, stream.topic_name, stream.callback, qos, raw=stream.raw
                )
                self._subscriptions[self._subscriptions.index(stream)] = lossy
                self._reliable_streams.remove(stream)
                self._node.destroy_subscription(stream)
