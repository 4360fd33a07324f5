"""Keeps a Python process that handles camera images punctual. What a system does not allow is left as it is."""

import ctypes
import gc
import os
import sys
from contextlib import suppress

_SWITCH_S = 0.0003  # Python's default lets any thread keep the servo waiting for a whole period.
# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD.
_KEEP_FREED_MEMORY = {-1: 256 << 20, -2: 64 << 20, -3: 32 << 20}


def prepare_process() -> None:
    """Call once, after the imports."""
    sys.setswitchinterval(_SWITCH_S)
    gc.freeze()  # A full collection of all that has been imported takes many periods.
    # Otherwise each image gets fresh pages from the kernel, for milliseconds, while its thread has Python's lock.
    with suppress(AttributeError, OSError, TypeError):
        for setting, value in _KEEP_FREED_MEMORY.items():
            ctypes.CDLL(None).mallopt(setting, value)


def prioritise_thread() -> None:
    """Puts the calling thread ahead of ordinary ones, where the user's `rtprio` limit allows it."""
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
