"""`sst-sim-dvrk`: a simulated dVRK on ROS."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import tyro

from robot.errors import InputError
from sst.cli.common import Json, Seed, show_result, user_errors

if TYPE_CHECKING:
    from sst.sim_dvrk.body import Body

_MAX_SIDE, _MAX_RATE_HZ = 4096, 120


@dataclass(frozen=True, kw_only=True)
class SimDvrk:
    """Run a simulated dVRK on ROS, to rehearse against. Type orders to press its pedals and inject faults.

    It refuses to start where a dVRK's topics already have a publisher.
    """

    task: str = "peg"
    """The simulator's task."""
    seed: Seed = 0
    kinematics_only: tyro.conf.FlagCreatePairsOff[bool] = False
    """Arms that follow their commands in front of a wall, with no task. It needs no simulator."""
    ros: Literal["auto", "ros2", "ros1"] = "auto"
    cameras: str = "/stereo"
    """The namespace of left/image_raw and right/image_raw."""
    image_rate_hz: float = 15.0
    image_size: tuple[int, int] | None = None
    """Height and width, in place of 144 256."""
    compressed: tyro.conf.FlagCreatePairsOff[bool] = False
    """Publish JPEG on image_raw/compressed."""
    log: Path | None = None
    """A new file for every command received, order typed and success, as JSON lines."""
    json: Json = False

    def check(self) -> None:
        if not 1 <= self.image_rate_hz <= _MAX_RATE_HZ:
            raise InputError(f"--image-rate-hz must be from 1 to {_MAX_RATE_HZ}, not {self.image_rate_hz}.")
        if not all(16 <= side <= _MAX_SIDE for side in self.image_size or ()):
            raise InputError(f"--image-size takes a height and a width, each from 16 to {_MAX_SIDE}.")
        if not re.fullmatch(r"(/[A-Za-z]\w*)+", self.cameras, re.ASCII):
            raise InputError(f"--cameras must be a ROS namespace such as /stereo, not {self.cameras}.")


def _body(settings: SimDvrk) -> "Body":
    if settings.kinematics_only:
        from sst.sim_dvrk.body import KinematicBody

        return KinematicBody(settings.image_size) if settings.image_size else KinematicBody()
    if not (find_spec("mujoco") and find_spec("warp")):
        raise InputError("The simulator needs mujoco and warp-lang, and so Python 3.11. Add --kinematics-only.")
    from sst.sim_dvrk.simulated_body import SimulatedBody

    return SimulatedBody(settings.task, settings.seed, settings.image_size)


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        settings = tyro.cli(SimDvrk, prog="sst-sim-dvrk", args=argv)
        settings.check()
        from sst.sim_dvrk.cameras import CameraSettings
        from sst.sim_dvrk.live import run_live

        cameras = CameraSettings(settings.cameras, settings.image_rate_hz, settings.compressed)
        results = run_live(_body(settings), cameras, settings.ros, settings.log)
        summary = (
            "Stopped." if None in results else f"The task succeeded in {results.count(True)} of {len(results)} scenes."
        )
        show_result({"success_by_scene": results}, summary, settings.json)
