"""`sst-deploy`: run a policy through the control loop.

Each `RobotName` is a module here, with `run(settings)` and the `FLAGS` that it takes besides those that all do.
"""

from importlib import import_module
from typing import get_args

import tyro

from robot.errors import InputError
from sst.cli.common import user_errors
from sst.cli.deploy.settings import Deploy, RobotName


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        settings = tyro.cli(Deploy, prog="sst-deploy", args=argv)
        robots = {name: import_module(f"{__name__}.{name}") for name in get_args(RobotName)}
        for flag, default in vars(Deploy(robot=settings.robot)).items():
            takers = [name for name, robot in robots.items() if flag in robot.FLAGS]
            if takers and settings.robot not in takers and getattr(settings, flag) != default:
                spelt = "--read.*" if flag == "read" else f"--{flag.replace('_', '-')}"
                raise InputError(f"{spelt} is for --robot {' or '.join(takers)}, not {settings.robot}.")
        if bool(settings.policy) == settings.jog:
            raise InputError("Name a policy with --policy, or, on a dVRK, give --jog in its place.")
        robots[settings.robot].run(settings)
