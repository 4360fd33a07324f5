"""A scripted demonstrator for knot tying, with shaky hands and mistakes to recover from.

PSM1's jaws are the post. PSM2 carries the long end up behind them, over, down in front, under, and up behind again.
Every move follows from where the thread and the tools are and from the jaws, never from a hidden phase: a loop that
falls off the post is simply made again.
"""

from collections.abc import Mapping

import numpy as np

from robot.frames import transform_points
from robot.observation import ArmState
from surgical3d.arm import Arm
from surgical3d.knots import closed, determinant, turns
from surgical3d.tasks import theatre
from surgical3d.tasks.base import EXPERT_RATE_HZ
from surgical3d.tasks.peg_expert import SQUEEZING_JAW
from surgical3d.tasks.two_hands import Move, Moves, TwoHandedExpert, towards
from surgical3d.thread import GRIP, PINCHING_JAW, Thread

RIGHT_TOOL, LEFT_TOOL = "PSM1", "PSM2"
_OPEN_JAW, _POST_JAW = 0.9, 0.4
_RIGHT, _BACK, _UP = np.eye(3)
# Low and opposite, so that the tools face each other and one can circle the other's jaws.
_SLOPE = 0.4
PORTS = {name: 0.1 * (side * _RIGHT + _SLOPE * _UP) for name, side in ((RIGHT_TOOL, 1), (LEFT_TOOL, -1))}
_UPRIGHT = {name: theatre.upright_tool(port, np.zeros(3))[:3, :3] for name, port in PORTS.items()}
_FROM_END, _NEAR_ENOUGH = 3, 4  # Which point of each end is grasped, give or take so many.
_ABOVE_THREAD = 0.0003
_POST = np.array([-0.013, 0.0, 0.012])  # PSM1's grip, from where the long strand leaves the pad.
# PSM2's way round PSM1's grip: degrees from straight below, then millimetres to the right and out from the post.
_ORBIT = np.array(
    [(45, -4, 14), (90, 4, 13), (135, 9, 13), (180, 9, 13), (225, 8, 12), (270, 6, 10), (360, 2, 9), (450, 3, 10)]
)
_LEAD_DEG, _LOOPED_DEG, _LAST_DEG = 35, (400, 430), 470
# Where the grips tighten the knot, from the middle of the bite.
_PULLED_RIGHT, _PULLED_LEFT = np.array([0.011, -0.003, 0.005]), np.array([-0.040, 0.008, 0.008])
_SPEED, _JAW_SPEED = 0.022, 4.0  # m/s, rad/s
_SLIPS_PER_S, _MISS_CHANCES = 0.4, {LEFT_TOOL: 0.6, RIGHT_TOOL: 0.3}
_EMPTY_STEPS = 12  # The most for which PSM2 sets off with nothing in its jaws.
_OPENS_WITHIN = 0.005


def _on_orbit(degrees: float) -> np.ndarray:
    right, out = (np.interp(degrees, _ORBIT[:, 0], column) / 1000 for column in _ORBIT.T[1:])
    angle = np.radians(degrees)
    return right * _RIGHT + out * (np.sin(angle) * _BACK - np.cos(angle) * _UP) + right * _SLOPE * _UP


