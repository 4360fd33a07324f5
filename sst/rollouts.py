"""One simulated episode through the control loop, recorded."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from robot.episode import EpisodeInfo
from robot.episode_file import EpisodeWriter
from robot.interfaces import Predictor, Robot
from robot.loop import LoopResult, LoopSettings, run_loop
from robot.observation import Observation
from robot.safety import Limits
from surgical3d.simulator import POSE_FRAME
from surgical3d.tasks import find_task
from surgical3d.tasks.base import EXPERT_RATE_HZ, Task, has_ended
from surgical3d.tasks.cameras import CALIBRATED, CAMERAS


class Purpose(IntEnum):
    """Each has its own stream of scenes, so that no seed can test a policy on a scene that it learned from."""

    DEMONSTRATION = 0
    TRIAL = 1
    DECOY = 2


@dataclass(frozen=True)
class Scene:
    task: str
    purpose: Purpose
    seed: int
    index: int
    camera: str = CALIBRATED
    wrist_cameras: bool = False

    @property
    def name(self) -> str:
        camera = "" if self.camera == CALIBRATED else f"-{self.camera}"
        return f"{self.task}{camera}-seed{self.seed}-{self.index:05d}"

    def build(self, camera_delay_s: float = 0.0) -> Task:
        rng = np.random.default_rng([self.purpose, self.seed, self.index])
        task = find_task(self.task)(rng, CAMERAS[self.camera], camera_delay_s)
        if self.wrist_cameras:
            task.simulator.mount_wrist_cameras()
        return task


@dataclass(frozen=True)
class Driver:
    """A predictor, and how the loop runs it."""

    predictor: Predictor
    settings: LoopSettings
    limits: Limits

    @classmethod
    def expert(cls, task: Task) -> "Driver":
        return cls(task.expert(), LoopSettings(EXPERT_RATE_HZ, task.time_limit_s, blend_s=0.0), Limits())


def record_rollout(path: Path, scene: Scene, task: Task, driver: Driver, robot: Robot | None = None) -> LoopResult:
    """Run until success, failure or the time limit. `robot` stands between the loop and the simulator, if given."""
    simulator = task.simulator
    calibration = CAMERAS[CALIBRATED] if scene.camera == CALIBRATED else None
    info = EpisodeInfo(scene.task, POSE_FRAME, driver.settings.rate_hz, calibration)
    with EpisodeWriter(path, info) as writer:

        def on_step(observation: Observation) -> bool:
            writer.add(observation)
            writer.success = task.success
            return has_ended(task)

        return run_loop(robot or simulator, simulator, driver.predictor, driver.settings, driver.limits, on_step)
