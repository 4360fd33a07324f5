"""Times SST beside its peers, taking turns on the same frames. docs/performance.md reads the result.

python benchmarks/peers.py --lerobot lerobot/bin/python --ultralytics yolo/bin/python --mast3r mast3r
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Literal, get_args

import cv2
import numpy as np
import tyro

from robot.observation import LEFT, RIGHT
from sst.data.episodes import open_episodes

Work = Literal["machine", "compact", "keypoints", "loading", "act", "diffusion", "mast3r", "sst", "help"]
_OFFLINE = {"HF_HUB_OFFLINE": "1", "YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
_PEERS = dict.fromkeys(("compact", "act", "diffusion"), "lerobot") | {"keypoints": "ultralytics", "mast3r": "mast3r"}
# By name: our figure, then the side and figure that it is to beat.
_RATIOS = {
    "tokens against upstream's forward pass": ("tokens_ms", "mast3r", "forward_ms"),
    "tokens against upstream's trunk": ("tokens_ms", "mast3r", "trunk_ms"),
    "int8 tokens against upstream's forward pass": ("tokens_int8_ms", "mast3r", "forward_ms"),
    "sst-compact against LeRobot's ACT": ("compact_chunk_ms", "lerobot", "act_beside_compact_ms"),
    "ACT's chunk": ("act_chunk_ms", "lerobot", "act_chunk_ms"),
    "ACT's training step": ("act_step_ms", "lerobot", "act_step_ms"),
    "Diffusion Policy's 100 steps": ("diffusion_100_ms", "lerobot", "diffusion_100_ms"),
    "the shipped keypoints": ("keypoints_ms", "ultralytics", "keypoints_ms"),
    "keypoints in YOLO's layout": ("keypoints_plain_ms", "ultralytics", "keypoints_ms"),
    "the cache against recomputing MASt3R": ("sst_cached_step_ms", "sst", "sst_live_step_ms"),
    "sst against its eager float32 self": ("sst_chunk_ms", "sst", "sst_chunk_float32_ms"),
}


def prepare(scratch: Path, data: Path | None) -> None:
    if data:
        (scratch / "demos").symlink_to(data.resolve())
    else:
        from sst.data.collect import collect

        collect(scratch / "demos", "knot", 2, 7)
    episode = open_episodes(scratch / "demos")[0]
    steps = np.linspace(0, len(episode) - 1, 16).astype(int).tolist()
    frames = [[cv2.resize(episode.rgb(eye, step), (512, 288)) for eye in (LEFT, RIGHT)] for step in steps]
    np.save(scratch / "frames.npy", frames)


def run_side(side: str, python: Path, words: list[str], environment: Mapping[str, str]) -> Iterator[dict[str, float]]:
    """Each item is one turn. All are empty but the last, which has the figures."""
    ours, theirs = socket.socketpair()
    command = [python, Path(__file__).with_name("sides") / f"time_{side}.py", *words, str(theirs.fileno())]
    with (
        subprocess.Popen(command, env=environment, stdout=2, pass_fds=[theirs.fileno()]),
        ours,
        ours.makefile() as said,
    ):
        theirs.close()
        while (line := said.readline()) == "\n":
            yield {}
            ours.sendall(b"\n")
    if not line:
        sys.exit(f"The side of {side} failed.")
    yield json.loads(line)


def help_seconds() -> dict[str, float]:
    def once(name: str) -> float:
        start = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name(name), "--help"], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    names = sorted(name for name in entry_points(group="console_scripts").names if name.startswith("sst-"))
    return {name: statistics.median(once(name) for _ in range(3)) for name in names}


def main(
    lerobot: Path | None = None,
    ultralytics: Path | None = None,
    mast3r: Path | None = None,
    work: tuple[Work, ...] = get_args(Work),
    turns: int = 3,
    data: Path | None = None,
    profile: bool = False,
) -> None:
    """Prints one JSON object. A peer that is not named is left out.

    Args:
        lerobot: A Python that has lerobot[diffusion] 0.7.1.
        ultralytics: A Python that has ultralytics.
        mast3r: A checkout of naver/mast3r, with its submodules.
        work: What to time.
        turns: Each figure is the median call of this many turns, which last a second or one call.
        data: Two demonstrations with two arms, where there is no simulator to make them.
        profile: Also list each figure's dearest torch operators, from one more call.
    """
    ours = Path(sys.executable)
    pythons = {"sst": ours, "lerobot": lerobot, "ultralytics": ultralytics, "mast3r": mast3r and ours}
    sides: dict[str, dict[str, float]] = defaultdict(dict, {"help_s": help_seconds()} if "help" in work else {})
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), data)
        environment = os.environ | _OFFLINE | {"YOLO_CONFIG_DIR": folder, "OMP_NUM_THREADS": str(cv2.getNumberOfCPUs())}
        environment |= {"PYTHONPATH": f"{mast3r}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"} if mast3r else {}
        for name in (name for name in work if name != "help"):
            taking_part = {
                side: python for side, python in pythons.items() if python and side in ("sst", _PEERS.get(name))
            }
            waiting = deque(
                (side, run_side(side, python, [folder, name, str(turns), str(profile)], environment))
                for side, python in taking_part.items()
            )
            while waiting:
                side, run = waiting.popleft()
                if figures := next(run):
                    sides[side] |= figures
                    print(side, figures, file=sys.stderr)
                else:
                    waiting.append((side, run))
    ratios = {
        name: round(sides[side][theirs] / sides["sst"][own], 2)
        for name, (own, side, theirs) in _RATIOS.items()
        if own in sides["sst"] and theirs in sides.get(side, {})
    }
    print(json.dumps({"times_as_fast": ratios, **sides}, indent=1))


if __name__ == "__main__":
    tyro.cli(main)
