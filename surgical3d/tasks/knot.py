"""Knot tying: loop a suture's long end round the other tool, and pull its tail through into one overhand throw.

The thread is 0.8 mm thick, has no twist, falls slowly and does not push back on the tools. It is fixed where it passes
through a flat, rigid pad. Jaws that close within 2 to 3 mm of it hold it by a constraint, until it is overstretched.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot.camera import StereoCalibration
from robot.frames import transform_points
from robot.interfaces import Predictor
from surgical3d import anatomy
from surgical3d.endoscope import Sensor
from surgical3d.instruments import JAW_LENGTH
from surgical3d.knots import knotted_within, turns_round_rod
from surgical3d.simulator import Simulator, Stage
from surgical3d.solids import tube
from surgical3d.surfaces import Material, Part, Surface
from surgical3d.tasks import theatre
from surgical3d.tasks.knot_expert import LEFT_TOOL, PORTS, RIGHT_TOOL, KnotExpert
from surgical3d.thread import Thread
from surgical3d.thread_kernel import RADIUS, SPACING

LIFTED_M, TIGHT_M = 0.003, 0.006
_LONG_POINTS, _TAIL_POINTS = 42, (16, 19)
_HALF_BITE, _BITE_POINTS = 0.0025, 5
_PAD_GIVE = 0.0015  # How far the tools can press into the pad.
_THREAD_COLOUR = np.array([0.01, 0.09, 0.55])
# Each tool's name, start and range of first openings.
_TOOLS = (
    (RIGHT_TOOL, np.array([0.016, -0.002, 0.018]), (0.3, 0.6)),
    (LEFT_TOOL, np.array([-0.030, 0.002, 0.016]), (0.5, 1.0)),
)
_SCORE_EVERY_S = 0.1


def _strand(root: np.ndarray, count: int, heading_deg: float, curl_deg: float) -> np.ndarray:
    """An arc on the pad that leaves `root`, whose chord has the given heading."""
    headings = np.radians(heading_deg + curl_deg * np.linspace(-0.5, 0.5, count))
    return root + SPACING * np.column_stack([np.cos(headings), np.sin(headings), np.zeros(count)]).cumsum(0)


def _lay_thread(rng: np.random.Generator) -> Thread:
    """The long strand, from its end at the back left; the bite, right to left; then the tail, at the front left."""
    angles, across = np.linspace(0, np.pi, _BITE_POINTS), rng.uniform(-0.25, 0.25)
    bite = _HALF_BITE * np.column_stack([np.outer(np.cos(angles), (np.cos(across), np.sin(across))), -np.sin(angles)])
    bite += (rng.uniform(0.001, 0.011), rng.uniform(-0.005, 0.005), RADIUS)
    long = _strand(bite[0], _LONG_POINTS, rng.uniform(148, 163), rng.uniform(70, 120))
    tail = _strand(bite[-1], rng.integers(*_TAIL_POINTS), rng.uniform(195, 245), rng.uniform(-70, 10))
    return Thread(np.vstack([long[::-1], bite, tail]), range(len(long), len(long) + len(bite)), (RIGHT_TOOL, LEFT_TOOL))


def _pad(rng: np.random.Generator) -> Surface:
    """Pale tissue, flat at z = 0 as far as the thread can reach."""
    flat = anatomy.Terrain(np.zeros((64, 64)), 0.08)
    reach = np.linalg.norm(flat.xy / rng.uniform((0.046, 0.040), (0.052, 0.046)), axis=-1)
    heights = np.maximum(-0.4 * np.maximum(reach - 1, 0) ** 2, -0.08)
    return replace(flat, heights=heights).surface(replace(anatomy.tissue(rng, "fascia"), vessels=0.3))


class KnotTying:
    """PSM2, on the left, takes the long end round PSM1, which then takes the tail."""

    time_limit_s = 25.0
    failure = None

    def __init__(self, rng: np.random.Generator, camera: StereoCalibration, camera_delay_s: float) -> None:
        self.stages = dict.fromkeys(("grasp", "loop", "whole"), False)
        self._rng, self._scored_s = rng, 0.0
        endoscope = theatre.place_endoscope(rng, camera, (-0.005, 0.001, 0.007), 0.088)
        arms = [
            theatre.place_arm(rng, name, PORTS[name], start, rng.uniform(*jaw), endoscope)
            for name, start, jaw in _TOOLS
        ]
        self.thread = _lay_thread(rng)
        colour = tuple(_THREAD_COLOUR * rng.uniform(0.8, 1.25, 3))
        self._material = Material(colour, colour, roughness=0.5, gloss=0.02)
        floor = f'<worldbody><geom type="plane" size="1 1 1" pos="0 0 {-_PAD_GIVE}"/></worldbody>'
        still = [_pad(rng), *anatomy.surroundings(rng)]
        stage = Stage(endoscope, arms, floor, still, self._props, self.thread.points.ravel)
        self.simulator = Simulator(stage, Sensor(rng, rng.uniform(0.2, 0.28)), camera_delay_s, self._advance)
        self.thread.attach(self.simulator)

    @property
    def success(self) -> bool:
        return self.stages["whole"]

    def expert(self) -> Predictor:
        return KnotExpert(self._rng.spawn(1)[0], self.simulator.arms, self.thread)

    def _props(self, state: np.ndarray) -> Sequence[Surface]:
        points = state[-self.thread.points.size :].reshape(-1, 3)
        return [replace(tube(points, RADIUS, 6), material=self._material, part=Part.THREAD)]

    def _advance(self) -> None:
        self.thread.follow()
        if (now := self.simulator.now()) > self._scored_s + _SCORE_EVERY_S - 1e-6:
            self._scored_s = now
            post = self.simulator.arms[RIGHT_TOOL].world_from_tool()
            reached = score(self.thread.points.astype(float), self.thread.fixed, self.thread.held.get(LEFT_TOOL), post)
            self.stages = {name: before or reached[name] for name, before in self.stages.items()}


def score(points: np.ndarray, bite: range, held: int | None, post: np.ndarray) -> dict[str, bool]:
    """The stages that a thread shows. `held` is its point in PSM2's jaws, and `post` is PSM1's pose.

    A knot shows the earlier stages too, however it was tied.
    """
    whole = knotted_within(points, bite[len(bite) // 2], TIGHT_M)
    grasp = loop = False
    if held is not None and held < bite[0]:
        tip = transform_points(post, (0, 0, JAW_LENGTH))
        loop = abs(turns_round_rod(points[held : bite[0] + 1], tip, post[:3, 2])) >= 1
        grasp = bool(points[held, 2] > LIFTED_M)
    return {"grasp": grasp or loop or whole, "loop": loop or whole, "whole": whole}
