"""`sst-deploy --robot replay`: how far a policy strays from recorded demonstrations."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from robot.errors import InputError
from sst.cli.common import show_result
from sst.cli.deploy.settings import Deploy
from sst.report.rerun_file import check_rerun, rerun_file

FLAGS = ("data", "select", "read", "rerun", "episodes", "seed", "inference_delay_ms")


def run(settings: Deploy) -> None:
    if settings.data is None:
        raise InputError("--robot replay needs --data, the folder of recordings to replay.")
    if settings.out and not settings.rerun:
        raise InputError("A replay writes nothing without --rerun, so it takes no --out.")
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
