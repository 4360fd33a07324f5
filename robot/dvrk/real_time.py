"""Keeps a Python process that handles camera images punctual. What a system does not allow is left as it is."""

import gc
import os
import sys
from contextlib import suppress

from robot.allocator import keep_freed_memory

_SWITCH_S = 0.0003  # Python's default lets any thread keep the servo waiting for a whole period.


def prepare_process() -> None:
    """Call once, after the imports."""
    sys.setswitchinterval(_SWITCH_S)
    gc.freeze()  # A full collection of all that has been imported takes many periods.
    keep_freed_memory()  # Fresh pages for an image take milliseconds, while its thread has Python's lock.


def prioritise_thread() -> None:
    """Puts the calling thread ahead of ordinary ones, where the user's `rtprio` limit allows it."""
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
