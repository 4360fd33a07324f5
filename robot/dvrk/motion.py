"""The motion between one enable and the next hold, and the checks on how the arms follow it."""

import math
from collections.abc import Mapping

import numpy as np

from robot.dvrk.faults import Fault
from robot.dvrk.follower import Follower
from robot.dvrk.monitor import Monitor, apart
from robot.dvrk.rig import Caps
from robot.frames import invert, xyz_xyzw_from_pose
from robot.kinematics import INSERTION, JOINT_NAMES, forward_kinematics, inverse_kinematics
from robot.observation import ArmState
from robot.safety import Limits

SERVO_PERIOD_S = 0.005
_ECHO_S = 0.2  # A command may take this long, beyond timeouts.pose_s, to come back as the arm's setpoint.
_ECHO_TOLERANCE = np.array([0.001, 0.001, 0.001, 0.05])  # x, y, z and the jaw.
_JOINT_ROUNDING = 1e-6


class Motion:
    """Starts at rest on the reported setpoints, so that the first command makes no step."""

    def __init__(self, monitor: Monitor, limits: Limits, origin: Mapping[str, ArmState]) -> None:
        self._monitor, self._caps = monitor, monitor.rig.limits
        start = {name: monitor.arm(name) for name in origin}
        self.follower = Follower(limits, self._caps, origin, start)
        self.commands = self._commands()  # By arm, `xyz_xyzw`.
        remembered = math.ceil((monitor.rig.timeouts.pose_s + _ECHO_S) / SERVO_PERIOD_S)
        self._recent, self._steps = np.tile(self.follower.place(), (remembered, 1, 1)), 0

        measured = [np.asarray(arm.joints) for arm in start.values()]
        self._base_from_frame = [
            forward_kinematics(joints) @ invert(arm.measured_pose)
            for joints, arm in zip(measured, start.values(), strict=True)
        ]
        self._joints = self._solve(np.array(measured))
        low, high = self._caps.joint_range()  # A joint that starts in its margin may leave it, but go no deeper.
        self._low = np.minimum(low, self._joints - _JOINT_ROUNDING)
        self._high = np.maximum(high, self._joints + _JOINT_ROUNDING)

    def advance(self, now: float, elapsed_s: float, speed_scale: float) -> Fault | None:
        """Make the next `commands`. After a fault they must not be sent, and this motion is over."""
        self.follower.step(now, elapsed_s, speed_scale)
        self._joints = self._solve(self._joints)
        inside = (self._low <= self._joints) & (self._joints <= self._high)
        if not inside.all():
            arm, joint = np.argwhere(~inside)[0]
            return joint_fault(self.follower.names[arm], joint, self._joints[arm, joint], self._caps)
        self.commands = self._commands()
        self._steps += 1
        self._recent[self._steps % len(self._recent)] = self.follower.place()
        return None

    def tracking_fault(self) -> Fault | None:
        monitor, caps = self._monitor, self._caps
        lows, highs = self._recent.min(axis=0) - _ECHO_TOLERANCE, self._recent.max(axis=0) + _ECHO_TOLERANCE
        for (name, command), low, high in zip(self.commands.items(), lows, highs, strict=True):
            distance, angle = apart(monitor.of_arm(name, "measured_cp").xyz_xyzw, command)
            if distance > caps.tracking_m or angle > caps.tracking_rad:
                behind = f"{1000 * distance:.1f} mm and {math.degrees(angle):.0f} degrees"
                return Fault("tracking_error", f"{name} is {behind} from its command. See what is in its way.")
            position, jaw = monitor.of_arm(name, "setpoint_cp").xyz_xyzw[:3], monitor.of_arm(name, "jaw/setpoint_js")
            echo = np.array(position + jaw.position)
            if (echo < low).any() or (echo > high).any():
                return Fault(
                    "tracking_error",
                    f"{name}'s setpoint is not what was sent. Its commands are being lost or clipped, or another "
                    "program commands it too.",
                )
        return None

    def _commands(self) -> dict[str, tuple[float, ...]]:
        rows = xyz_xyzw_from_pose(self.follower.poses).tolist()
        return dict(zip(self.follower.names, map(tuple, rows), strict=True))

    def _solve(self, near: np.ndarray) -> np.ndarray:
        arms = zip(self._base_from_frame, self.follower.poses, near, strict=True)
        return np.array([inverse_kinematics(base @ pose, joints[3]) for base, pose, joints in arms])


def joint_fault(arm: str, joint: int, value: float, caps: Caps) -> Fault:
    low, high = (ends[joint] for ends in caps.joint_range())
    return Fault(
        "joint_limit",
        f"{arm}'s {JOINT_NAMES[joint]} is at {value:.3f} {'m' if joint == INSERTION else 'rad'}, and may only go from "
        f"{low:.3f} to {high:.3f}. Start with that joint nearer the middle of its range.",
    )
