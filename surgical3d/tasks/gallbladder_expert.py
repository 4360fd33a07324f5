"""A scripted demonstrator for gallbladder dissection, with shaky hands and mistakes to recover from.

Both hands' motions follow from where things are and from the jaws, never from a hidden phase.
"""

from collections.abc import Mapping

import numpy as np

from robot.frames import transform_points
from robot.observation import ArmState
from surgical3d.arm import Arm
from surgical3d.instruments import JAW_LENGTH
from surgical3d.tasks import theatre
from surgical3d.tasks.base import EXPERT_RATE_HZ
from surgical3d.tasks.gallbladder_organ import STRANDS, Gallbladder
from surgical3d.tasks.peg_expert import OPEN_JAW, SQUEEZING_JAW
from surgical3d.tasks.two_hands import GAIN, Move, Moves, TwoHandedExpert, towards

CUTTER, GRASPER = "PSM1", "PSM2"
LEFT_PORT = theatre.MIRROR * theatre.RIGHT_PORT
GRIP, TIP = np.array([0.0, 0.0, 0.008]), np.array([0.0, 0.0, JAW_LENGTH])  # In the tool's frame.
_UP = np.array([0.0, 0.0, 1.0])
_UPRIGHT = {
    name: theatre.upright_tool(port, np.zeros(3))[:3, :3]
    for name, port in ((CUTTER, theatre.RIGHT_PORT), (GRASPER, LEFT_PORT))
}
_LIFT, _PULL_BACK, _BITE, _STAND_OFF = 0.014, 0.006, 0.001, 0.008
_CUT_HEIGHT, _THROUGH, _CUT_SPEED = 0.5, 0.0025, 0.007  # A share of the strand, m, m/s
_RUN_UP = 0.006
_SPEED, _JAW_SPEED = 0.018, 5.0  # m/s, rad/s
_SLIPS_PER_S, _MISS_CHANCE, _PASS_CHANCE = 0.4, 0.3, 0.5
_SWERVES, _SWERVES_PER_S, _SWERVE_M, _SWERVE_STEPS, _CLEARANCE = 4, 0.9, (0.003, 0.007), 2, 0.0012


