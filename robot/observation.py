"""What a robot reports at one instant. Units are metres, radians and seconds."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

LEFT, RIGHT = "left", "right"  # The endoscope's eyes. Any other camera name is a wrist camera.


class Commander(IntEnum):
    """Who moved an arm to its current setpoint. Episode files store these numbers."""

    DEMONSTRATOR = 0  # A person or a scripted expert: the only motion that training imitates.
    POLICY = 1
    HOLD = 2
    DISTURBANCE = 3  # A deliberate mistake, made so that the recovery can be demonstrated.


@dataclass(frozen=True)
class Image:
    rgb: np.ndarray  # (height, width, 3) uint8
    time: float  # When it was captured, on the robot's clock.
    jpeg: bytes | None = None  # As the camera sent it, if that was JPEG: a recording keeps it as it is.


@dataclass(frozen=True)
class ArmState:
    """Poses are 4x4, of the tool's wrist-yaw axis, in the robot's pose frame. A negative jaw setpoint squeezes."""

    measured_pose: np.ndarray
    setpoint_pose: np.ndarray
    measured_jaw: float
    setpoint_jaw: float
    joints: np.ndarray | None = None  # (6,) measured
    commander: Commander = Commander.DEMONSTRATOR


@dataclass(frozen=True)
class Observation:
    time: float  # Of the arm states. The images are as old or older.
    images: Mapping[str, Image]
    arms: Mapping[str, ArmState]
    endoscope_pose: np.ndarray | None = None
