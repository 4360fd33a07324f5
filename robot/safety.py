"""The limits between a prediction and the arm. A dVRK applies whatever it is sent, at once."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robot.episode import Episode
from robot.errors import InputError
from robot.frames import displace, displacement
from robot.interfaces import ArmGoal
from robot.observation import ArmState, Commander

Box = tuple[tuple[float, ...], tuple[float, ...]]  # The lowest and the highest (x, y, z), in metres.

DEFAULT_WORKSPACE: Box = ((-0.08, -0.08, -0.08), (0.08, 0.08, 0.08))
_JAW_RANGE_RAD = (-0.7, 1.39)
PART = [0, 0, 0, 1, 1, 1, 2]  # A motion's seven columns are a translation, a turn and the jaw's travel.
_PARTS = np.eye(3)[PART]

# For limits taken from demonstrations. Speeds are linear (m/s), angular and jaw (rad/s).
_SPEED_PERCENTILE, _SPEED_MARGIN = 99, 1.5
_SPEED_FLOORS, _SPEED_CEILINGS = (0.005, 0.1, 0.5), (0.15, 3.0, 12.0)
_WORKSPACE_MARGIN_M, _WORKSPACE_CEILING_M = 0.01, 0.15
_JAW_MARGIN_RAD = 0.1


@dataclass(frozen=True)
class Limits:
    step_m: float = 0.01  # Between two commands, however far apart in time.
    speed_m_s: float = 0.08
    turn_speed_rad_s: float = 1.5
    jaw_speed_rad_s: float = 6.0
    jaw_range_rad: tuple[float, float] = _JAW_RANGE_RAD
    # By arm, relative to its setpoint at the rollout's start, because absolute poses can be centimetres off.
    workspace_m: Mapping[str, Box] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("step_m", "speed_m_s", "turn_speed_rad_s", "jaw_speed_rad_s"):
            if not 0 < getattr(self, name) < np.inf:
                raise InputError(f"The limit {name} must be positive and finite, not {getattr(self, name)}.")
        if not -np.inf < self.jaw_range_rad[0] <= self.jaw_range_rad[1] < np.inf:
            raise InputError(f"The limit jaw_range_rad must be a finite (lowest, highest), not {self.jaw_range_rad}.")
        for arm, (low, high) in self.workspace_m.items():
            if not (len(low) == len(high) == 3 and np.isfinite([low, high]).all() and max(low) <= 0 <= min(high)):
                raise InputError(f"{arm}'s workspace must be a finite box around (0, 0, 0), not {low} to {high}.")

    @classmethod
    def from_demonstrations(cls, episodes: Iterable[Episode]) -> "Limits":
        """A little more than the demonstrators used, under fixed ceilings. Nobody else's motion counts."""
        speeds, jaws = [np.empty((0, 3))], [np.empty(0)]
        offsets: dict[str, list[np.ndarray]] = {}
        for episode in episodes:
            for name, arm in episode.arms.items():
                pose, jaw = arm.setpoint_pose, arm.setpoint_jaw
                steps = np.flatnonzero(arm.commander[1:] == Commander.DEMONSTRATOR) + 1
                offsets.setdefault(name, [np.zeros((1, 3))]).append(pose[steps, :3, 3] - pose[0, :3, 3])
                if len(steps):
                    moved = sizes(
                        np.column_stack([*displacement(pose[steps - 1], pose[steps]), np.diff(jaw)[steps - 1]])
                    )
                    speeds.append(moved / (episode.time[steps] - episode.time[steps - 1])[:, None])
                    jaws += [jaw[steps - 1], jaw[steps]]
        all_jaws = np.concatenate(jaws)
        if not len(all_jaws):
            raise InputError("The episodes hold no demonstrated motion to take limits from. Add demonstrations.")
        speed, turn_speed, jaw_speed = map(_speed_limit, np.concatenate(speeds).T, _SPEED_FLOORS, _SPEED_CEILINGS)
        low, high = np.clip([all_jaws.min() - _JAW_MARGIN_RAD, all_jaws.max() + _JAW_MARGIN_RAD], *_JAW_RANGE_RAD)
        return cls(
            speed_m_s=speed,
            turn_speed_rad_s=turn_speed,
            jaw_speed_rad_s=jaw_speed,
            jaw_range_rad=(float(low), float(high)),
            workspace_m={name: _box(np.concatenate(parts)) for name, parts in offsets.items()},
        )

    def box(self, name: str, start: ArmState) -> np.ndarray:
        """The lowest and the highest corner, (2, 3), of the workspace of an arm that started at `start`."""
        return start.setpoint_pose[:3, 3] + np.array(self.workspace_m.get(name, DEFAULT_WORKSPACE))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Limits":
        boxes = {arm: (tuple(low), tuple(high)) for arm, (low, high) in values["workspace_m"].items()}
        return cls(**{**values, "jaw_range_rad": tuple(values["jaw_range_rad"]), "workspace_m": boxes})


