"""What every side of `benchmarks/peers.py` shares. It runs in the peers' environments too, so it imports no SST."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SCRATCH, SECONDS, WORKS = Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]
Figures = Mapping[str, float | str]


def pairs() -> Iterator[np.ndarray]:
    """Endless (2, 288, 512, 3) uint8 frames of two instruments at work."""
    return cycle(np.load(SCRATCH / "frames.npy"))


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def enough(marks: list[float]) -> bool:
    """Whether calls that began and ended at `marks` hold a warm-up, and then one call or more that fill the time."""
    return len(marks) > 2 and marks[-1] - marks[1] > SECONDS


def median_ms(call: Callable[[], object]) -> float:
    marks = [now()]
    while not enough(marks):
        call()
        marks.append(now())
    return 1000 * float(np.median(np.diff(marks[1:])))


def report(side: str, works: Mapping[str, Callable[[], Figures]]) -> None:
    """Does those of `works` that were asked for."""
    figures: dict[str, float | str] = {"torch": torch.__version__}
    for name in (name for name in works if name in WORKS):
        figures |= (found := works[name]())
        print(side, found, file=sys.stderr, flush=True)
    (SCRATCH / f"{side}.json").write_text(json.dumps(figures))
