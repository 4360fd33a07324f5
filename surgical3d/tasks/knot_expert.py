"""A scripted demonstrator for knot tying, with shaky hands and mistakes to recover from.

PSM1's jaws are the post. PSM2 carries the long end up behind them, over, down in front, under, and up behind again.
Every move follows from where the thread and the tools are and from the jaws, never from a hidden phase: a loop that
falls off the post is simply made again.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from robot.actions import CODECS
from robot.frames import make_pose, rotation_from_vector, transform_points, vector_from_rotation
from robot.interfaces import ActionChunk
from robot.observation import ArmState, Commander, Observation
from surgical3d.arm import Arm
from surgical3d.knots import turns
from surgical3d.tasks import theatre
from surgical3d.tasks.base import EXPERT_RATE_HZ
from surgical3d.tasks.peg_expert import SQUEEZING_JAW
from surgical3d.thread import GRIP, PINCHING_JAW, Thread

RIGHT_TOOL, LEFT_TOOL = "PSM1", "PSM2"
OPEN_JAW, _POST_JAW = 0.9, 0.4
_RIGHT, _BACK, _UP = np.eye(3)
# Low and opposite, so that the tools face each other and one can circle the other's jaws.
_SLOPE = 0.4
PORTS = {name: 0.1 * (side * _RIGHT + _SLOPE * _UP) for name, side in ((RIGHT_TOOL, 1), (LEFT_TOOL, -1))}
_UPRIGHT = {name: theatre.upright_tool(port, np.zeros(3))[:3, :3] for name, port in PORTS.items()}
_FROM_END = 2  # Which point of each end is grasped.
_POST = np.array([-0.011, 0.0, 0.012])  # PSM1's grip, from where the long strand leaves the pad.
# PSM2's way round PSM1's grip: degrees from straight below, then millimetres to the right and out from the post.
_ORBIT = np.array(
    [(45, -4, 14), (90, 4, 13), (135, 9, 13), (180, 9, 13), (225, 8, 11), (270, 6, 9), (360, 2, 7), (450, 4, 7.5)]
)
_LOOPED_DEG, _LAST_DEG = (400, 430), 470
_GAIN, _SPEED, _JAW_SPEED = 3.0, 0.022, 4.0  # 1/s, m/s, rad/s
_TREMOR = 0.0005  # m/s
_SLIPS_PER_S, _MISS_CHANCE = 0.4, 0.2
_CODEC = "step-delta"

Move = tuple[np.ndarray, float]  # A velocity in the world's frame, and a goal for the jaw.


def _towards(error: np.ndarray) -> np.ndarray:
    return _GAIN * error * _SPEED / max(_GAIN * float(np.linalg.norm(error)), _SPEED)


def _ramp(value: float, start: float, end: float) -> float:
    return float(np.clip((value - start) / (end - start), 0, 1))


def _on_orbit(degrees: float) -> np.ndarray:
    right, out = (np.interp(degrees, _ORBIT[:, 0], column) / 1000 for column in _ORBIT.T[1:])
    angle = np.radians(degrees)
    return right * _RIGHT + out * (np.sin(angle) * _BACK - np.cos(angle) * _UP) + right * _SLOPE * _UP


class KnotExpert:
    def __init__(self, rng: np.random.Generator, arms: Mapping[str, Arm], thread: Thread) -> None:
        self._rng, self._arms, self._thread = rng, arms, thread
        self._targets = {LEFT_TOOL: _FROM_END, RIGHT_TOOL: len(thread.points) - 1 - _FROM_END}

    def reset(self) -> None:
        self._will_miss = {name: self._rng.random() < _MISS_CHANCE for name in self._targets}
        self._mistakes: list[dict[str, Move]] = []  # What replaces an arm's move, for each of the next steps.

    def predict(self, observations: Sequence[Observation]) -> ActionChunk:
        """One step. The expert does not look at the images, so it is meant to run without delays."""
        states = observations[-1].arms
        moves = self._decide(states)
        self._mistakes = self._mistakes or self._draw_mistake(moves)
        mistake = self._mistakes.pop(0) if self._mistakes else {}
        actions = {name: self._action(name, states[name], *move) for name, move in (moves | mistake).items()}
        return ActionChunk(
            actions, _CODEC, EXPERT_RATE_HZ, Commander.DISTURBANCE if mistake else Commander.DEMONSTRATOR
        )

    def _grip(self, name: str) -> np.ndarray:
        return transform_points(self._arms[name].world_from_tool(), GRIP)

    def _holds(self, name: str) -> bool:
        """Whether a tool holds its own strand, near enough to the end."""
        return abs(self._thread.held.get(name, np.inf) - self._targets[name]) <= 4

    def _decide(self, states: Mapping[str, ArmState]) -> dict[str, Move]:
        thread, post, hand = self._thread, self._grip(RIGHT_TOOL), self._grip(LEFT_TOOL)
        to_station = _towards(thread.points[thread.fixed[0]] + _POST - post)
        if not self._holds(LEFT_TOOL):
            return {RIGHT_TOOL: (to_station, _POST_JAW), LEFT_TOOL: self._pick_up(LEFT_TOOL, states[LEFT_TOOL])}
        if self._holds(RIGHT_TOOL):
            return self._pull(post, hand)

        degrees = self._wound_degrees(post)
        looped = _ramp(degrees, *_LOOPED_DEG)
        reach, jaw = self._pick_up(RIGHT_TOOL, states[RIGHT_TOOL])
        velocity = looped * reach + (1 - looped) * to_station
        goal = post + _on_orbit(min(max(degrees, 60) + 35, _LAST_DEG))
        error = goal - hand
        carry = _towards(error * (1 + 1 - looped)) + velocity
        return {RIGHT_TOOL: (velocity, jaw if looped > 0.5 else _POST_JAW), LEFT_TOOL: (carry, SQUEEZING_JAW)}

    def _wound_degrees(self, post: np.ndarray) -> float:
        """PSM2's angle round the post, from straight below it, with a whole turn for each that the thread has made."""
        thread, axis = self._thread, -_UPRIGHT[RIGHT_TOOL][:, 2]
        strand = thread.points[thread.held[LEFT_TOOL] : thread.fixed[0] + 1][::-1]
        return 360 * float(turns(np.vstack([post - _UP, strand]), post, axis).sum())

    def _pick_up(self, name: str, state: ArmState) -> Move:
        error = self._thread.points[self._targets[name]] - self._grip(name)
        closing, shut = state.setpoint_jaw < OPEN_JAW - 0.2, state.measured_jaw < PINCHING_JAW - 0.1
        distance = np.linalg.norm(error)
        if not shut and distance < (0.002 if closing else 0.001):
            return _towards(error), SQUEEZING_JAW
        # Keep above the thread until it lies under the open jaws.
        above = 0.004 if shut else np.clip(0.8 * (np.linalg.norm(error[:2]) - 0.001), 0, 0.006)
        return _towards(error + above * _UP), OPEN_JAW

    def _pull(self, post: np.ndarray, hand: np.ndarray) -> dict[str, Move]:
        thread = self._thread
        middle = (thread.points[thread.fixed[0]] + thread.points[thread.fixed[-1]]) / 2
        return {
            RIGHT_TOOL: (_towards(middle + (0.012, -0.003, 0.004) - post), SQUEEZING_JAW),
            LEFT_TOOL: (_towards(middle + (-0.034, 0.008, 0.008) - hand), SQUEEZING_JAW),
        }

    def _draw_mistake(self, moves: Mapping[str, Move]) -> list[dict[str, Move]]:
        """Usually none; sometimes a slip of one hand; at most once for each hand, a grasp that closes too high."""
        rng = self._rng
        for name, target in self._targets.items():
            near = np.linalg.norm(self._thread.points[target] - self._grip(name)) < 0.004
            if self._will_miss[name] and near and moves[name][1] == OPEN_JAW:
                self._will_miss[name] = False
                return [{name: (rng.normal(0, 0.003, 3) + 0.004 * _UP, SQUEEZING_JAW)}] * 4
        if rng.random() < _SLIPS_PER_S / EXPERT_RATE_HZ:
            name = str(rng.choice(list(moves)))
            return [{name: (moves[name][0] / 2 + rng.normal(0, 0.008, 3), moves[name][1])}] * 2
        return []

    def _action(self, name: str, state: ArmState, velocity: np.ndarray, jaw_goal: float) -> np.ndarray:
        arm, step_s = self._arms[name], 1 / EXPERT_RATE_HZ
        travel = arm.reported_from_world[:3, :3] @ (velocity + self._rng.normal(0, _TREMOR, 3)) * step_s
        askew = vector_from_rotation(arm.world_from_tool()[:3, :3].T @ _UPRIGHT[name])
        turned = state.setpoint_pose[:3, :3] @ rotation_from_vector(askew * 0.4 * step_s)
        pose = make_pose(state.setpoint_pose[:3, 3] + travel, turned)
        jaw = np.clip(jaw_goal, state.setpoint_jaw - _JAW_SPEED * step_s, state.setpoint_jaw + _JAW_SPEED * step_s)
        return CODECS[_CODEC].encode(state.setpoint_pose, pose[None], np.array([jaw]))
