"""Notes and progress bars, on stderr."""

import multiprocessing
import os
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")
_REPEATING = os.environ.get("RANK", "0") != "0" and "TORCHELASTIC_RUN_ID" in os.environ  # What torchrun's first says.
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=_REPEATING)
_LOG_PERIOD_S = 30.0


def note(message: str) -> None:
    _console.print(message)


def progress(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """A live bar in a terminal; in a log file, or from a worker, a line every half minute."""
    if _console.is_terminal and not multiprocessing.parent_process():
        yield from track(items, description, total, console=_console)
        return
    start = shown = monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if done == total or monotonic() - shown > _LOG_PERIOD_S:
            shown = monotonic()
            note(f"{description}: {done}/{total} in {shown - start:.0f} s")
