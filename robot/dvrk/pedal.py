"""What lets the arms move: a pedal that is held down, or a key press that expires."""

import math
from typing import NamedTuple, Protocol

from robot.dvrk.faults import Fault
from robot.dvrk.messages import PRESSED, Joy
from robot.dvrk.transport import Kind, Transport
from robot.interfaces import Clock

_STEADY_S = 0.1  # A backlog comes in a burst, in which no state lasts this long.


class Enable(Protocol):
    instruction: str

    def arm(self, robot_time: float) -> None:
        """Only what the operator does from now on counts. `robot_time` is the dVRK's newest stamp."""

    def given(self, now: float) -> bool:
        """Whether the operator has enabled since `arm`."""

    def fault(self, now: float) -> Fault | None:
        """Why an enable that was given is over."""


class _Event(NamedTuple):
    pressed: bool
    time: float  # Of its arrival.
    fresh: bool


class Pedal:
    def __init__(self, topic: str, transport: Transport, clock: Clock) -> None:
        self.instruction = f"press the pedal ({topic}) and keep it down"
        self._clock = clock
        self._armed_at = self._armed_stamp = math.inf
        self._last = _Event(False, math.inf, False)
        self._accepted: _Event | None = None
        transport.subscribe(topic, Joy, Kind.EVENT, self._receive)

    def arm(self, robot_time: float) -> None:
        self._armed_at, self._armed_stamp = self._clock.now(), robot_time

    def given(self, now: float) -> bool:
        last = self._last
        self._accepted = last if last.fresh and self._armed_at <= last.time <= now - _STEADY_S else None
        return self._accepted is not None

    def fault(self, now: float) -> Fault | None:
        return None if self._last is self._accepted else Fault("pedal_released", "The pedal was released.")

    def _receive(self, message: Joy) -> None:
        """A stamp shows whether a press is from the backlog. Without one, it must follow a steady release."""
        now, last, pressed = self._clock.now(), self._last, message.buttons[:1] == (PRESSED,)
        if pressed and last.pressed:
            return
        new = message.stamp >= self._armed_stamp if message.stamp else now - last.time >= _STEADY_S
        self._last = _Event(pressed, now, pressed and new)


class Keyboard:
    """Enter alone only prolongs an enable, so that pressing it out of habit cannot undo a hold."""

    def __init__(self, lasts_s: float) -> None:
        self.instruction = f"enter go, then press Enter within every {lasts_s:g} s"
        self._lasts_s, self._pressed_at = lasts_s, -math.inf

    def enter(self, line: str, now: float) -> None:
        if line == "go" or (not line and self.given(now)):
            self._pressed_at = now

    def arm(self, robot_time: float) -> None:
        self._pressed_at = -math.inf

    def given(self, now: float) -> bool:
        return now - self._pressed_at <= self._lasts_s

    def fault(self, now: float) -> Fault | None:
        return None if self.given(now) else Fault("enable_expired", "The keyboard's enable has expired.")
