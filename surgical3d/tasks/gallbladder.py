"""Gallbladder dissection: grasp and retract a soft gallbladder, and divide its boundary with the liver.

The gallbladder is a weightless elastic solid that does not push back on the arms. Jaws that close on it hold it without
slipping. The boundary is a row of 20 strands along its near side; its far side stays attached. PSM1's closed jaws act
as a cautery that is always on, and part any taut strand that they touch. The liver neither yields nor stops a tool: one
that goes 1 mm into it has cut it. Nothing bleeds or smokes.
"""

import numpy as np

from robot.camera import StereoCalibration
from robot.frames import transform_points
from robot.interfaces import Predictor
from surgical3d import anatomy
from surgical3d.endoscope import Sensor
from surgical3d.instruments import JAW_LENGTH, JAW_SIDES
from surgical3d.simulator import Simulator, Stage
from surgical3d.tasks import theatre
from surgical3d.tasks.gallbladder_expert import CUTTER, GRASPER, GRIP, LEFT_PORT, TIP, GallbladderExpert
from surgical3d.tasks.gallbladder_organ import Gallbladder
from surgical3d.tasks.peg_expert import OPEN_JAW

LIFTED_M, TORN_M, LIVER_CUT_M, BURN_S = 0.005, 0.025, 0.001, 1.0
GRASP_REACH_M, CUT_REACH_M, TAUT_M = 0.002, 0.0015, 0.003
_CLOSED_JAW, _RELEASING_JAW, _FOLD_JAW = 0.4, 0.6, 0.25
_BLADE = np.linspace(TIP / 2, TIP, 6)  # The part of the closed jaws that cuts.
_STEP_S = 0.02
# A tool meets tissue as balls, each a body, a place in it and a radius. The first four are the jaws'.
_BALLS = (
    *((f"jaw{side}", (0, 0, z), 0.001) for side in JAW_SIDES for z in (JAW_LENGTH - 0.001, JAW_LENGTH / 2)),
    ("tool", (0, 0, 0), 0.0025),
    ("wrist_pitch", (0.004, 0, 0), 0.003),
    *(("roll", (0, 0, -z), 0.004) for z in (0.002, 0.008, 0.014, 0.020)),
)


class GallbladderDissection:
    """PSM2, on the left, grasps and retracts. PSM1, on the right, dissects."""

    time_limit_s = 25.0

    def __init__(self, rng: np.random.Generator, camera: StereoCalibration, camera_delay_s: float) -> None:
        self.stages = {"grasp": False, "dissection": False, "whole": False}
        self.failure: str | None = None
        self._rng = rng
        endoscope = theatre.place_endoscope(rng, camera, target=(0.0, 0.002, 0.012), distance=0.082)
        right, left = np.array([0.029, -0.012, 0.024]), np.array([-0.018, -0.005, 0.033])
        arms = [
            theatre.place_arm(rng, CUTTER, theatre.RIGHT_PORT, right, rng.uniform(0, 0.8), endoscope),
            theatre.place_arm(rng, GRASPER, LEFT_PORT, left, OPEN_JAW - rng.uniform(0, 0.6), endoscope),
        ]
        liver = anatomy.liver(rng)
        level = rng.uniform(-0.005, 0.001) - liver.height_at(np.zeros(2))
        liver = anatomy.Terrain(liver.heights + level, liver.half_width)
        still = [liver.surface(anatomy.tissue(rng, "liver")), *anatomy.surroundings(rng)]
        self.organ = Gallbladder(rng, liver)

        stage = Stage(endoscope, arms, "", still, self.organ.surfaces, self.organ.state)
        self.simulator = Simulator(stage, Sensor(rng, rng.uniform(0.14, 0.2)), camera_delay_s, self._after_servo)
        bodies, places, radii = zip(*_BALLS, strict=True)
        self._bodies = [self.simulator.model.body(f"{arm.name}/{body}").id for arm in arms for body in bodies]
        self._places, self._radii = np.array(2 * places), np.array(2 * radii)
        self._cutting_jaws, self._grasping_jaws = slice(4), slice(len(_BALLS), len(_BALLS) + 4)
        self._steps, self._burnt_s, self._was_open = 0, 0.0, False

    @property
    def success(self) -> bool:
        return self.stages["whole"]

    def expert(self) -> Predictor:
        return GallbladderExpert(self._rng, self.simulator.arms, self.organ)

    def _after_servo(self) -> None:
        if self.simulator.now() < (self._steps + 1) * _STEP_S - 1e-6:
            return
        self._steps += 1
        data = self.simulator.data
        turns = data.xmat[self._bodies].reshape(-1, 3, 3)
        centres = data.xpos[self._bodies] + np.einsum("bij,bj->bi", turns, self._places)
        grip = transform_points(self.simulator.arms[GRASPER].world_from_tool(), GRIP)
        self._grasp(grip)
        radii = self._radii.copy()
        if self.organ.retraction is not None:
            radii[self._grasping_jaws] = -1.0  # They are around the tissue, not against it.
        pressing = self.organ.step(centres, radii, grip)
        if self._jaw(CUTTER) < _CLOSED_JAW:
            self._cut()
            self._burnt_s += _STEP_S * pressing[self._cutting_jaws].any()
        if not (self.success or self.failure):
            self._score(centres)

    def _jaw(self, arm: str) -> float:
        return sum(float(self.simulator.data.joint(f"{arm}/jaw{side}").qpos[0]) for side in JAW_SIDES)

    def _grasp(self, grip: np.ndarray) -> None:
        """Jaws take hold only at the moment that they close, and then stop on the fold of tissue between them."""
        jaw, stop = self._jaw(GRASPER), self.simulator.model.joint(f"{GRASPER}/jaw1").range
        if jaw > _RELEASING_JAW:
            self._was_open, stop[0] = True, 0.0
            self.organ.hold(None)
        elif jaw < _CLOSED_JAW and self._was_open:
            self._was_open = False
            [nearest], _, [gap] = self.organ.nearest_skin(grip[None])
            if gap < GRASP_REACH_M:
                self.organ.hold(nearest)
                stop[0] = _FOLD_JAW / 2

    def _cut(self) -> None:
        organ = self.organ
        offsets = transform_points(self.simulator.arms[CUTTER].world_from_tool(), _BLADE)[:, None] - organ.feet
        strands = organ.tops - organ.feet
        shares = np.clip((offsets * strands).sum(-1) / (strands**2).sum(-1), 0, 1)
        touched = np.linalg.norm(offsets - shares[..., None] * strands, axis=-1).min(0) < CUT_REACH_M
        organ.intact &= ~(touched & (organ.stretch > TAUT_M))

    def _score(self, centres: np.ndarray) -> None:
        organ, stages = self.organ, self.stages
        if (organ.above_liver(centres) - self._radii).min() < -LIVER_CUT_M:
            self.failure = "cut the liver"
        elif organ.furthest_moved > TORN_M:
            self.failure = "tore the gallbladder"
        elif self._burnt_s > BURN_S:
            self.failure = "burnt through the gallbladder"
        elif (retraction := organ.retraction) is not None and retraction[2] >= LIFTED_M:
            stages["grasp"] = True
            stages["dissection"] |= bool(organ.intact.mean() <= 0.5)
            stages["whole"] = not organ.intact.any()
