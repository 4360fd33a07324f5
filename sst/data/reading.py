"""What a user says about recordings whose files do not say it. No numpy, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Annotated, Literal

import tyro

from robot.errors import InputError

Select = Annotated[
    tuple[str, ...], tyro.conf.arg(help="Take only the episodes with these labels, such as tissue=1,2 recovery=false.")
]


@dataclass(frozen=True, kw_only=True)
class ReadSettings:
    """Each is asked for, by name, only when a file leaves it open."""

    quaternion: Literal["xyzw", "wxyz"] | None = None
    """The order of a quaternion's four numbers."""
    length_unit: Literal["m", "mm"] | None = None
    """The unit of positions."""
    angle_unit: Literal["rad", "deg"] | None = None
    """The unit of the jaw's angle, and of Euler angles."""
    euler: str | None = None
    """The axes of Euler angles, as SciPy names them: xyz about fixed axes, XYZ about moving ones."""
    rate_hz: float | None = None
    """The rate of recordings that have no time stamps."""
    pose_frame: str | None = None
    """The frame that the poses are in, such as ECM."""
    cameras: tuple[str, ...] = ()
    """Which stream is which camera: left=NAME right=NAME, and optionally wrist_psm1=NAME."""
    arms: tuple[str, ...] = ()
    """Read only these arms, such as PSM1 PSM3."""
    measured: tuple[str, ...] = ()
    """Where each arm's measured state is in a vector, as PSM1=KEY:POSITION,ROTATION,JAW. For example
    PSM1=observation.state:0-2,3-6,7."""
    setpoint: tuple[str, ...] = ()
    """The same for its absolute setpoints."""
    action_timing: Literal["after", "in-force"] | None = None
    """For ACT-style files: whether a row's action was sent after its observation, as ACT records, or was in force."""
    channels: Literal["rgb", "bgr"] | None = None
    """For ACT-style files: the order of the colours that the recorder held. ACT's is rgb."""

    def __post_init__(self) -> None:
        if self.rate_hz is not None and not 0.5 <= self.rate_hz <= 5000:
            raise InputError(f"--read.rate-hz must be from 0.5 to 5000, not {self.rate_hz:g}.")
