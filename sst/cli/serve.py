"""`sst-serve`: run a policy for a robot on another machine."""

import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import tyro

from robot.errors import InputError
from sst.cli.common import Json, WantedPrecision, show_result, user_errors
from sst.serving.access import LOOPBACK, PORT, read_token


@dataclass(frozen=True, kw_only=True)
class Serve:
    """Run a policy for `sst-deploy --robot dvrk --policy tcp://HOST:PORT`, until Ctrl-C. Traffic is not encrypted."""

    policy: Path
    """The folder that `sst-train policy` wrote."""
    host: str = LOOPBACK
    """The address to listen on. Any but loopback needs a token."""
    port: int = PORT
    """0 takes any free one."""
    token_file: Path | None = None
    """A file with the secret that the robot must also have. Without it, SST_TOKEN is read from the environment."""
    geometry: str | None = None
    """Where the policy's MASt3R is now, if it has moved."""
    precision: WantedPrecision = None
    json: Json = False


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        settings = tyro.cli(Serve, prog="sst-serve", args=argv)
        if not 0 <= settings.port <= 65535:
            raise InputError(f"--port must be from 0 to 65535, not {settings.port}.")
        token = read_token(settings.token_file, settings.host)
        from sst.serving.policy import load_policy
        from sst.serving.server import Server

        predictor, description = load_policy(settings.policy, settings.geometry, settings.precision)
        with closing(Server(settings.host, settings.port, token)) as server:
            result = {"address": server.address, "policy": description.name, "token": bool(token)}
            show_result(result, f"Serving {description.name} at {server.address}. Ctrl-C stops it.", settings.json)
            sys.stdout.flush()
            server.serve(predictor, description)
