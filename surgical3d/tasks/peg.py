"""Peg pickup: grasp a small peg that stands on a liver, and hold it up for three seconds."""

from collections.abc import Sequence

import numpy as np

from robot.camera import StereoCalibration
from robot.frames import ENDOSCOPE_FROM_OPENCV, invert, look_at, make_pose, pose_from_xyz_xyzw, rotation_from_vector
from robot.interfaces import Predictor
from surgical3d import anatomy, instruments, props
from surgical3d.arm import Arm
from surgical3d.endoscope import Endoscope, Sensor
from surgical3d.physics import numbers
from surgical3d.simulator import Simulator, Stage
from surgical3d.surfaces import Surface
from surgical3d.tasks.peg_expert import OPEN_JAW, PegExpert

PEG_HEIGHT = 0.009
HELD_UP_M, HELD_FOR_S = 0.005, 3.0
_PEG_COLOUR = np.array([0.08, 0.30, 0.62])
_TO_ENDOSCOPE = np.array([0.0, -np.cos(np.radians(55)), np.sin(np.radians(55))])
_RIGHT_PORT = np.array([0.080, -0.030, 0.075])
_RIGHT_START = np.array([0.024, -0.007, 0.020])
_MIRROR = np.array([-1, 1, 1])


def _upright_tool(port: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Pointing from the port to the working area, with the jaws opening level."""
    return make_pose(position, look_at(port, (0, 0, 0))[:3, :3] @ rotation_from_vector((0, 0, np.pi / 2)))


def _arm(rng: np.random.Generator, name: str, side: np.ndarray, jaw: float, endoscope: Endoscope) -> Arm:
    port, start = side * _RIGHT_PORT, side * _RIGHT_START + rng.uniform(-0.005, 0.005, 3)
    tool = _upright_tool(port, start) @ make_pose(rotation=rotation_from_vector(np.radians(rng.uniform(-8, 8, 3))))
    base = instruments.base_at_port(port + rng.uniform(-0.005, 0.005, 3), (0, 0, 0))
    return Arm(rng, name, base, tool, jaw, ENDOSCOPE_FROM_OPENCV @ invert(endoscope.world_from_left))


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
        self.success = False
        self._rng = rng
        target = np.array([0.002, 0.0, 0.007]) + rng.uniform(-0.002, 0.002, 3)
        eye = target + 0.075 * _TO_ENDOSCOPE + rng.uniform(-0.002, 0.002, 3)
        endoscope = Endoscope(camera, look_at(eye, target))
        arms = [
            _arm(rng, "PSM1", np.ones(3), OPEN_JAW - rng.uniform(0, 0.6), endoscope),
            _arm(rng, "PSM2", _MIRROR * 1.2, rng.uniform(0, 1), endoscope),
        ]

        radius, xy = rng.uniform(0.0015, 0.0025), rng.uniform(-0.5, 0.5, 2) * region
        liver = anatomy.liver(rng).levelled(xy, radius + 0.003)
        # The nearest anatomy must stay clear of the instruments' starting poses.
        shift = (rng.uniform(-0.7, 0.3) * depth_range) * _TO_ENDOSCOPE
        tissues = [liver.surface(anatomy.tissue(rng, "liver")), *anatomy.surroundings(rng)]
        self._start = shift + np.append(xy, liver.height_at(xy) + PEG_HEIGHT / 2)
        self._peg = props.peg(radius, PEG_HEIGHT, tuple(_PEG_COLOUR * rng.uniform(0.8, 1.25, 3)))

        still = [surface.moved(make_pose(shift)) for surface in tissues]
        stage = Stage(endoscope, arms, _scene_xml(liver, shift, radius, self._start), still, self._props)
        self.simulator = Simulator(stage, Sensor(rng, rng.uniform(0.14, 0.2)), camera_delay_s, self._score)
        model = self.simulator.model
        self._peg_geom, self._liver_geom = model.geom("peg").id, model.geom("liver").id
        self._last_down_s = 0.0

    def expert(self) -> Predictor:
        upright = _upright_tool(_RIGHT_PORT, np.zeros(3))[:3, :3]
        return PegExpert(self._rng, self.simulator.arms["PSM1"], lambda: self.simulator.data.qpos[:3], upright)

    def _props(self, qpos: np.ndarray) -> Sequence[Surface]:
        return [self._peg.moved(pose_from_xyz_xyzw(qpos[[0, 1, 2, 4, 5, 6, 3]]))]

    def _score(self) -> None:
        data, now = self.simulator.data, self.simulator.now()
        on_liver = any({self._peg_geom, self._liver_geom} == set(pair) for pair in data.contact.geom.tolist())
        if on_liver or not data.qpos[2] >= self._start[2] + HELD_UP_M:
            self._last_down_s = now
        self.success |= now - self._last_down_s >= HELD_FOR_S


def _scene_xml(liver: anatomy.Terrain, shift: np.ndarray, radius: float, peg_position: np.ndarray) -> str:
    heights, low = liver.heights, liver.heights.min()
    size = (liver.half_width, liver.half_width, np.ptp(heights), 0.01)
    # MuJoCo lists a height field's rows from its far edge.
    return f"""
        <asset>
          <hfield name="liver" nrow="{len(heights)}" ncol="{len(heights)}" size="{numbers(size)}"
                  elevation="{numbers(heights[::-1].ravel().tolist())}"/>
        </asset>
        <worldbody>
          <geom name="liver" type="hfield" hfield="liver" pos="{numbers(np.add(shift, (0, 0, low)))}"/>
          <geom type="plane" size="1 1 1" pos="0 0 {shift[2] - 0.04}"/>
          <body pos="{numbers(peg_position)}">
            <freejoint/><geom name="peg" type="cylinder" size="{radius} {PEG_HEIGHT / 2}" density="1200"/>
          </body>
        </worldbody>"""
