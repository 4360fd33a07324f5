"""How fast `sst-data import` takes JHU folders of 960x540 JPEG frames, and how it scales to ten times the episodes.

    python benchmarks/import_speed.py --scratch /path/on/the/disk/to/measure

Each episode's images are hard links to one set, so reads come from the page cache. Every output is written and synced.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import tyro

SIZE = (540, 960)
POSE = [f"position.{axis}" for axis in "xyz"] + [f"orientation.{axis}" for axis in "xyzw"]
COLUMNS = 149  # As the recorder writes.
_IMPORT = "from sst.cli.data import main; main()"


def write_episode(folder: Path, frames: int) -> int:
    """Returns the bytes of one image, which are about those of an endoscope's at OpenCV's default quality."""
    random = np.random.default_rng(0)
    texture = cv2.resize(random.integers(0, 256, (SIZE[0] // 14, SIZE[1] // 14, 3), np.uint8), SIZE[::-1])
    for eye in ("left", "right"):
        (folder / f"{eye}_img_dir").mkdir(parents=True)
        jpeg = cv2.imencode(".jpg", texture)[1].tobytes()
        for frame in range(frames):
            (folder / f"{eye}_img_dir" / f"frame{frame:06d}_{eye}.jpg").write_bytes(jpeg)
    poses = [f"{name}.{axis}" for name in ("psm1_pose", "psm1_sp", "psm2_pose", "psm2_sp", "ecm_pose") for axis in POSE]
    others = [f"psm{n}_{name}" for n in (1, 2) for name in ("jaw", "jaw_sp")]
    others += [f"psm{n}_js[{i}]" for n in (1, 2, 3) for i in range(6)]
    others += [f"unread[{i}]" for i in range(COLUMNS - 1 - len(poses) - len(others))]
    values = random.uniform(0, 0.001, (frames, COLUMNS - 1))
    values[:, 6 : len(poses) : 7] += 1
    with (folder / "ee_csv.csv").open("w", newline="") as file:
        rows = ([1_700_000_000 * 10**9 + i * 10**9 // 30, *row] for i, row in enumerate(values.tolist()))
        csv.writer(file).writerows([["timestamp", *poses, *others], *rows])
    return len(jpeg)


def measure(scratch: Path, episodes: int, frames: int, workers: int | None) -> dict[str, float]:
    """The whole command, with its start. Memory is that of its largest process."""
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        source = Path(name, "source")
        for episode in range(episodes):
            for path in (scratch / "episode").rglob("*.*"):
                link = source / str(episode) / path.relative_to(scratch / "episode")
                link.parent.mkdir(parents=True, exist_ok=True)
                link.hardlink_to(path)
        words = ["import", str(source), "--out", str(Path(name, "out")), "--workers", str(workers), "--json"]
        start = time.perf_counter()
        with subprocess.Popen([sys.executable, "-c", _IMPORT, *words], stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            steps = json.load(process.stdout)["steps"]
            usage = os.wait4(process.pid, 0)[2]
        seconds, cpu_s = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    assert steps == episodes * frames
    return {
        "episodes": episodes,
        "seconds": round(seconds, 2),
        "cpu_s": round(cpu_s, 2),
        "stereo_frames_per_s": round(steps / seconds),
        "stereo_frames_per_cpu_s": round(steps / cpu_s),
        "peak_mb": round(usage.ru_maxrss / 1024),
    }


def main(episodes: int = 5, frames: int = 600, workers: int | None = None, scratch: Path | None = None) -> None:
    """Prints one JSON object. The defaults write about 9 GB under `scratch`, and remove it."""
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        image_bytes = write_episode(Path(name, "episode"), frames)
        few, many = (measure(Path(name), count, frames, workers) for count in (episodes, 10 * episodes))
    ratios = {f"{key}_ratio": round(many[key] / few[key], 2) for key in ("seconds", "cpu_s", "peak_mb")}
    print(json.dumps({"image_kb": round(image_bytes / 1000), "few": few, "many": many, **ratios}, indent=1))


if __name__ == "__main__":
    tyro.cli(main)
