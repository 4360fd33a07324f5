"""A server in a child process, which only its parent can reach and which never outlives it.

The child runs this file. It imports nothing that starts threads until it has lowered its priority, which they inherit.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from typing import Any

from robot.errors import InputError

NICENESS = 5


@contextmanager
def private_server(run: str, geometry: str | None, precision: str | None) -> Iterator[socket.socket]:
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            child = subprocess.Popen(
                [sys.executable, __file__, str(theirs.fileno()), run, geometry or "", precision or ""],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        with child:
            try:
                yield ours
            finally:
                child.kill()


def _serve(descriptor: str, run: str, geometry: str, precision: Any) -> None:
    # Ctrl-C goes to the terminal's process group. A new session would escape it too, but Linux compares priorities
    # only within a session.
    os.setpgid(0, 0)
    os.nice(NICENESS)
    Thread(target=_exit_with_parent, daemon=True).start()
    from sst.serving.policy import load_policy
    from sst.serving.server import answer
    from sst.serving.wire import refuse

    with socket.socket(fileno=int(descriptor)) as link:
        try:
            policy = load_policy(Path(run), geometry or None, precision or None)
        except (InputError, OSError) as error:
            refuse(link, str(error))
            return
        _leave_a_core()
        answer(link, *policy)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # The parent never writes, so this returns when it is gone, however it went.
    os._exit(0)


def _leave_a_core() -> None:
    import cv2
    import torch

    threads = max(1, min(torch.get_num_threads(), cv2.getNumberOfCPUs() - 1))
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
