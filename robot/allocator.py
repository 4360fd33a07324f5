"""Stops glibc from giving each large array's pages back to the kernel, only to ask for them again."""

import ctypes
from contextlib import suppress

_SETTINGS = {-1: 256 << 20, -2: 64 << 20, -3: 32 << 20}  # M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD.


def keep_freed_memory() -> None:
    """For the rest of the process. Other C libraries are left as they are."""
    with suppress(AttributeError, OSError, TypeError):
        for setting, value in _SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)
