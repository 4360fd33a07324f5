"""`sst-deploy`: run a policy through the control loop."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal

import tyro

from robot.errors import InputError
from sst.cli.common import Count, Json, Milliseconds, Seed, WantedPrecision, Workers, show_result, user_errors
from sst.data.reading import ReadSettings, Select
from sst.report.rerun_file import check_rerun, rerun_file


@dataclass(frozen=True, kw_only=True)
class Deploy:
    """Run a policy in closed loop on a dVRK or in the simulator, or on recorded demonstrations."""

    robot: Literal["dvrk", "sim", "replay"]
    """dvrk drives the arms; sim scores success at a task; replay scores the distance from what a demonstrator did."""
    policy: str = ""
    """The folder that `sst-train policy` wrote; for dvrk also `sst-serve`'s tcp://HOST:PORT; for sim also `expert`."""
    rig: Path | None = None
    """For dvrk: a YAML file of what differs from a stock rig. docs/dvrk.md describes it."""
    dry_run: tyro.conf.FlagCreatePairsOff[bool] = False
    """For dvrk: do everything but command the arms."""
    jog: tyro.conf.FlagCreatePairsOff[bool] = False
    """For dvrk: in place of a policy, move each tool 5 mm in three directions, to check the frames."""
    token_file: Path | None = None
    """For dvrk: the file with the token of a policy server."""
    geometry: str | None = None
    """Where the policy's MASt3R is now, if it has moved."""
    precision: WantedPrecision = None
    data: Path | None = None
    """For replay: the recordings."""
    select: Select = ()
    read: ReadSettings = field(default_factory=ReadSettings)
    rerun: tyro.conf.FlagCreatePairsOff[bool] = False
    """For replay: show --episodes of them in Rerun, or save them with --out NAME.rrd. Needs the rerun extra."""
    task: str = "peg"
    """For sim: peg, peg-wide, knot or gallbladder."""
    camera: Literal["calibrated", "uncalibrated"] | None = None
    """For sim: the endoscope, as in `sst-data collect`. By default, the one that the policy was trained on."""
    episodes: Count = 10
    seed: Seed = 0
    out: Path | None = None
    """For sim and dvrk: a new folder for the rollouts. By default, one named by the time, in runs/trials."""
    camera_delay_ms: Milliseconds = 0.0
    """For sim: how old each image is when it arrives."""
    inference_delay_ms: Milliseconds = 0.0
    """How long each prediction takes, in the robot's time."""
    wrong_images: tyro.conf.FlagCreatePairsOff[bool] = False
    """For sim: show the policy another episode's images. One that relies on what it sees must then fail."""
    workers: Workers = None
    json: Json = False


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        settings = tyro.cli(Deploy, prog="sst-deploy", args=argv)
        if settings.robot != "dvrk" and (settings.rig or settings.dry_run or settings.jog or settings.token_file):
            raise InputError("--rig, --dry-run, --jog and --token-file are for --robot dvrk.")
        if settings.robot != "replay" and (settings.select or settings.read != ReadSettings()):
            raise InputError("--select and --read.* are for --robot replay.")
        if settings.robot != "replay" and settings.rerun:
            raise InputError("--rerun is for --robot replay. `sst-data view` opens the rollouts of the others.")
        if bool(settings.policy) == settings.jog:
            raise InputError("Name a policy with --policy, or, on a dVRK, give --jog in its place.")
        {"dvrk": _drive, "sim": _simulate, "replay": _replay}[settings.robot](settings)


def _out(settings: Deploy) -> Path:
    return settings.out or Path("runs", "trials", f"{datetime.now():%Y%m%d-%H%M%S-%f}")


def _drive(settings: Deploy) -> None:
    for name in ("data", "task", "camera", "episodes", "seed", "camera_delay_ms", "inference_delay_ms", "wrong_images"):
        if getattr(settings, name) != getattr(Deploy, name):
            raise InputError(f"--{name.replace('_', '-')} is not for --robot dvrk, which makes one rollout.")
    from sst.dvrk.deploy import Deployment, summarise
    from sst.dvrk.station import load_rig, open_station
    from sst.files import check_empty
    from sst.serving.client import open_policy

    rig, out = load_rig(settings.rig), _out(settings)
    check_empty(out)
    with open_station(rig, "sst_deploy") as station:
        if settings.jog:
            result = Deployment(station, out, settings.dry_run).run_jog()
        else:
            with open_policy(settings.policy, settings.token_file, settings.geometry, settings.precision) as policy:
                result = Deployment(station, out, settings.dry_run).run_policy(policy, policy.description)
    show_result(result, summarise(result), settings.json)
    if station.operator.interrupted:
        raise KeyboardInterrupt


def _simulate(settings: Deploy) -> None:
    if settings.data:
        raise InputError("--data is for --robot replay. The simulator draws its own scenes from --task and --seed.")
    from sst.evaluation.trials import Trials, run_trials, summarise_trials

    trials = Trials(
        settings.policy,
        settings.task,
        settings.episodes,
        settings.seed,
        settings.geometry,
        settings.camera_delay_ms / 1000,
        settings.inference_delay_ms / 1000,
        settings.wrong_images,
        settings.camera,
        settings.precision,
    )
    result = run_trials(trials, _out(settings), settings.workers)
    show_result(result, summarise_trials(result), settings.json)


def _replay(settings: Deploy) -> None:
    if settings.data is None:
        raise InputError("--robot replay needs --data, the folder of recordings to replay.")
    if (settings.out and not settings.rerun) or settings.camera or settings.camera_delay_ms or settings.wrong_images:
        raise InputError("--out, --camera, --camera-delay-ms and --wrong-images are for --robot sim.")
    if settings.rerun:
        check_rerun(settings.out)
    from robot.loop import LoopSettings
    from sst.checkpoint import load_checkpoint
    from sst.data.demonstrations import image_size
    from sst.data.episodes import open_episodes
    from sst.evaluation.replay import evaluate_replay, summarise_replay
    from sst.precision import checked_predictor

    episodes = open_episodes(settings.data, settings=settings.read, select=settings.select)
    saved = load_checkpoint(Path(settings.policy), settings.geometry)
    for episode in episodes:
        saved.check_fits(episode.source, episode.arms, episode.info.pose_frame, image_size(episode))
    loop = LoopSettings(saved.rate_hz, 0.0, inference_delay_s=settings.inference_delay_ms / 1000)
    predictor = checked_predictor(saved, settings.precision)
    evaluate = partial(evaluate_replay, predictor, episodes, saved.trained_on, loop, saved.limits)
    with ExitStack() as stack:
        if settings.rerun:
            new_recording = stack.enter_context(rerun_file(settings.out))
            from sst.report.rerun_scene import Scenes, cloud_model

            evaluate = partial(evaluate, Scenes(new_recording, cloud_model(None)).show, settings.episodes)
        result = evaluate()
        show_result(result, summarise_replay(result), settings.json)
