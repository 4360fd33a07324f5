import subprocess
import sys
from pathlib import Path

import pytest

# A command imports all of its subcommands' modules, so one stands for the rest.
FLAGS = {
    "data collect": ["--json"],
    "data label": ["--json"],
    "demo": ["--json"],
    "deploy": ["--json"],
    "eval geometry": ["--json"],
    "predict depth": ["--json", "--calibration"],
    "predict keypoints": ["--json", "--model"],
    "serve": ["--policy"],
    "sim-dvrk": ["--task"],
    "train policy": ["--json", "--calibration"],
}


@pytest.mark.parametrize("command", FLAGS)
def test_help_needs_no_heavy_library(command):
    name, *words = command.split()
    script = Path(sys.executable).with_name(f"sst-{name}")
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", script, *words, "--help"], capture_output=True, text=True
    )
    assert shown.returncode == 0 and f"usage: sst-{command}" in shown.stdout
    assert all(flag in shown.stdout for flag in FLAGS[command])
    imported = {line.split("|")[-1].strip() for line in shown.stderr.splitlines()}
    assert not imported & {"torch", "scipy", "cv2", "mujoco", "warp", "pyarrow", "rerun"}


def test_without_the_simulator_its_commands_say_why(tmp_path):
    demo = "import sys; sys.modules['mujoco'] = None; from sst.cli.demo import main; main()"
    ended = subprocess.run([sys.executable, "-c", demo], capture_output=True, text=True, cwd=tmp_path)
    assert ended.returncode == 2 and "from Python 3.11 on" in ended.stderr and not list(tmp_path.iterdir())
