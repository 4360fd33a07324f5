"""Record the scripted expert's demonstrations."""

from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from robot.episode_file import SUFFIX, read_episode
from robot.errors import InputError
from robot.observation import LEFT, RIGHT
from sst.parallel import map_jobs
from sst.rollouts import Driver, Purpose, Scene, record_rollout
from surgical3d.tasks import find_task
from surgical3d.tasks.cameras import CALIBRATED


def _demonstrate(out: Path, scene: Scene) -> bool:
    path = out / (scene.name + SUFFIX)
    if not path.exists():
        # An interrupted run left this, and the same scene is about to be recorded whole.
        path.with_name(path.name + ".partial").unlink(missing_ok=True)
        task = scene.build()
        record_rollout(path, scene, task, Driver.expert(task))
    episode = read_episode(path)
    if scene.wrist_cameras and set(episode.cameras) <= {LEFT, RIGHT}:
        raise InputError(f"{path} was recorded without wrist cameras. Choose another --out for --wrist-cameras.")
    return bool(episode.info.success)


def collect(
    out: Path,
    task: str,
    episodes: int,
    seed: int,
    workers: int | None = None,
    camera: str = CALIBRATED,
    wrist_cameras: bool = False,
) -> dict[str, Any]:
    """Make those of a seed's first `episodes` that `out` lacks. Failures are kept, and marked as such."""
    find_task(task)
    scenes = [Scene(task, Purpose.DEMONSTRATION, seed, index, camera, wrist_cameras) for index in range(episodes)]
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / f".{task}-seed{seed}.lock"):
        successes = sum(map_jobs(partial(_demonstrate, out), scenes, "Collecting demonstrations", workers))
    return {"out": str(out), "task": task, "camera": camera, "episodes": episodes, "successes": successes}
