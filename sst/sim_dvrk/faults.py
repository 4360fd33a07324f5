"""What can be made to go wrong."""

from enum import Enum


class Fault(Enum):
    STALE_IMAGES = "stale_images"  # The cameras stop.
    FROZEN_IMAGES = "frozen_images"  # The cameras repeat one picture, with fresh stamps.
    SWAPPED_EYES = "swapped_eyes"
    STALE_POSES = "stale_poses"  # The PSMs' streams stop.
    INVALID_POSES = "invalid_poses"  # They repeat their last values, with zero stamps.
    ARM_FAULT = "arm_fault"  # The PSMs go to FAULT and lose power.
    MOVING_ENDOSCOPE = "moving_endoscope"  # The ECM's reported pose swings.
    BLOCKED = "blocked"  # The PSMs stop following their setpoints.
    TAKEOVER = "takeover"  # Teleoperation comes on, and moves the PSMs.
