"""Peg pickup: grasp a small peg that stands on a liver, and hold it up for three seconds.

The liver is rigid, and level where the peg stands. The peg is a rigid cylinder, held by friction between two flat jaws.
The grasp counts once both jaws squeeze the peg.
"""

from collections.abc import Sequence

import numpy as np

from robot.camera import StereoCalibration
from robot.frames import make_pose, pose_from_xyz_xyzw
from robot.interfaces import Predictor
from surgical3d import anatomy, props
from surgical3d.endoscope import Sensor
from surgical3d.instruments import JAW_SIDES
from surgical3d.physics import numbers
from surgical3d.simulator import Simulator, Stage
from surgical3d.surfaces import Surface
from surgical3d.tasks import theatre
from surgical3d.tasks.peg_expert import OPEN_JAW, PegExpert

PEG_HEIGHT = 0.009
HELD_UP_M, HELD_FOR_S = 0.005, 3.0
_PEG_COLOUR = np.array([0.08, 0.30, 0.62])
_SQUEEZE = 0.05  # How much further the jaws must be told to close than they can.


class PegPickup:
    """The peg stands anywhere in `region`, and the anatomy moves by up to half of `depth_range` either way in depth.

    PSM1, on the right, picks the peg up. PSM2 waits on the left.
    """

    time_limit_s = 15.0

    def __init__(
        self,
        rng: np.random.Generator,
        camera: StereoCalibration,
        camera_delay_s: float,
        *,
        region: tuple[float, float],
        depth_range: float,
    ) -> None:
        self.success = self._grasped = False
        self.failure: str | None = None
        self._rng = rng
        endoscope = theatre.place_endoscope(rng, camera)
        port, start, left = theatre.RIGHT_PORT, theatre.RIGHT_START, theatre.MIRROR * 1.2
        arms = [
            theatre.place_arm(rng, "PSM1", port, start, OPEN_JAW - rng.uniform(0, 0.6), endoscope),
            theatre.place_arm(rng, "PSM2", left * port, left * start, rng.uniform(0, 1), endoscope),
        ]

        radius, xy = rng.uniform(0.0015, 0.0025), rng.uniform(-0.5, 0.5, 2) * region
        liver = anatomy.liver(rng).levelled(xy, radius + 0.003)
        # The nearest anatomy must stay clear of the instruments' starting poses.
        shift = (rng.uniform(-0.7, 0.3) * depth_range) * theatre.TO_ENDOSCOPE
        tissues = [liver.surface(anatomy.tissue(rng, "liver")), *anatomy.surroundings(rng)]
        self._start = shift + np.append(xy, liver.height_at(xy) + PEG_HEIGHT / 2)
        self._peg = props.peg(radius, PEG_HEIGHT, tuple(_PEG_COLOUR * rng.uniform(0.8, 1.25, 3)))

        still = [surface.moved(make_pose(shift)) for surface in tissues]
        xml = theatre.liver_xml(liver, shift) + _peg_xml(radius, self._start)
        stage = Stage(endoscope, arms, xml, still, self._props)
        self.simulator = Simulator(stage, Sensor(rng, rng.uniform(0.14, 0.2)), camera_delay_s, self._score)
        model = self.simulator.model
        self._peg_geom, self._liver_geom = model.geom("peg").id, model.geom("liver").id
        self._jaw_geoms = {model.geom(f"PSM1/jaw{side}").id for side in JAW_SIDES}
        self._last_down_s = 0.0

    @property
    def stages(self) -> dict[str, bool]:
        return {"grasp": self._grasped or self.success, "whole": self.success}

    def expert(self) -> Predictor:
        upright = theatre.upright_tool(theatre.RIGHT_PORT, np.zeros(3))[:3, :3]
        return PegExpert(self._rng, self.simulator.arms["PSM1"], lambda: self.simulator.data.qpos[:3], upright)

    def _props(self, qpos: np.ndarray) -> Sequence[Surface]:
        return [self._peg.moved(pose_from_xyz_xyzw(qpos[[0, 1, 2, 4, 5, 6, 3]]))]

    def _score(self) -> None:
        data, now = self.simulator.data, self.simulator.now()
        touching = {geom for pair in data.contact.geom.tolist() if self._peg_geom in pair for geom in pair}
        if not self._grasped and self._jaw_geoms <= touching:
            arm = self.simulator.arms["PSM1"].state()
            self._grasped = arm.setpoint_jaw < arm.measured_jaw - _SQUEEZE
        if self._liver_geom in touching or not data.qpos[2] >= self._start[2] + HELD_UP_M:
            self._last_down_s = now
        self.success |= now - self._last_down_s >= HELD_FOR_S


def _peg_xml(radius: float, position: np.ndarray) -> str:
    return f"""
        <worldbody>
          <body pos="{numbers(position)}">
            <freejoint/><geom name="peg" type="cylinder" size="{radius} {PEG_HEIGHT / 2}" density="1200"/>
          </body>
        </worldbody>"""
