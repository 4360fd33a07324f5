"""What a reader repaired in a recording, found missing, or could not get past, each with a kind."""

from dataclasses import dataclass

from robot.errors import InputError

# Kinds of `Notice` with which an episode can be looked at, but not imported, trained on or replayed.
NO_JAW = "no-jaw"  # That arm's jaw angles are NaN, so that nothing can take them for zero.
NO_IMAGES = "no-images"  # Neither eye.
MISSING_EYE = "missing-eye"
BLOCKING = (NO_JAW, NO_IMAGES, MISSING_EYE)

# Kinds of `Notice` with which it can be used.
NO_SETPOINTS = "no-setpoints"
NO_POSE_FRAME = "no-pose-frame"
ARM_LEFT_OUT = "arm-left-out"
CAMERA_LEFT_OUT = "camera-left-out"
LABEL_LEFT_OUT = "label-left-out"
CALIBRATION_LEFT_OUT = "calibration-left-out"
UNSTAMPED = "unstamped"  # The times of reception stand in.
LATENCY = "latency"  # The recorder's estimate, which is not subtracted.
STAMPS_STEP_BACK = "stamps-step-back"  # Also a refusal, when they step too far to repair.
STAMPS_REPEAT = "stamps-repeat"
INVALID_SAMPLES = "invalid-samples"  # Stamped zero, as the dVRK marks them.
GAP = "gap"  # One stream paused while the others ran. Motion across it is marked `HOLD`.
TRIMMED = "trimmed"  # Streams start and end at different times, as they do in every bag.
ROWS_WITHOUT_IMAGES = "rows-without-images"  # Kept, with the last frame.

# Kinds of `RecordingError` only.
UNITS = "units"  # Millimetres, degrees, or stamps in another unit.
STAMPS = "stamps"  # Rounded, leaping, or on clocks that never overlap.
UNPAIRED = "unpaired"  # Rows and images cannot be matched.
NO_ARMS = "no-arms"
NEEDS_SETTING = "needs-setting"  # The message names a `--read.*` flag.
UNREADABLE = "unreadable"  # Any other cause.


@dataclass(frozen=True)
class Notice:
    """Kept in `EpisodeInfo.notices`, and in an imported file. The message leaves the episode's path to who shows it."""

    kind: str
    message: str


class RecordingError(InputError):
    """A refusal that `sst-data check` can report as a finding. The message names the file."""

    def __init__(self, message: str, kind: str = UNREADABLE) -> None:
        super().__init__(message)
        self.kind = kind
