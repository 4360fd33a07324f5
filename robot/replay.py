"""A recording as a `Robot` with its own `Clock`, which runs as fast as the loop does."""

from collections.abc import Mapping
from dataclasses import replace

from robot.episode import Episode
from robot.frames import interpolate, invert
from robot.interfaces import ArmGoal
from robot.observation import ArmState, Commander, Observation
from robot.timing import locate, mix


class RecordedRobot:
    """Shows the episode as it was recorded, whatever is commanded. After its end, the last step stays."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._now = float(episode.time[0])

    def now(self) -> float:
        return self._now

    def sleep_until(self, time: float) -> None:
        self._now = max(self._now, time)

    def observe(self) -> Observation:
        return self._episode.observation(int(locate(self._episode.time, self._now)[0]))

    def command(self, goals: Mapping[str, ArmGoal], arrive_at: float) -> None:
        """The recording cannot respond."""

    def hold(self) -> None:
        """The recording cannot respond."""


class FollowingRobot(RecordedRobot):
    """The recording's images, with setpoints that obey the commands. The arms trail them as they did when recorded."""

    def __init__(self, episode: Episode) -> None:
        super().__init__(episode)
        self._setpoints = {
            name: ArmGoal(arm.setpoint_pose[0], float(arm.setpoint_jaw[0]), Commander.HOLD)
            for name, arm in episode.arms.items()
        }
        self._goals: Mapping[str, ArmGoal] = {}
        self._arrive_at = self._now

    def sleep_until(self, time: float) -> None:
        if time <= self._now:
            return
        fraction = 1.0 if time >= self._arrive_at else (time - self._now) / (self._arrive_at - self._now)
        for name, last in self._setpoints.items():
            goal = self._goals.get(name) or replace(last, commander=Commander.HOLD)
            jaw = float(mix(last.jaw, goal.jaw, fraction))
            self._setpoints[name] = ArmGoal(interpolate(last.pose, goal.pose, fraction), jaw, goal.commander)
        self._now = time

    def observe(self) -> Observation:
        recorded = super().observe()
        arms = {name: _moved(arm, self._setpoints[name]) for name, arm in recorded.arms.items()}
        return replace(recorded, time=self._now, arms=arms)

    def command(self, goals: Mapping[str, ArmGoal], arrive_at: float) -> None:
        self._goals, self._arrive_at = goals, arrive_at

    def hold(self) -> None:
        self._goals = {}


def _moved(recorded: ArmState, setpoint: ArmGoal) -> ArmState:
    measured_pose = setpoint.pose @ invert(recorded.setpoint_pose) @ recorded.measured_pose
    measured_jaw = setpoint.jaw + recorded.measured_jaw - recorded.setpoint_jaw
    return ArmState(measured_pose, setpoint.pose, measured_jaw, setpoint.jaw, commander=setpoint.commander)