class GallbladderExpert(TwoHandedExpert):
    def __init__(self, rng: np.random.Generator, arms: Mapping[str, Arm], organ: Gallbladder) -> None:
        super().__init__(rng, arms, _UPRIGHT, _JAW_SPEED)
        self._organ = organ

    def reset(self) -> None:
        super().reset()
        self._will_miss = self._rng.random() < _MISS_CHANCE
        # How many strands are left when the blade strays from the sheet, and sweeps on without cutting.
        self._strays_at = self._rng.integers(2, STRANDS + 1) if self._rng.random() < _PASS_CHANCE else -1
        self._swerves = _SWERVES

    def _decide(self, states: Mapping[str, ArmState]) -> Moves:
        return {CUTTER: (self._dissect(), SQUEEZING_JAW), GRASPER: self._retract(states[GRASPER])}

    def _to_ridge(self) -> tuple[np.ndarray, float]:
        """From the grip to the point of the ridge that the jaws point most nearly at, and how far aside that is."""
        axis = _UPRIGHT[GRASPER][:, 2]
        errors = self._organ.ridge - transform_points(self._arms[GRASPER].world_from_tool(), GRIP)
        aside = np.linalg.norm(np.cross(errors, axis), axis=1)
        return errors[aside.argmin()], float(aside.min())

    def _retract(self, state: ArmState) -> Move:
        if (retraction := self._organ.retraction) is not None:
            return towards(_LIFT * _UP + _PULL_BACK * self._organ.back - retraction, _SPEED), SQUEEZING_JAW
        (error, aside), axis = self._to_ridge(), _UPRIGHT[GRASPER][:, 2]
        closing, shut = state.setpoint_jaw < OPEN_JAW - 0.2, state.measured_jaw < 0.35
        if not shut and aside < (0.003 if closing else 0.0015) and error @ axis < (0.002 if closing else 0.0008):
            return towards(error + _BITE * axis, _SPEED), SQUEEZING_JAW
        # Keep back along the tool's axis until the ridge is in line with the open jaws.
        back = _STAND_OFF if closing else np.clip(3 * (aside - 0.0015), 0, _STAND_OFF)
        return towards(error + (_BITE - back) * axis, _SPEED), OPEN_JAW

    def _dissect(self) -> np.ndarray:
        """Sweep from right to left. Keep back from the rightmost strand until it is taut and the tip is beside it."""
        organ = self._organ
        if not organ.intact.any():
            return np.zeros(3)
        strand = np.flatnonzero(organ.intact)[-1]
        foot, top = organ.feet[strand], organ.tops[strand]
        axis = _UPRIGHT[CUTTER][:, 2]
        error = foot + _CUT_HEIGHT * (top - foot) + _THROUGH * axis
        error -= transform_points(self._arms[CUTTER].world_from_tool(), TIP)
        slack = np.clip((0.006 - organ.stretch[strand]) / 0.003, 0, 1)
        error += slack * (0.009 * _UP - 0.005 * organ.back)
        on_course = np.interp(np.linalg.norm(np.cross(error, organ.along)), (0.001, 0.002), (1, 0)) * (1 - slack)
        error += (1 - on_course) * _RUN_UP * organ.along  # A blade that joins the sheet aslant skips its first strand.
        along = error @ organ.along
        # The edge jumps by a strand at each cut, so the sweep has a speed of its own. That fades out at the strand:
        # beyond it, it would balance the way back to a strand that was missed, and the tip would stall there.
        sweep = on_course * np.interp(along, (-0.007, -0.004, -0.001, 0), (0, 1, 1, 0))
        return towards(error - sweep * (along + _CUT_SPEED / GAIN) * organ.along, _SPEED)

    def _gap_to_strands(self) -> float:
        """From the cutter's tip to the middle of the nearest that is left."""
        organ, tip = self._organ, transform_points(self._arms[CUTTER].world_from_tool(), TIP)
        return float(np.linalg.norm((organ.feet + organ.tops)[organ.intact] / 2 - tip, axis=1).min(initial=1))

    def _swerve(self) -> np.ndarray:
        """A jump of the cutter in any direction that stops short of both organs. It shows the way back from each."""
        ways = self._rng.normal(size=(16, 3))
        ways *= self._rng.uniform(*_SWERVE_M, (len(ways), 1)) / np.linalg.norm(ways, axis=1, keepdims=True)
        jaws = transform_points(self._arms[CUTTER].world_from_tool(), np.stack([TIP, TIP / 2]))
        ends = (ways[:, None] + jaws).reshape(-1, 3)
        gaps = np.minimum(self._organ.above_liver(ends), self._organ.nearest_skin(ends)[2]).reshape(-1, 2).min(1)
        return ways[np.minimum(gaps, _CLEARANCE).argmax()]

    def _draw_mistake(self, moves: Moves) -> list[Moves]:
        """Usually none; sometimes a slip or a swerve; at most once each, a short grasp and a pass that misses."""
        rng, axis = self._rng, _UPRIGHT[GRASPER][:, 2]
        holding = self._organ.retraction is not None
        if self._will_miss and not holding and np.linalg.norm(self._to_ridge()[0]) < 0.004:
            self._will_miss = False
            short = rng.normal(0, 0.004, 3) - 0.008 * axis
            return [{GRASPER: (short, SQUEEZING_JAW)}] * 4 + [{GRASPER: (0.012 * _UP, SQUEEZING_JAW)}] * rng.integers(4)
        organ = self._organ
        sweeping = holding and moves[CUTTER][0] @ organ.along < 0 and organ.stretch[organ.intact].min(initial=1) > 0.005
        if sweeping and organ.intact.sum() <= self._strays_at and self._gap_to_strands() < 0.005:
            self._strays_at = -1
            onwards = -0.012 * organ.along + 0.002 * _UP
            astray = onwards / 2 - 0.012 * organ.back + rng.uniform(0, 0.003) * _UP
            steps = rng.integers(2, organ.intact.sum() * 2 // 3 + 6)
            return [{CUTTER: (astray, SQUEEZING_JAW)}] * 3 + [{CUTTER: (onwards, SQUEEZING_JAW)}] * steps
        if self._swerves and self._gap_to_strands() < 0.014 and rng.random() < _SWERVES_PER_S / EXPERT_RATE_HZ:
            self._swerves -= 1
            return [{CUTTER: (self._swerve() * EXPERT_RATE_HZ / _SWERVE_STEPS, SQUEEZING_JAW)}] * _SWERVE_STEPS
        if rng.random() < _SLIPS_PER_S / EXPERT_RATE_HZ:
            name = CUTTER if rng.random() < (0.7 if holding else 0.3) else GRASPER
            velocity = rng.normal(0, 0.010, 3)
            velocity[2] = max(velocity[2], -0.008)  # Never far towards the liver.
            return [{name: (velocity, moves[name][1])}] * 2
        return []
