"""What the tasks share: where the endoscope and the arms stand, and the liver as MuJoCo sees it."""

import numpy as np

from robot.camera import StereoCalibration
from robot.frames import ENDOSCOPE_FROM_OPENCV, invert, look_at, make_pose, rotation_from_vector
from surgical3d import instruments
from surgical3d.anatomy import Terrain
from surgical3d.arm import Arm
from surgical3d.endoscope import Endoscope
from surgical3d.physics import numbers

TO_ENDOSCOPE = np.array([0.0, -np.cos(np.radians(55)), np.sin(np.radians(55))])
RIGHT_PORT = np.array([0.080, -0.030, 0.075])
RIGHT_START = np.array([0.024, -0.007, 0.020])
MIRROR = np.array([-1, 1, 1])  # From the right side to the left.


def place_endoscope(
    rng: np.random.Generator,
    camera: StereoCalibration,
    target: tuple[float, float, float] = (0.002, 0.0, 0.007),
    distance: float = 0.075,
) -> Endoscope:
    """Looking down at `target`, give or take 2 mm."""
    aim = np.array(target) + rng.uniform(-0.002, 0.002, 3)
    return Endoscope(camera, look_at(aim + distance * TO_ENDOSCOPE + rng.uniform(-0.002, 0.002, 3), aim))


def upright_tool(port: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Pointing from the port to the working area, with the jaws opening level."""
    return make_pose(position, look_at(port, (0, 0, 0))[:3, :3] @ rotation_from_vector((0, 0, np.pi / 2)))


def place_arm(
    rng: np.random.Generator, name: str, port: np.ndarray, start: np.ndarray, jaw: float, endoscope: Endoscope
) -> Arm:
    """Through `port`, with an upright tool at `start`, give or take 5 mm for each and 8 degrees."""
    tool = upright_tool(port, start + rng.uniform(-0.005, 0.005, 3))
    tool = tool @ make_pose(rotation=rotation_from_vector(np.radians(rng.uniform(-8, 8, 3))))
    base = instruments.base_at_port(port + rng.uniform(-0.005, 0.005, 3), (0, 0, 0))
    return Arm(rng, name, base, tool, jaw, ENDOSCOPE_FROM_OPENCV @ invert(endoscope.world_from_left))


def liver_xml(liver: Terrain, shift: np.ndarray) -> str:
    """A rigid height field, the geom "liver", moved by `shift`, over a floor that catches what falls off it."""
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
        </worldbody>"""
