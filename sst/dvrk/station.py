"""What deploying and recording both start from: the rig, ROS, a clock and an operator."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep

from robot.dvrk.real_time import prepare_process
from robot.dvrk.rig import Rig
from robot.dvrk.transport import Transport, open_transport
from robot.interfaces import Clock
from sst.dvrk.terminal import Terminal
from sst.typed import build, parse_yaml


def load_rig(path: Path | None) -> Rig:
    """What the file leaves out keeps its default."""
    values = parse_yaml(path.read_bytes(), path) if path else None
    return build(Rig, {} if values is None else values, path)


class WallClock:
    """Seconds since it was made. It never steps, as the time of day can."""

    def __init__(self) -> None:
        self._zero = monotonic()

    def now(self) -> float:
        return monotonic() - self._zero

    def sleep_until(self, time: float) -> None:
        sleep(max(0.0, time - self.now()))


@dataclass(frozen=True)
class Station:
    rig: Rig
    transport: Transport
    clock: Clock
    operator: Terminal

    def start_ns(self) -> int:
        """The ROS time at which the clock read zero."""
        return round((self.transport.now() - self.clock.now()) * 1e9)

    def passed(self, finding: str) -> None:
        self.operator.say(f"ok: {finding}")


@contextmanager
def open_station(rig: Rig, node_name: str) -> Iterator[Station]:
    with closing(open_transport(node_name, rig.ros)) as transport, Terminal().attended() as terminal:
        prepare_process()
        yield Station(rig, transport, WallClock(), terminal)
