"""One recording, in memory. Every reader gives this, whatever the layout on disk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from robot.camera import StereoCalibration


@dataclass(frozen=True)
class EpisodeInfo:
    task: str
    pose_frame: str  # The frame that the poses are reported in, such as "ECM".
    rate_hz: float
    calibration: StereoCalibration | None = None
    has_setpoints: bool = True  # Without them, the measured values stand in.
    start_ns: int = 0  # Since the epoch; the episode's times are seconds after this.
    success: bool | None = None
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ArmTrack:
    """`ArmState` over T steps. `commander[t]` made the motion from step t - 1 to step t."""

    measured_pose: np.ndarray  # (T, 4, 4)
    setpoint_pose: np.ndarray
    measured_jaw: np.ndarray  # (T,)
    setpoint_jaw: np.ndarray
    commander: np.ndarray
    joints: np.ndarray | None = None  # (T, 6)


@dataclass(frozen=True)
class CameraTrack:
    """`frames[t]` is the newest image at step t, still compressed, read only when asked for."""

    frames: Sequence[bytes]
    time: np.ndarray  # (T,) of capture


@dataclass(frozen=True)
class Episode:
    source: Path
    info: EpisodeInfo
    time: np.ndarray  # (T,) increasing
    arms: Mapping[str, ArmTrack]
    cameras: Mapping[str, CameraTrack]
    endoscope_pose: np.ndarray | None = None  # (T, 4, 4)

    def __len__(self) -> int:
        return len(self.time)
