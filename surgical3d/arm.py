"""A simulated PSM as its controller sees it: setpoints in, and poses out that are as wrong as a real dVRK's."""

from collections.abc import Sequence

import mujoco
import numpy as np

from robot.frames import invert, make_pose, rotation_from_vector
from robot.interfaces import ArmGoal
from robot.kinematics import JOINT_MAX, JOINT_MIN, JOINT_NAMES, forward_kinematics, inverse_kinematics
from robot.observation import ArmState, Commander
from surgical3d.instruments import Instrument
from surgical3d.physics import psm_xml
from surgical3d.surfaces import Surface

MAX_OFFSET_M, MAX_OFFSET_RAD = 0.010, np.radians(3)
LAG_S = (0.05, 0.10)  # The range of the servos' time constant.
# Half of the most play in each joint and in the jaw: 0.15 mm at the tool, and half a degree in the wrist.
_BACKLASH = np.array([0.0015, 0.0015, 0.0001, 0.009, 0.009, 0.009, 0.0])


def _random_vector(rng: np.random.Generator, longest: float) -> np.ndarray:
    direction = rng.normal(size=3)
    return direction / np.linalg.norm(direction) * longest * rng.random() ** (1 / 3)


class Arm:
    """Joint vectors here have seven entries: the PSM's six, then the jaw's opening."""

    def __init__(
        self,
        rng: np.random.Generator,
        name: str,
        world_from_base: np.ndarray,
        world_from_tool: np.ndarray,
        jaw: float,
        frame_from_world: np.ndarray,
    ) -> None:
        self.name, self.world_from_base = name, world_from_base
        self.xml = psm_xml(name, world_from_base, rng.uniform(*LAG_S))
        self._instrument = Instrument("needle_driver", rng)
        # The set-up joints' error, as a turn about the working area and a shift.
        turn = rotation_from_vector(_random_vector(rng, MAX_OFFSET_RAD))
        self.reported_from_world = frame_from_world @ make_pose(_random_vector(rng, MAX_OFFSET_M), turn)
        self._reported_from_base = self.reported_from_world @ world_from_base
        self._backlash = _BACKLASH * rng.uniform(0.5, 1.0, 7)
        self._setpoint = np.append(inverse_kinematics(invert(world_from_base) @ world_from_tool), jaw)
        self._after_play = self._setpoint.copy()
        self._goal, self._arrive_at = self._setpoint, 0.0
        self._commander = Commander.HOLD

    def attach(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        """Find the arm in a compiled model, and put it at rest on its setpoint."""
        first = f"{self.name}/{JOINT_NAMES[0]}"
        self._first_joint, first_servo = int(model.joint(first).qposadr[0]), model.actuator(first).id
        self._data, self._servos = data, data.ctrl[first_servo : first_servo + 7]
        self._servos[:] = self._setpoint
        data.qpos[self._first_joint :][:8] = *self._setpoint[:6], *[self._setpoint[6] / 2] * 2

    def command(self, goal: ArmGoal, arrive_at: float) -> None:
        """As the dVRK does, this clips each joint to its limits without a word."""
        joints = inverse_kinematics(invert(self._reported_from_base) @ goal.pose, self._setpoint[3])
        self._goal = np.append(np.clip(joints, JOINT_MIN, JOINT_MAX), goal.jaw)
        self._arrive_at, self._commander = arrive_at, goal.commander

    def hold(self) -> None:
        self._goal, self._commander = self._setpoint, Commander.HOLD

    def servo(self, start: float, end: float) -> None:
        """Advance the setpoint over a short interval, and drive the joints through their play."""
        share = (end - start) / max(self._arrive_at - start, end - start)
        self._setpoint = self._setpoint + share * (self._goal - self._setpoint)
        low, high = self._setpoint - self._backlash, self._setpoint + self._backlash
        self._servos[:] = self._after_play = np.minimum(np.maximum(self._after_play, low), high)

    def state(self) -> ArmState:
        """The encoders sit on the motors, so they do not see the play."""
        measured = self._joints(self._data.qpos) + self._setpoint - self._after_play
        return ArmState(
            measured_pose=self._reported_from_base @ forward_kinematics(measured[:6]),
            setpoint_pose=self._reported_from_base @ forward_kinematics(self._setpoint[:6]),
            measured_jaw=float(measured[6]),
            setpoint_jaw=float(self._setpoint[6]),
            joints=measured[:6],
            commander=self._commander,
        )

    def world_from_tool(self, qpos: np.ndarray | None = None) -> np.ndarray:
        """Where the tool really is, or was at `qpos`."""
        return self.world_from_base @ forward_kinematics(self._joints(self._data.qpos if qpos is None else qpos)[:6])

    def surfaces(self, qpos: np.ndarray) -> Sequence[Surface]:
        joints = self._joints(qpos)
        return self._instrument.surfaces(self.world_from_base, joints[:6], joints[6])

    def _joints(self, qpos: np.ndarray) -> np.ndarray:
        own = qpos[self._first_joint :][:8]
        return np.append(own[:6], own[6] + own[7])
