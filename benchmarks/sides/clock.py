"""What every side of `benchmarks/peers.py` shares. It runs in the peers' environments too, so it imports no SST.

Sides take turns, one computing at a time, so that a machine whose speed drifts treats them alike. Figures that are to
be compared must therefore come in the same order on each side.
"""

import json
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SCRATCH, WORK, TURNS = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
PROFILE = sys.argv[4] == "True"
TURN_S = 1.0
Figures = Mapping[str, float | str]
_LINK = socket.socket(fileno=int(sys.argv[5]))


def pairs() -> Iterator[np.ndarray]:
    """Endless (2, 288, 512, 3) uint8 frames of two instruments at work."""
    return cycle(np.load(SCRATCH / "frames.npy"))


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def turns(seconds: list[float]) -> Iterator[None]:
    """Yields for each call, and adds its time to `seconds`. One call warms up; each turn then has one or more."""
    yield
    for _ in range(TURNS):
        _LINK.sendall(b"\n")
        if not _LINK.recv(1):
            sys.exit("The benchmark has ended.")
        end = now() + TURN_S
        while (start := now()) < end:
            yield
            seconds.append(now() - start)
    if PROFILE:
        with torch.profiler.profile() as profile:
            start = now()
            yield
            took = now() - start
        shares = sorted((x.self_cpu_time_total / 1e6 / took, x.key) for x in profile.key_averages())[:-9:-1]
        listed = ", ".join(f"{name.removeprefix('aten::')} {share:.0%}" for share, name in shares)
        print(f"{Path(sys.argv[0]).stem}, {WORK}, {1000 * took:.0f} ms: {listed}", file=sys.stderr)


def median_ms(call: Callable[[], object]) -> float:
    seconds: list[float] = []
    for _ in turns(seconds):
        call()
    return 1000 * float(np.median(seconds))


def report(works: Mapping[str, Callable[[], Figures]]) -> None:
    _LINK.sendall(json.dumps({"torch": torch.__version__, **works[WORK]()}).encode() + b"\n")
