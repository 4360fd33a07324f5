"""Closed-loop trials in the simulator."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from policies.settings import Precision
from robot.camera import same_aspect
from robot.episode_file import SUFFIX, read_episode
from robot.errors import InputError
from robot.interfaces import ArmGoal
from robot.loop import LoopSettings, run_loop
from robot.observation import LEFT, RIGHT, Image, Observation
from sst.evaluation.measures import Timed, describe_device, tool_jerk, wilson_interval
from sst.files import check_empty, write_json
from sst.parallel import map_jobs
from sst.rollouts import Driver, Purpose, Scene, record_rollout
from surgical3d.simulator import POSE_FRAME, Simulator
from surgical3d.tasks import find_task
from surgical3d.tasks.base import Task, has_ended
from surgical3d.tasks.cameras import CALIBRATED, CAMERAS
from surgical3d.wrist_cameras import wrist_name

if TYPE_CHECKING:
    from sst.predictor import PolicyPredictor

EXPERT = "expert"
RESULTS = "results.json"
_PROGRESS = ".progress.json"  # The trials that have ended, until all have.


@dataclass(frozen=True)
class Trials:
    policy: str  # A run's folder, or `EXPERT`.
    task: str
    episodes: int
    seed: int
    geometry: str | None = None
    camera_delay_s: float = 0.0
    inference_delay_s: float = 0.0
    wrong_images: bool = False
    camera: str | None = None  # By default, the one whose frames have the shape that the policy learned from.
    precision: Precision | None = None


def run_trials(trials: Trials, out: Path, workers: int | None = None) -> dict[str, Any]:
    """Writes each rollout to `out` as an episode, and the result, which it returns, beside them."""
    if trials.policy == EXPERT and (trials.camera_delay_s or trials.inference_delay_s or trials.wrong_images):
        raise InputError("The expert reads the simulator's state, so delays and --wrong-images are for policies only.")
    check_empty(out)
    return finish_trials(trials, out, workers)


def finish_trials(trials: Trials, out: Path, workers: int | None = None) -> dict[str, Any]:
    """As `run_trials`, in a folder that may hold some or all of these very trials."""
    if (out / RESULTS).exists():
        return json.loads((out / RESULTS).read_bytes())
    rows = json.loads((out / _PROGRESS).read_bytes())["trials"] if (out / _PROGRESS).exists() else []
    job = partial(_run_trial, trials, out, uuid4().hex)
    for row in map_jobs(job, range(len(rows), trials.episodes), "Running trials", workers):
        rows.append(row)
        write_json(out / _PROGRESS, {"trials": rows})
    _load_policy.cache_clear()
    successes = sum(row["success"] for row in rows)
    result = {
        "success_rate": successes / len(rows),
        "successes": successes,
        "interval_95": wilson_interval(successes, len(rows)),
        **asdict(replace(trials, camera=rows[0]["camera"])),
        "out": str(out),
        "stages": {stage: sum(row["stages"][stage] for row in rows) for stage in rows[0]["stages"]},
        "failures": dict(Counter(row["failure"] for row in rows if row["failure"])),
        "holds": dict(sum((Counter(row["holds"]) for row in rows), Counter())),
        "trials": rows,
    }
    write_json(out / RESULTS, result)
    (out / _PROGRESS).unlink()
    return result


def check_policy(trials: Trials) -> None:
    """Refuse now what the first trial would."""
    find_task(trials.task)
    if trials.policy != EXPERT:
        run_id = uuid4().hex
        _policy_driver(trials, run_id, _scene(trials, run_id, 0).build())
        _load_policy.cache_clear()


def summarise_trials(result: Mapping[str, Any]) -> str:
    low, high = result["interval_95"]
    summary = (
        f"{result['successes']} of {result['episodes']} {result['task']} trials succeeded: "
        f"{result['success_rate']:.0%} (95% interval {low:.0%} to {high:.0%}). The rollouts are in {result['out']}."
    )
    summary += f"\nStages reached: {', '.join(f'{stage} {count}' for stage, count in result['stages'].items())}."
    for failure, count in result["failures"].items():
        summary += f"\n{count} ended early: {failure}."
    if holds := sum(result["holds"].values()):
        ticks = sum(row["steps"] - 1 for row in result["trials"])
        summary += f"\nThe arms held in {holds} of {ticks} ticks, for want of a recent and valid chunk."
    return summary


def _run_trial(trials: Trials, out: Path, run_id: str, index: int) -> dict[str, Any]:
    scene = _scene(trials, run_id, index)
    task = scene.build(trials.camera_delay_s)
    driver = Driver.expert(task) if trials.policy == EXPERT else _policy_driver(trials, run_id, task)
    robot = _WrongImages(task.simulator, replace(scene, purpose=Purpose.DECOY)) if trials.wrong_images else None
    path = out / (scene.name + SUFFIX)
    for unscored in (path, path.with_name(path.name + ".partial")):  # From an interrupted run.
        unscored.unlink(missing_ok=True)
    timed, learned = Timed(driver.predictor), trials.policy != EXPERT
    result = record_rollout(path, scene, task, replace(driver, predictor=timed), robot)
    return {
        "file": path.name,
        "camera": scene.camera,
        "success": bool(task.success),
        "stages": {stage: bool(reached) for stage, reached in task.stages.items()},
        "failure": task.failure,
        **asdict(result),
        "jerk_m_s3": tool_jerk(read_episode(path)),
        "latency_ms": 1000 * float(np.median(timed.seconds)) if learned else None,
        "device": describe_device(_load_policy(trials, run_id).device) if learned else None,
    }


def _scene(trials: Trials, run_id: str, index: int) -> Scene:
    """With the cameras that the policy learned from."""
    scene = Scene(trials.task, Purpose.TRIAL, trials.seed, index, trials.camera or CALIBRATED)
    if trials.policy == EXPERT:
        return scene
    learned = _load_policy(trials, run_id).checkpoint.description
    alike = next((name for name, camera in CAMERAS.items() if same_aspect(camera.size, learned.input_size)), CALIBRATED)
    return replace(scene, camera=trials.camera or alike, wrist_cameras=not set(learned.cameras) <= {LEFT, RIGHT})


@lru_cache(maxsize=1)
def _load_policy(trials: Trials, run_id: str) -> "PolicyPredictor":
    """Once for each process and run. Imported here, as the expert needs no torch."""
    from sst.checkpoint import load_checkpoint
    from sst.precision import checked_predictor

    return checked_predictor(load_checkpoint(Path(trials.policy), trials.geometry), trials.precision)


def _policy_driver(trials: Trials, run_id: str, task: Task) -> Driver:
    predictor, simulator = _load_policy(trials, run_id), task.simulator
    saved = predictor.checkpoint
    saved.check_fits("the simulator", simulator.arms, POSE_FRAME, simulator.stage.endoscope.calibration.size)
    if missing := set(saved.description.cameras) - {LEFT, RIGHT, *map(wrist_name, simulator.arms)}:
        raise InputError(
            f"The policy in {trials.policy} reads the camera {min(missing)}, which the simulator lacks. "
            "Train it on the episodes of `sst-data collect --wrist-cameras`."
        )
    settings = LoopSettings(saved.rate_hz, task.time_limit_s, inference_delay_s=trials.inference_delay_s)
    return Driver(predictor, settings, saved.limits)


class _WrongImages:
    """The simulator, but with the images of the expert at work in another scene. A policy that looks must fail."""

    def __init__(self, simulator: Simulator, decoy: Scene) -> None:
        self._simulator = simulator
        self._seen: list[Observation] = []
        task = decoy.build()

        def keep(observation: Observation) -> bool:
            self._seen.append(observation)
            return has_ended(task)

        expert = Driver.expert(task)
        run_loop(task.simulator, task.simulator, expert.predictor, expert.settings, expert.limits, keep)

    def observe(self) -> Observation:
        real = self._simulator.observe()
        other = self._seen[np.argmin([abs(seen.time - real.time) for seen in self._seen])]
        return replace(real, images={eye: Image(other.images[eye].rgb, shot.time) for eye, shot in real.images.items()})

    def command(self, goals: Mapping[str, ArmGoal], arrive_at: float) -> None:
        self._simulator.command(goals, arrive_at)

    def hold(self) -> None:
        self._simulator.hold()