class KnotExpert(TwoHandedExpert):
    def __init__(self, rng: np.random.Generator, arms: Mapping[str, Arm], thread: Thread) -> None:
        super().__init__(rng, arms, _UPRIGHT, _JAW_SPEED)
        self._thread = thread
        self._targets = {LEFT_TOOL: _FROM_END, RIGHT_TOOL: len(thread.points) - 1 - _FROM_END}

    def reset(self) -> None:
        super().reset()
        self._will_miss = {name: self._rng.random() < chance for name, chance in _MISS_CHANCES.items()}

    def _grip(self, name: str) -> np.ndarray:
        return transform_points(self._arms[name].world_from_tool(), GRIP)

    def _holds(self, name: str) -> bool:
        """Whether a tool holds its own strand, near enough to the end."""
        return abs(self._thread.held.get(name, np.inf) - self._targets[name]) <= _NEAR_ENOUGH

    def _decide(self, states: Mapping[str, ArmState]) -> Moves:
        thread, post, hand = self._thread, self._grip(RIGHT_TOOL), self._grip(LEFT_TOOL)
        to_station = towards(thread.points[thread.fixed[0]] + _POST - post, _SPEED)
        if not self._holds(LEFT_TOOL):
            return {RIGHT_TOOL: (to_station, _POST_JAW), LEFT_TOOL: self._pick_up(LEFT_TOOL, states[LEFT_TOOL])}
        if self._holds(RIGHT_TOOL) and self._pulling_would_knot():
            return self._pull(post, hand)

        degrees = self._wound_degrees(post)
        looped = float(np.interp(degrees, _LOOPED_DEG, (0, 1)))
        reach, jaw = self._pick_up(RIGHT_TOOL, states[RIGHT_TOOL])
        velocity = looped * reach + (1 - looped) * to_station
        goal = post + _on_orbit(min(max(degrees, 60) + _LEAD_DEG, _LAST_DEG))
        carry = towards((goal - hand) * (2 - looped), _SPEED) + velocity
        return {RIGHT_TOOL: (velocity, jaw if looped > 0.5 else _POST_JAW), LEFT_TOOL: (carry, SQUEEZING_JAW)}

    def _pull(self, post: np.ndarray, hand: np.ndarray) -> Moves:
        """PSM1 rises before the tools part, or its jaws would pin the loop to the pad."""
        thread = self._thread
        middle = thread.points[[thread.fixed[0], thread.fixed[-1]]].mean(0)
        clear = np.interp(post[2], (0.0015, 0.004), (0, 1))
        right = clear * towards(middle + _PULLED_RIGHT - post, _SPEED) + (1 - clear) * 0.6 * _SPEED * _UP
        left = clear * towards(middle + _PULLED_LEFT - hand, _SPEED)
        return {RIGHT_TOOL: (right, SQUEEZING_JAW), LEFT_TOOL: (left, SQUEEZING_JAW)}

    def _pulling_would_knot(self) -> bool:
        """Whether the thread between the jaws, continued up both tools, is knotted."""
        thread = self._thread
        left, right = (self._arms[name].world_from_tool() for name in (LEFT_TOOL, RIGHT_TOOL))
        between = thread.points[thread.held[LEFT_TOOL] : thread.held[RIGHT_TOOL] + 1]
        curve = np.vstack([PORTS[LEFT_TOOL], left[:3, 3], between, right[:3, 3], PORTS[RIGHT_TOOL]])
        return determinant(closed(curve, np.zeros(3))) > 1

    def _wound_degrees(self, post: np.ndarray) -> float:
        """PSM2's angle round the post, from straight below it, with a whole turn for each that the thread has made."""
        thread, axis = self._thread, -_UPRIGHT[RIGHT_TOOL][:, 2]
        strand = thread.points[thread.held[LEFT_TOOL] : thread.fixed[0] + 1][::-1]
        return 360 * float(turns(np.vstack([post - _UP, strand]), post, axis).sum())

    def _pick_up(self, name: str, state: ArmState) -> Move:
        error = self._thread.points[self._targets[name]] + _ABOVE_THREAD * _UP - self._grip(name)
        closing, shut = state.setpoint_jaw < _OPEN_JAW - 0.2, state.measured_jaw < PINCHING_JAW - 0.1
        if not shut and np.linalg.norm(error) < (0.002 if closing else 0.001):
            return towards(error, _SPEED), SQUEEZING_JAW
        # Keep above the thread until it lies under the open jaws.
        above = 0.004 if shut else np.clip(0.8 * (np.linalg.norm(error[:2]) - 0.001), 0, 0.006)
        # Empty jaws come back shut. Were they opened at once, one frame alone would show how a miss looks.
        returning = shut and name not in self._thread.held and np.linalg.norm(error[:2]) > _OPENS_WITHIN
        return towards(error + above * _UP, _SPEED), SQUEEZING_JAW if returning else _OPEN_JAW

    def _draw_mistake(self, moves: Moves) -> list[Moves]:
        """Usually none; sometimes a slip of one hand; at most once for each hand, a grasp that closes too high."""
        rng = self._rng
        for name, target in self._targets.items():
            near = np.linalg.norm(self._thread.points[target] - self._grip(name)) < 0.004
            if self._will_miss[name] and near and moves[name][1] == _OPEN_JAW:
                self._will_miss[name] = False
                miss = [{name: (rng.normal(0, 0.004, 3) + 0.003 * _UP, SQUEEZING_JAW)}] * 4
                onwards = towards(self._grip(RIGHT_TOOL) + _on_orbit(60 + _LEAD_DEG) - self._grip(name), _SPEED)
                steps = rng.integers(3, _EMPTY_STEPS + 1) if name == LEFT_TOOL else 0
                return miss + [{name: (onwards, SQUEEZING_JAW)}] * steps
        if rng.random() < _SLIPS_PER_S / EXPERT_RATE_HZ:
            name = str(rng.choice(list(moves)))
            return [{name: (moves[name][0] / 2 + rng.normal(0, 0.008, 3), moves[name][1])}] * 2
        return []
