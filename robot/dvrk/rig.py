"""One lab's dVRK: its topics, and how carefully it is driven. `configs/dvrk.yaml` explains each setting."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from robot.dvrk.transport import RosVersion
from robot.errors import InputError
from robot.keypoints import GuardSettings
from robot.kinematics import INSERTION, JOINT_MAX, JOINT_MIN
from robot.safety import DEFAULT_WORKSPACE, Limits

Six = tuple[float, float, float, float, float, float]
_NAME = r"[A-Za-z]\w*"
_OUT_OF_CANNULA_M = 0.0606  # The dVRK keeps the wrist 45 mm from the remote centre, which is this much insertion.


def _check_positive(settings: object, group: str, but: str = "") -> None:
    for name, value in vars(settings).items():
        if isinstance(value, float) and name != but and not 0 < value < math.inf:
            raise InputError(f"`{group}{name}` must be positive and finite, not {value}.")


@dataclass(frozen=True)
class Topics:
    namespace: str = ""
    left: str = "/stereo/left/image_raw"
    right: str = "/stereo/right/image_raw"
    endoscope: str | None = "/ECM/measured_cp"
    teleoperation: str | None = "/console/teleop/enabled"
    enable_pedal: str = "/console/clutch"
    camera_pedal: str | None = "/console/camera"
    wrist_psm1: str | None = None
    wrist_psm2: str | None = None
    wrist_psm3: str | None = None

    def __post_init__(self) -> None:
        named = {name: topic for name, topic in vars(self).items() if topic is not None}
        for name, topic in named.items():
            if not re.fullmatch(f"(/{_NAME}){'*' if name == 'namespace' else '+'}", topic, re.ASCII):
                raise InputError(f"`topics.{name}` must be a full ROS name such as /lab/left, not {topic!r}.")
        if len(set(named.values())) < len(named):
            raise InputError("Two of the `topics` are the same. Give each its own.")

    @property
    def wrists(self) -> dict[str, str]:
        """By the camera's name in an episode."""
        return {name: topic for name, topic in vars(self).items() if name.startswith("wrist_") and topic}

    def of_arm(self, arm: str, name: str) -> str:
        return f"{self.namespace}/{arm}/{name}"


@dataclass(frozen=True)
class Camera:
    encoding: Literal["raw", "compressed"] = "raw"
    delay_s: float = 0.0
    skew_s: float = 0.04
    frame: Literal["dvrk", "opencv"] = "dvrk"

    def __post_init__(self) -> None:
        _check_positive(self, "camera.", but="delay_s")
        if not 0 <= self.delay_s <= 0.5:
            raise InputError(f"`camera.delay_s` must be from 0 to 0.5 seconds, not {self.delay_s}.")


@dataclass(frozen=True)
class Timeouts:
    connect_s: float = 10.0
    pose_s: float = 0.1
    image_s: float = 0.3
    frozen_s: float = 0.5
    policy_s: float = 0.6
    loop_s: float = 0.2
    servo_s: float = 0.1
    keyboard_s: float = 5.0

    def __post_init__(self) -> None:
        _check_positive(self, "timeouts.")


@dataclass(frozen=True)
class Caps:
    step_m: float = 0.01
    speed_m_s: float = 0.05
    turn_speed_rad_s: float = 1.5
    jaw_speed_rad_s: float = 8.0
    acceleration_m_s2: float = 0.5
    turn_acceleration_rad_s2: float = 15.0
    jaw_range_rad: tuple[float, float] = (-0.698, 1.39)
    workspace_m: float = 0.08
    joint_min: Six = tuple(JOINT_MIN.tolist())
    joint_max: Six = tuple(JOINT_MAX.tolist())
    joint_margin_rad: float = 0.05
    joint_margin_m: float = 0.005
    tracking_m: float = 0.01
    tracking_rad: float = 0.35
    endoscope_m: float = 0.002
    endoscope_rad: float = 0.02

    def __post_init__(self) -> None:
        _check_positive(self, "limits.")
        low, high = self.joint_range()
        if not (np.isfinite([low, high]).all() and (low < high).all()):
            raise InputError("`limits.joint_min` must be below `joint_max`, by more than both margins.")
        if not -math.inf < self.jaw_range_rad[0] < self.jaw_range_rad[1] < math.inf:
            raise InputError(f"`limits.jaw_range_rad` must be a finite [lowest, highest], not {self.jaw_range_rad}.")

    def joint_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest joints that may be commanded."""
        margin = np.where(np.arange(6) == INSERTION, self.joint_margin_m, self.joint_margin_rad)
        low = np.array(self.joint_min)
        low[INSERTION] = np.maximum(low[INSERTION], _OUT_OF_CANNULA_M)
        return low + margin, self.joint_max - margin

    def cap(self, limits: Limits, arms: tuple[str, ...]) -> Limits:
        """The tighter of each of `limits` and these."""
        speeds = ("step_m", "speed_m_s", "turn_speed_rad_s", "jaw_speed_rad_s")
        low, high = np.clip(limits.jaw_range_rad, *self.jaw_range_rad).tolist()
        boxes = {arm: limits.workspace_m.get(arm, DEFAULT_WORKSPACE) for arm in arms}
        clipped = {arm: np.clip(box, -self.workspace_m, self.workspace_m).tolist() for arm, box in boxes.items()}
        return replace(
            limits,
            **{name: min(getattr(limits, name), getattr(self, name)) for name in speeds},
            jaw_range_rad=(low, high),
            workspace_m={arm: (tuple(box[0]), tuple(box[1])) for arm, box in clipped.items()},
        )


@dataclass(frozen=True)
class Rig:
    ros: RosVersion = "auto"
    arms: tuple[str, ...] = ("PSM1", "PSM2")
    enable: Literal["pedal", "keyboard"] = "pedal"
    max_duration_s: float = 60.0
    topics: Topics = field(default_factory=Topics)
    camera: Camera = field(default_factory=Camera)
    timeouts: Timeouts = field(default_factory=Timeouts)
    limits: Caps = field(default_factory=Caps)
    keypoints: GuardSettings = field(default_factory=GuardSettings)

    def __post_init__(self) -> None:
        _check_positive(self, "")
        named = {arm for arm in self.arms if re.fullmatch(_NAME, arm, re.ASCII)}
        if not 0 < len(named) == len(self.arms):
            raise InputError(f"`arms` must name each arm once, as in [PSM1, PSM2], not {list(self.arms)}.")
