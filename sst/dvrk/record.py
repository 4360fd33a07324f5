"""`sst-data record`: teleoperated demonstrations. It makes no publisher, so it cannot command the robot."""

from datetime import datetime
from pathlib import Path
from typing import Any

from robot.dvrk.capture import capture
from robot.dvrk.monitor import Monitor
from robot.dvrk.operator import ENDINGS
from robot.dvrk.preflight import Preflight
from robot.dvrk.recorder import Recorder
from robot.episode import EpisodeInfo
from robot.episode_file import SUFFIX
from robot.errors import InputError
from sst.dvrk.station import Station


def record(
    station: Station, out: Path, task: str, episodes: int, rate_hz: float, max_duration_s: float
) -> list[dict[str, Any]]:
    """The first episode starts at once, and each later one on Enter."""
    operator = station.operator
    monitor = Monitor(station.rig, station.transport, station.clock)
    preflight = Preflight(monitor, station.transport, station.clock)
    station.passed(preflight.topics(monitor.types))
    station.passed(preflight.streams(monitor.data_fault, rate_hz))
    info = EpisodeInfo(task, preflight.pose_frame(station.rig.arms), rate_hz, start_ns=station.start_ns())
    operator.defer_interrupts()
    saved: list[dict[str, Any]] = []
    while len(saved) < episodes and not operator.interrupted:
        if saved and operator.ask("Press Enter to record the next episode, or enter q.") in (None, *ENDINGS):
            break
        with Recorder(out / f"{datetime.now():%Y%m%d-%H%M%S-%f}{SUFFIX}", info) as recorder:
            capture(monitor, station.clock, operator, recorder, rate_hz, max_duration_s)
        if recorder.failure:
            raise InputError(recorder.failure)
        if recorder.path.exists():
            saved.append({"episode": str(recorder.path), "success": recorder.success})
    return saved
