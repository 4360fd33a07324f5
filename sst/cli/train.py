"""`sst-train policy`, `sst-train geometry` and `sst-train pose`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import tyro

from sst.cli.common import show_result, user_errors
from sst.pose_settings import PoseTraining
from sst.settings import ALTERNATIVES, GeometryTraining, PolicyTraining, RunSettings, read_config
from sst.typed import build

KINDS = (PolicyTraining, GeometryTraining, PoseTraining)


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        settings = parse(sys.argv[1:] if argv is None else argv)
        from sst import processes

        processes.device()  # Under torchrun this chooses the GPU, before any model is put on one.
        result, summary = _train(settings)
        if processes.is_first():
            show_result(result, summary, settings.json)


def _train(settings: RunSettings) -> tuple[dict[str, Any], str]:
    if isinstance(settings, PolicyTraining):
        from sst.training.policy import describe_policy, train_policy

        return (result := train_policy(settings)), describe_policy(result)
    if isinstance(settings, GeometryTraining):
        from sst.training.geometry import describe_geometry, train_geometry

        return (result := train_geometry(settings)), describe_geometry(result)
    from sst.training.pose import describe_pose, train_pose

    assert isinstance(settings, PoseTraining)
    return (result := train_pose(settings)), describe_pose(result)


def parse(argv: list[str]) -> RunSettings:
    """`--config` is read first, because it supplies the other flags' defaults."""
    early = argparse.ArgumentParser("sst-train", add_help=False, allow_abbrev=False)
    early.add_argument("--config")
    config = early.parse_known_args(argv)[0].config
    defaults = {kind.trains: _defaults(kind, config if argv[:1] == [kind.trains] else None) for kind in KINDS}
    settings = tyro.extras.overridable_config_cli(
        {name: (default.__doc__ or "", default) for name, default in defaults.items()},
        prog="sst-train",
        args=argv,
        config=(tyro.conf.FlagCreatePairsOff,),
    )
    flags = {word.partition("=")[0].removeprefix("--").replace("-", "_") for word in argv if word.startswith("--")}
    cleared: dict[str, Any] = {
        b: None for a, b in ALTERNATIVES if a in flags and b not in flags and b in vars(settings)
    }
    return replace(settings, **cleared)


def _defaults(kind: type[RunSettings], config: str | None) -> RunSettings:
    values = read_config(kind, config)
    required = [name for name in ("data", "out") if name not in values]
    defaults = build(kind, dict.fromkeys(required, Path()) | values, values["config"])
    return replace(defaults, **dict.fromkeys(required, tyro.MISSING))
