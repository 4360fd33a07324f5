"""The node over ROS, in real time, taking orders from standard input."""

import json
import re
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Lock, Thread
from typing import Any

from robot.dvrk.real_time import prepare_process
from robot.dvrk.transport import RosVersion, Transport, open_transport
from robot.errors import InputError
from sst.progress import note
from sst.sim_dvrk.body import Body
from sst.sim_dvrk.cameras import CameraSettings
from sst.sim_dvrk.faults import Fault
from sst.sim_dvrk.node import PEDALS, PERIOD_S, FakeDvrk

_POLL_S = 0.25
_ROBOT_TOPIC = re.compile(r"/(PSM\d|ECM|MTM[LR])/(measured_cp|operating_state)|/(console|footpedals)/.*")
_ELSEWHERE = "Rehearse under another ROS_DOMAIN_ID or ROS master than any real robot or other sst-sim-dvrk."
_HELP = f"""Type one of these, then Enter:
  press, release   the clutch pedal, or name one: {", ".join(PEDALS)}
  next             load the next scene
  fault NAME       one of: {", ".join(fault.value for fault in Fault)}
  clear            end every fault
  quit"""


def _refuse_company(transport: Transport, cameras: CameraSettings) -> None:
    """Simulated poses and pedal presses beside a real robot's could make a client move it."""
    for _ in range(1 + round(transport.discovery_s / _POLL_S)):
        time.sleep(_POLL_S)
        for topic in sorted(transport.topic_types()):
            if _ROBOT_TOPIC.fullmatch(topic) or topic in cameras.topics:
                raise InputError(f"{topic} already has a publisher, so a dVRK may be running here. {_ELSEWHERE}")


def run_live(body: Body, cameras: CameraSettings, ros: RosVersion, log: Path | None) -> list[bool | None]:
    """Runs until `quit`, Ctrl-C or SIGTERM, and returns each scene's success."""
    if log is not None and log.exists():
        raise InputError(f"{log} exists. Give --log a new name.")
    with ExitStack() as stack:
        transport = open_transport("sst_sim_dvrk", ros)
        with closing(transport):
            _refuse_company(transport, cameras)
            file = stack.enter_context(log.open("xb", buffering=0)) if log else None

            def record(**entry: Any) -> None:
                if file:
                    file.write(json.dumps({"time": time.monotonic(), **entry}).encode() + b"\n")

            dvrk = FakeDvrk(transport, body, cameras, lambda topic, message: record(topic=topic, **vars(message)))
            return _Rehearsal(transport, dvrk, record).run()


class _Rehearsal:
    def __init__(self, transport: Transport, dvrk: FakeDvrk, record: Callable[..., None]) -> None:
        self._transport, self._dvrk, self._record = transport, dvrk, record
        self._typed: SimpleQueue[str] = SimpleQueue()
        self._stop, self._filming = Event(), Lock()
        self._results, self._due = [dvrk.body.success], time.monotonic()
        self._orders: dict[str, Callable[[], None]] = {
            "press": dvrk.press,
            "release": dvrk.release,
            **{f"press {pedal}": partial(dvrk.press, pedal) for pedal in PEDALS},
            **{f"release {pedal}": partial(dvrk.release, pedal) for pedal in PEDALS},
            **{f"fault {fault.value}": partial(dvrk.inject, fault) for fault in Fault},
            "clear": dvrk.clear,
            "next": self._next_scene,
            "quit": self._stop.set,
        }

    def run(self) -> list[bool | None]:
        prepare_process()
        Thread(target=self._read_orders, daemon=True).start()
        note(f"A simulated dVRK is running, with cameras at {' and '.join(self._dvrk.cameras.topics)}.\n{_HELP}")
        with ExitStack() as handlers, ThreadPoolExecutor() as pool:
            for number in (signal.SIGINT, signal.SIGTERM):
                handlers.callback(signal.signal, number, signal.signal(number, lambda *_: self._typed.put("quit")))
            self._record(event="started")
            jobs = [pool.submit(self._repeat, job) for job in (self._film, self._watch_for_company)]
            self._repeat(self._step)
        for job in jobs:
            job.result()
        return self._results

    def _repeat(self, job: Callable[[], float]) -> None:
        """`job` returns how long to wait before it runs again. When one job fails, all stop."""
        try:
            while not self._stop.wait(job()):
                pass
        finally:
            self._stop.set()

    def _step(self) -> float:
        while not self._typed.empty():
            self._obey(self._typed.get())
        self._dvrk.step()
        if self._dvrk.body.success and not self._results[-1]:
            self._results[-1] = True
            note(f"Scene {self._dvrk.scene}: the task succeeded.")
            self._record(event="success")
        now = time.monotonic()
        self._due = max(self._due + PERIOD_S, now)
        return self._due - now

    def _film(self) -> float:
        with self._filming:
            self._dvrk.film()
        return max(self._dvrk.cameras.due - self._transport.now(), 0.001)

    def _watch_for_company(self) -> float:
        for arm in self._dvrk.arms:
            if self._transport.count_publishers(topic := f"/{arm}/operating_state") > 1:
                raise InputError(f"{topic} has gained another publisher, so the simulation has stopped. {_ELSEWHERE}")
        return _POLL_S

    def _read_orders(self) -> None:
        with open(0, "rb", buffering=0, closefd=False) as keyboard:  # A buffer's lock would hang the exit.
            for line in keyboard:
                self._typed.put(" ".join(line.decode(errors="replace").split()))

    def _obey(self, order: str) -> None:
        if order in self._orders:
            start, picture_age_s = time.monotonic(), self._transport.now() - self._dvrk.cameras.newest
            self._orders[order]()
            self._record(event=order, time=start, picture_age_s=picture_age_s)
        else:
            note(_HELP)

    def _next_scene(self) -> None:
        with self._filming:
            self._dvrk.next_scene()
        self._results.append(self._dvrk.body.success)
        note(f"Scene {self._dvrk.scene} is loaded.")
