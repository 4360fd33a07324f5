"""The operator, at a terminal or as a script on stdin."""

import os
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from robot.dvrk.recorder import STOP_SIGNALS

_POLL_S = 0.1


class Terminal:
    """Writes to stderr. The status shows only on a real terminal; everything else is a plain line."""

    def __init__(self) -> None:
        self.interrupted = False
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._unread, self._closed = b"", False
        self._patient = False

    @contextmanager
    def attended(self) -> Iterator["Terminal"]:
        """Within this, SIGTERM and a closed terminal count as Ctrl-C."""
        handlers = {number: signal.signal(number, self._interrupt) for number in STOP_SIGNALS}
        try:
            yield self
        finally:
            with suppress(OSError):
                self._live.stop()
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def defer_interrupts(self) -> None:
        """From now on Ctrl-C only sets `interrupted`, so that the arms are held and the episode is saved in order."""
        self._patient = True

    def say(self, message: str) -> None:
        with suppress(OSError):
            self._console.print(message)

    def show(self, status: str) -> None:
        if self._console.is_terminal:
            with suppress(OSError):
                self._live.start()
                style = "bold red" if status.startswith(("MOVING", "RECORDING")) else "bold"
                self._live.update(Text(status, style, no_wrap=True, overflow="ellipsis"), refresh=True)

    def typed(self) -> list[str]:
        self._read(0.0)
        return list(iter(self._next_line, None))

    def ask(self, question: str) -> str | None:
        self._live.stop()
        self.say(question)
        while (line := self._next_line()) is None and not (self._closed or self.interrupted):
            self._read(_POLL_S)
        return line

    def _read(self, wait_s: float) -> None:
        if not self._closed and select.select([sys.stdin], [], [], wait_s)[0]:
            data = os.read(sys.stdin.fileno(), 1 << 16)
            self._unread, self._closed = self._unread + data, not data

    def _next_line(self) -> str | None:
        line, newline, rest = self._unread.partition(b"\n")
        if not newline:
            return None
        self._unread = rest
        return line.decode(errors="replace").strip().lower()

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True
        if not self._patient:
            raise KeyboardInterrupt