class Limiter:
    """Applies `Limits` over one rollout, from setpoint to setpoint. The measured pose is never used."""

    def __init__(self, limits: Limits, start: Mapping[str, ArmState]) -> None:
        self.counts: Counter[str] = Counter()  # By limit, the commands that it changed.
        self._limits = limits
        self._boxes = {name: limits.box(name, arm) for name, arm in start.items()}
        self._commanded: dict[str, ArmGoal] = {}

    def limit(self, goals: Mapping[str, ArmGoal], arms: Mapping[str, ArmState], time_s: float) -> dict[str, ArmGoal]:
        """As much of each finite goal as is allowed in `time_s`.

        An arm starts from the previous call's goal or, if it had none or has held since, from its reported setpoint.
        """
        limits = self._limits
        last = [
            self._commanded.get(name) or ArmGoal(arms[name].setpoint_pose, arms[name].setpoint_jaw) for name in goals
        ]
        last_pose, last_jaw = np.array([goal.pose for goal in last]), np.array([goal.jaw for goal in last])
        pose, jaw = np.array([goal.pose for goal in goals.values()]), np.array([goal.jaw for goal in goals.values()])

        low, high = np.stack([self._boxes[name] for name in goals], axis=1)
        pose[:, :3, 3] = self._confine("workspace", pose[:, :3, 3], last_pose[:, :3, 3], low, high)
        opening = self._confine("jaw_range", jaw, last_jaw, *limits.jaw_range_rad) - last_jaw
        translation, turn = displacement(last_pose, pose)

        reach_m = limits.speed_m_s * time_s
        allowed = [min(limits.step_m, reach_m), limits.turn_speed_rad_s * time_s, limits.jaw_speed_rad_s * time_s]
        share = allowed_share(sizes(np.column_stack([translation, turn, opening])), allowed)
        names = ("step" if limits.step_m < reach_m else "speed", "turn_speed", "jaw_speed")
        self.counts.update(name for name, least in zip(names, share.min(axis=0), strict=True) if least < 1)

        pose = displace(last_pose, translation * share[:, :1], turn * share[:, 1:2])
        jaw = last_jaw + opening * share[:, 2]
        self._commanded = {
            name: ArmGoal(pose[i], float(jaw[i]), goal.commander) for i, (name, goal) in enumerate(goals.items())
        }
        return dict(self._commanded)

    def hold(self) -> None:
        """The robot has stopped, perhaps short of its last goals."""
        self._commanded = {}

    def _confine(
        self, limit: str, goal: np.ndarray, last: np.ndarray, low: np.ndarray | float, high: np.ndarray | float
    ) -> np.ndarray:
        confined = confine(goal, last, low, high)
        if (confined != goal).any():
            self.counts[limit] += 1
        return confined


def confine(goal: np.ndarray, last: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """What is already out of range may stay or come back. It is not pulled in, and may go no further."""
    return np.minimum(np.maximum(goal, np.minimum(low, last)), np.maximum(high, last))


def allowed_share(size: np.ndarray, allowed: ArrayLike) -> np.ndarray:
    """The part, at most 1, of each motion that a positive limit on its size lets through."""
    return np.divide(allowed, np.maximum(size, allowed))


def sizes(motions: np.ndarray) -> np.ndarray:
    """(N, 3): the distance, the angle and the jaw's travel of (N, 7) motions."""
    return np.sqrt(np.square(motions) @ _PARTS)


def _speed_limit(speeds: np.ndarray, floor: float, ceiling: float) -> float:
    moving = speeds[speeds > floor / 5]  # Pauses and idle arms must not pull the percentile down.
    fast = np.percentile(moving, _SPEED_PERCENTILE) if len(moving) else 0.0
    return float(np.clip(_SPEED_MARGIN * fast, floor, ceiling))


def _box(offsets: np.ndarray) -> Box:
    corners = [offsets.min(axis=0) - _WORKSPACE_MARGIN_M, offsets.max(axis=0) + _WORKSPACE_MARGIN_M]
    low, high = np.clip(corners, -_WORKSPACE_CEILING_M, _WORKSPACE_CEILING_M).tolist()
    return tuple(low), tuple(high)
