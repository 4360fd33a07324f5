"""From goals a tenth of a second apart to the servo's small steps, each within the limits."""

from collections.abc import Mapping

import numpy as np

from robot.dvrk.rig import Caps
from robot.frames import displace, displacement
from robot.interfaces import ArmGoal
from robot.observation import ArmState
from robot.safety import PART, Limits, allowed_share, confine, sizes

LONGEST_STEP_S = 0.015  # A late tick moves no further than this much time allows, so a stall makes no jump.
_SETTLE_S = 2 * LONGEST_STEP_S  # The time constant of the last approach to a goal.
_JAW_ACCELERATION_RAD_S2 = 500.0
_BOUNDED = [0, 1, 2, 6]  # A motion's columns that have a range: x, y, z and the jaw.
_ROUNDING = 1e-12


class Follower:
    """Moves every arm's command towards its goal, from rest at `start`. The workspace lies around `origin`."""

    def __init__(
        self, limits: Limits, caps: Caps, origin: Mapping[str, ArmState], start: Mapping[str, ArmState]
    ) -> None:
        self.names = list(start)
        self.poses = np.array([arm.setpoint_pose for arm in start.values()])
        self.jaws = np.array([arm.setpoint_jaw for arm in start.values()])
        self._goal_poses, self._goal_jaws, self._arrive_at = self.poses.copy(), self.jaws.copy(), -np.inf
        self._velocity = np.zeros((len(start), 7))
        speed = min(limits.speed_m_s, limits.step_m / LONGEST_STEP_S)
        self._speeds = np.array([speed, limits.turn_speed_rad_s, limits.jaw_speed_rad_s])
        self._accelerations = np.array(
            [caps.acceleration_m_s2, caps.turn_acceleration_rad_s2, _JAW_ACCELERATION_RAD_S2]
        )
        ranges = [np.column_stack([limits.box(name, origin[name]), limits.jaw_range_rad]) for name in start]
        self._low, self._high = np.stack(ranges, axis=1)

    def place(self) -> np.ndarray:
        """(arms, 4): the commanded x, y, z and jaw."""
        return np.column_stack([self.poses[:, :3, 3], self.jaws])

    def aim(self, goals: Mapping[str, ArmGoal], arrive_at: float) -> None:
        """An arm without a goal stays where it is."""
        self._goal_poses, self._goal_jaws, self._arrive_at = self.poses.copy(), self.jaws.copy(), arrive_at
        for name, goal in goals.items():
            index = self.names.index(name)
            self._goal_poses[index], self._goal_jaws[index] = goal.pose, goal.jaw
        place = self._confine(np.column_stack([self._goal_poses[:, :3, 3], self._goal_jaws]))
        self._goal_poses[:, :3, 3], self._goal_jaws = place[:, :3], place[:, 3]

    def step(self, now: float, elapsed_s: float, speed_scale: float) -> None:
        """Advance the commands to `now`."""
        time_s = min(elapsed_s, LONGEST_STEP_S)
        remaining = np.column_stack([*displacement(self.poses, self._goal_poses), self._goal_jaws - self.jaws])
        can_stop = np.sqrt(self._accelerations * sizes(remaining))
        fastest = np.minimum(self._speeds * speed_scale, can_stop) + _ROUNDING
        wanted = _shorten(remaining / max(self._arrive_at - now + time_s, _SETTLE_S), fastest)
        change = self._accelerations * time_s
        velocity = self._velocity + _shorten(wanted - self._velocity, change)

        # Braking in a straight line always ends inside the ranges, as no velocity is taken from which it would not.
        stopping_s = time_s + (sizes(velocity) / (2 * self._accelerations))[:, PART]
        rest = self.place() + (velocity * stopping_s)[:, _BOUNDED]
        overshoot = np.zeros_like(velocity)
        overshoot[:, _BOUNDED] = rest - self._confine(rest)
        braked = self._velocity - _shorten(self._velocity, change)
        self._velocity = np.where(sizes(overshoot)[:, PART] > _ROUNDING, braked, velocity)

        motion = self._velocity * time_s
        place = self._confine(self.place() + motion[:, _BOUNDED])
        self.poses = displace(self.poses, 0.0, motion[:, 3:6])
        self.poses[:, :3, 3], self.jaws = place[:, :3], place[:, 3]

    def _confine(self, place: np.ndarray) -> np.ndarray:
        return confine(place, self.place(), self._low, self._high)


def _shorten(motion: np.ndarray, longest: np.ndarray) -> np.ndarray:
    return motion * allowed_share(sizes(motion), longest)[:, PART]
