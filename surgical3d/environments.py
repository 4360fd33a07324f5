"""The tasks as Gymnasium environments. Importing this registers `SST/<task>-v0` for each."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from robot.actions import CODECS
from robot.errors import InputError
from robot.frames import xyz_xyzw_from_pose
from robot.interfaces import ArmGoal
from robot.observation import LEFT, RIGHT
from robot.safety import PART, Limiter, Limits
from robot.timing import SAME_TIME_S
from surgical3d.tasks import TASKS, find_task
from surgical3d.tasks.base import EXPERT_RATE_HZ, has_ended
from surgical3d.tasks.cameras import CALIBRATED, CAMERAS
from surgical3d.wrist_cameras import wrist_name

ARMS = ("PSM1", "PSM2")
_STEP_S = 1 / EXPERT_RATE_HZ
_LIMITS = Limits()
# What an action of 1 asks for: a step at the speed limit.
ACTION_SCALE = _STEP_S * np.array([_LIMITS.speed_m_s, _LIMITS.turn_speed_rad_s, _LIMITS.jaw_speed_rad_s])[PART]
_LARGEST_STATE = np.tile(np.array([1] * 7 + [np.pi], np.float32), (len(ARMS), 1))

Frames = dict[str, np.ndarray]


class TaskEnvironment(gymnasium.Env[Frames, np.ndarray]):
    """Shows what a real dVRK would: the cameras' frames, and each arm's `measured` and `setpoint` pose and jaw.

    An action has a row for each of `ARMS`: a step of the setpoint's position, orientation and jaw, in `ACTION_SCALE`s.
    The reward is 1 on success.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": EXPERT_RATE_HZ}  # noqa: RUF012

    def __init__(
        self, task: str, wrist_cameras: bool = False, camera: str = CALIBRATED, render_mode: str | None = None
    ) -> None:
        if camera not in CAMERAS:
            raise InputError(f"There is no camera called {camera}. The cameras are {', '.join(CAMERAS)}.")
        self._make, self._camera, self._wrist_cameras = find_task(task), CAMERAS[camera], wrist_cameras
        self.render_mode = render_mode
        cameras = [LEFT, RIGHT, *(wrist_name(arm) for arm in ARMS if wrist_cameras)]
        self.observation_space = spaces.Dict(
            {name: spaces.Box(0, 255, (*self._camera.size, 3), np.uint8) for name in cameras}
            | {name: spaces.Box(-_LARGEST_STATE, _LARGEST_STATE) for name in ("measured", "setpoint")}
        )
        self.action_space = spaces.Box(-1, 1, (len(ARMS), len(PART)))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Frames, dict[str, Any]]:
        super().reset(seed=seed)
        self._task = self._make(np.random.default_rng(self.np_random.integers(2**63)), self._camera, 0.0)
        if self._wrist_cameras:
            self._task.simulator.mount_wrist_cameras()
        frames = self._observe()
        self._limiter = Limiter(_LIMITS, self._seen.arms)
        return frames, self._score()

    def step(self, action: np.ndarray) -> tuple[Frames, float, bool, bool, dict[str, Any]]:
        if np.shape(action) != self.action_space.shape or not np.isfinite(action).all():
            raise InputError(f"An action must be {self.action_space.shape} finite numbers, not {action}.")
        task, simulator, goals = self._task, self._task.simulator, {}
        for name, change in zip(ARMS, np.clip(action, -1, 1) * ACTION_SCALE, strict=True):
            arm = self._seen.arms[name]
            [pose], [opening] = CODECS["step-delta"].decode(arm.setpoint_pose, change[None])
            goals[name] = ArmGoal(pose, arm.setpoint_jaw + opening)
        had_succeeded, arrive_at = task.success, simulator.now() + _STEP_S
        simulator.command(self._limiter.limit(goals, self._seen.arms, _STEP_S), arrive_at)
        simulator.sleep_until(arrive_at)
        reward, ended = float(task.success and not had_succeeded), bool(has_ended(task))
        out_of_time = not ended and simulator.now() > task.time_limit_s - SAME_TIME_S
        return self._observe(), reward, ended, out_of_time, self._score()

    def render(self) -> Any:
        """The endoscope's eyes, side by side."""
        return np.hstack([self._seen.images[eye].rgb for eye in (LEFT, RIGHT)]) if self.render_mode else None

    def _observe(self) -> Frames:
        self._seen = self._task.simulator.observe()
        arms = [self._seen.arms[name] for name in ARMS]
        return {name: image.rgb for name, image in self._seen.images.items()} | {
            "measured": np.array([[*xyz_xyzw_from_pose(a.measured_pose), a.measured_jaw] for a in arms], np.float32),
            "setpoint": np.array([[*xyz_xyzw_from_pose(a.setpoint_pose), a.setpoint_jaw] for a in arms], np.float32),
        }

    def _score(self) -> dict[str, Any]:
        task = self._task
        return {"is_success": bool(task.success), "stages": dict(task.stages), "failure": task.failure}


for _name in TASKS:
    gymnasium.register(f"SST/{_name}-v0", f"{__name__}:TaskEnvironment", kwargs={"task": _name})
