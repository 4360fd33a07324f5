"""Topics within one process, for tests: a message is delivered before `publish` returns."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from robot.dvrk.messages import M, Message
from robot.dvrk.transport import DEPTHS, Kind


@dataclass
class _End:
    owner: "MemoryTransport"
    topic: str
    message: type[Message]
    kind: Kind


@dataclass
class _Subscriber(_End):
    callback: Callable[[Any], None]

    def matches(self, publisher: _End) -> bool:
        """As in ROS 2, the types must agree, and a subscriber to events needs a publisher that latches."""
        return self.message is publisher.message and (self.kind is not Kind.EVENT or publisher.kind is Kind.EVENT)


@dataclass
class _Publisher(_End):
    backlog: deque[Message] = field(default_factory=lambda: deque(maxlen=DEPTHS[Kind.EVENT]))

    def publish(self, message: Message) -> None:
        if self.owner.closed or not isinstance(message, self.message):
            raise RuntimeError(f"{self.topic} is closed, or does not carry {message.TYPE}")
        if self.kind is Kind.EVENT:
            self.backlog.append(message)
        for subscriber in self._subscribers():
            subscriber.callback(message)

    def matched(self) -> int:
        return len(self._subscribers())

    def _subscribers(self) -> list[_Subscriber]:
        return [end for end in self.owner.bus.subscribers.get(self.topic, []) if end.matches(self)]


class Bus:
    """What the transports of one test share. `now` gives ROS time, which must not be zero: that marks invalid data."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.now = now
        self.publishers: dict[str, list[_Publisher]] = {}
        self.subscribers: dict[str, list[_Subscriber]] = {}


class MemoryTransport:
    discovery_s = 0.0

    def __init__(self, bus: Bus) -> None:
        self.bus, self.closed = bus, False

    def subscribe(self, topic: str, message: type[M], kind: Kind, callback: Callable[[M], None]) -> None:
        subscriber = _Subscriber(self, topic, message, kind, callback)
        self.bus.subscribers.setdefault(topic, []).append(subscriber)
        for publisher in self.bus.publishers.get(topic, []):
            if kind is Kind.EVENT and subscriber.matches(publisher):
                for event in list(publisher.backlog):
                    subscriber.callback(event)

    def publisher(self, topic: str, message: type[Message], kind: Kind) -> _Publisher:
        publisher = _Publisher(self, topic, message, kind)
        self.bus.publishers.setdefault(topic, []).append(publisher)
        return publisher

    def topic_types(self) -> dict[str, set[str]]:
        return {topic: {end.message.TYPE for end in ends} for topic, ends in self.bus.publishers.items() if ends}

    def count_publishers(self, topic: str) -> int:
        return len(self.bus.publishers.get(topic, []))

    def now(self) -> float:
        return self.bus.now()

    def close(self) -> None:
        self.closed = True
        for publishers in self.bus.publishers.values():
            publishers[:] = [end for end in publishers if end.owner is not self]
        for subscribers in self.bus.subscribers.values():
            subscribers[:] = [end for end in subscribers if end.owner is not self]
