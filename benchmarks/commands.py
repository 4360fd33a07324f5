"""Times each command that works through files, start-up included, on a small input and on one ten times as large.

python benchmarks/commands.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro

# Each works on what those above it made. {n} is 1 or 10, so {n}0 is 10 or 100.
COMMANDS = {
    "collect": "sst-data collect --episodes {n} --seed 7 --out demos",
    "synth": "sst-data synth --pairs {n}0 --seed 7 --out pairs",
    "check": "sst-data check demos --out check.html",
    "import": "sst-data import demos --out imported",
    "export": "sst-data export demos --out exported",
    "view": "sst-data view demos --out view.rrd",
    "label": "sst-data label demos --out labelled",
    "train": "sst-train policy --data demos --steps {n}0 --out policy",
    "replay": "sst-deploy --robot replay --policy policy --data demos",
    "trials": "sst-deploy --robot sim --policy expert --episodes {n} --out trials",
    "compare": "sst-eval compare expert --episodes {n} --out comparison",
    "score depth": "sst-eval geometry --data pairs",
    "score keypoints": "sst-eval pose --data pairs",
    "train geometry": "sst-train geometry --data pairs --steps {n}0 --out geometry",
    "train keypoints": "sst-train pose --data pairs --steps {n} --out pose",
    "predict keypoints": "sst-predict keypoints exported --out keypoints",
}


def measure(line: str, folder: Path) -> dict[str, float]:
    """Memory is that of the command's largest process."""
    name, *words = line.split()
    start = time.perf_counter()
    with subprocess.Popen([Path(sys.executable).with_name(name), *words], cwd=folder, stdout=2) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`{line}` failed.")
    return {"seconds": round(time.perf_counter() - start, 1), "peak_mb": round(usage.ru_maxrss / 1024)}


def main(only: tuple[str, ...] = tuple(COMMANDS)) -> None:
    """Prints one JSON object. `only` must include the commands that make the others' inputs."""
    result: dict[str, dict[int, dict[str, float]]] = {name: {} for name in COMMANDS if name in only}
    for size in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            for name, figures in result.items():
                figures[size] = measure(COMMANDS[name].format(n=size), Path(folder))
                print(name, size, figures[size], file=sys.stderr)
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    tyro.cli(main)
