"""`sst-deploy --robot sim`: trials of a simulated task."""

from sst.cli.common import show_result
from sst.cli.deploy.settings import Deploy

FLAGS = ("task", "camera", "episodes", "seed", "camera_delay_ms", "inference_delay_ms", "wrong_images")


def run(settings: Deploy) -> None:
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
    result = run_trials(trials, settings.rollouts_folder(), settings.workers)
    show_result(result, summarise_trials(result), settings.json)
