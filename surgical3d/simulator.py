"""The simulated dVRK: a `Robot` and its own `Clock`. Time passes only in `sleep_until`."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from robot.interfaces import ArmGoal
from robot.observation import LEFT, RIGHT, Image, Observation
from surgical3d.arm import Arm
from surgical3d.endoscope import Endoscope, Sensor
from surgical3d.physics import STEP_S, world_xml
from surgical3d.renderer import Renderer
from surgical3d.surfaces import Surface
from surgical3d.wrist_cameras import WristCameras

POSE_FRAME = "ECM"
_SERVO_STEPS = 10  # Physics steps between setpoint updates, which makes them 100 Hz.


@dataclass(frozen=True)
class Stage:
    """What a task puts in front of the endoscope."""

    endoscope: Endoscope
    arms: Sequence[Arm]
    xml: str  # MuJoCo elements for all but the arms.
    still: Sequence[Surface]
    props: Callable[[np.ndarray], Sequence[Surface]]  # The moving objects, from MuJoCo's `qpos`, where they come first.
    other_state: Callable[[], np.ndarray] = lambda: np.empty(0)  # What moves outside MuJoCo. It follows that `qpos`.


class Simulator:
    """`after_servo` is called at 100 Hz, for a task to keep its score."""

    def __init__(
        self, stage: Stage, sensor: Sensor, camera_delay_s: float, after_servo: Callable[[], None] = lambda: None
    ) -> None:
        self.stage, self.arms = stage, {arm.name: arm for arm in stage.arms}
        self.model = mujoco.MjModel.from_xml_string(world_xml([stage.xml, *(arm.xml for arm in stage.arms)]))
        self.data = mujoco.MjData(self.model)
        for arm in stage.arms:
            arm.attach(self.model, self.data)
        self._renderer, self._sensor = Renderer(stage.endoscope, stage.still), sensor
        self._camera_delay_s, self._after_servo = camera_delay_s, after_servo
        self._wrist_cameras: WristCameras | None = None
        self._steps = 0
        self._past = deque([self._snapshot()])

    def mount_wrist_cameras(self) -> None:
        """Observations then hold `wrist_psm1` and `wrist_psm2` too. Nothing else changes."""
        # Their noise differs by scene, yet takes none of the scene's random numbers.
        rng = np.random.default_rng(self.data.qpos.view(np.uint32))
        self._wrist_cameras = WristCameras(rng, self.stage.endoscope, self.stage.arms, self.stage.still)

    def now(self) -> float:
        return self._steps * STEP_S

    def sleep_until(self, time: float) -> None:
        # Rounding up never wakes the caller early.
        while (steps := min(_SERVO_STEPS, int(np.ceil(time / STEP_S - 1e-6)) - self._steps)) > 0:
            for arm in self.stage.arms:
                arm.servo(self.now(), self.now() + steps * STEP_S)
            mujoco.mj_step(self.model, self.data, steps)
            self._steps += steps
            self._past.append(self._snapshot())
            self._after_servo()

    def observe(self) -> Observation:
        while len(self._past) > 1 and self._past[1][0] <= self.now() - self._camera_delay_s + STEP_S / 2:
            self._past.popleft()
        captured, qpos = self._past[0]
        moving = [*self.stage.props(qpos), *(surface for arm in self.stage.arms for surface in arm.surfaces(qpos))]
        left, right = self._sensor.expose(self._renderer.render(moving))
        frames = {LEFT: left, RIGHT: right} | (self._wrist_cameras.look(qpos, moving) if self._wrist_cameras else {})
        images = {name: Image(rgb, captured) for name, rgb in frames.items()}
        return Observation(self.now(), images, {name: arm.state() for name, arm in self.arms.items()})

    def command(self, goals: Mapping[str, ArmGoal], arrive_at: float) -> None:
        for name, goal in goals.items():
            self.arms[name].command(goal, arrive_at)

    def hold(self) -> None:
        for arm in self.stage.arms:
            arm.hold()

    def _snapshot(self) -> tuple[float, np.ndarray]:
        return self.now(), np.concatenate([self.data.qpos, self.stage.other_state()])
