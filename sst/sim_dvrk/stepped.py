"""The node in memory, on a clock of its own."""

from collections.abc import Callable
from typing import NamedTuple

from robot.dvrk.memory import Bus, MemoryTransport
from robot.dvrk.messages import Message
from robot.timing import SAME_TIME_S
from sst.sim_dvrk.body import Body, KinematicBody
from sst.sim_dvrk.cameras import CameraSettings
from sst.sim_dvrk.node import PERIOD_S, FakeDvrk

ROS_EPOCH_S = 1000.0  # ROS time when this clock reads zero. On a real robot the two differ as well.


class Received(NamedTuple):
    time: float
    topic: str
    message: Message


class SteppedDvrk(FakeDvrk):
    """A `Clock` too: time passes, and the robot runs, only in `sleep_until`. `received` keeps every command."""

    def __init__(self, body: Body | None = None, cameras: CameraSettings | None = None) -> None:
        self._time, self._steps = 0.0, 0
        self._plans: list[tuple[float, Callable[[], object]]] = []
        self.received: list[Received] = []
        self.bus = Bus(lambda: ROS_EPOCH_S + self._time)
        super().__init__(self.transport(), body or KinematicBody(), cameras or CameraSettings(), self._keep)

    def transport(self) -> MemoryTransport:
        """A new connection, for a client."""
        return MemoryTransport(self.bus)

    def at(self, time: float, action: Callable[[], object]) -> None:
        """Plans an action, such as `press`, for the first step at or after a time."""
        self._plans.append((time, action))
        self._plans.sort(key=lambda plan: plan[0])

    def now(self) -> float:
        return self._time

    def sleep_until(self, time: float) -> None:
        while self._steps * PERIOD_S <= time + SAME_TIME_S:
            self._time = max(self._time, self._steps * PERIOD_S)
            self._steps += 1
            while self._plans and self._plans[0][0] <= self._time + SAME_TIME_S:
                self._plans.pop(0)[1]()
            self.step()
            self.film()
        self._time = max(self._time, time)

    def _keep(self, topic: str, message: Message) -> None:
        self.received.append(Received(self._time, topic, message))
