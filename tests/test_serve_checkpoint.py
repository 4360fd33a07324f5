"""A real checkpoint, served by real processes."""

import json
import os
import select
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from test_serving import PATIENCE_S, TOKEN, wait_for
from training_data import SIZE, write_episode

from policies.geometry.compact import CompactStereo
from policies.settings import CompactSettings
from robot.episode_file import read_episode
from robot.errors import InputError
from sst.checkpoint import load_checkpoint
from sst.cli.train import main as train
from sst.geometry_files import save_geometry
from sst.predictor import PolicyPredictor
from sst.serving.client import open_policy

ROBOT = """
import json, sys
from pathlib import Path
from robot.episode_file import read_episode
from sst.serving.client import open_policy

with open_policy(sys.argv[1]) as remote:
    chunk = remote.predict([read_episode(Path(sys.argv[2])).observation(3)])
    print(json.dumps({"actions": chunk.actions["PSM1"].tolist(), "torch": "torch" in sys.modules}), flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("serving")
    torch.manual_seed(0)
    save_geometry(CompactStereo(CompactSettings()), SIZE, home / "geometry")
    write_episode(home / "demos" / "0.h5", 0, size=(64, 128))
    tiny = {"data": str(home / "demos"), "geometry": str(home / "geometry"), "size": list(SIZE), "steps": 2}
    tiny |= {"model": {"width": 32, "layers": 1, "heads": 2, "level_width": 8, "landmarks": 4}, "batch_size": 4}
    (home / "tiny.yaml").write_text(yaml.safe_dump(tiny))
    train(["policy", "--config", str(home / "tiny.yaml"), "--out", str(home / "run")])
    return home


@pytest.fixture(scope="module")
def episode(home):
    return read_episode(home / "demos" / "0.h5")


@pytest.fixture(scope="module")
def local_actions(home, episode):
    return PolicyPredictor(load_checkpoint(home / "run")).predict([episode.observation(3)]).actions["PSM1"]


@contextmanager
def running(script, *arguments):
    """The process, and the JSON that it prints first."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert select.select([process.stdout], [], [], 5 * PATIENCE_S)[0]
            yield process, json.loads(process.stdout.readline())
        finally:
            process.kill()


def processes():
    """The parent of each living process, by its id."""
    parents = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, parent, *_ = (folder / "stat").read_text().rpartition(")")[2].split()
            parents |= {} if state == "Z" else {int(folder.name): int(parent)}
    return parents


def test_sst_serve_equals_local_inference_and_its_death_is_noticed(home, episode, local_actions, tmp_path):
    (token := tmp_path / "token").write_text(TOKEN + "\n")
    flags = ["--policy", home / "run", "--port", 0, "--token-file", token, "--json"]
    with running("from sst.cli.serve import main; main()", *flags) as (server, said):
        assert said["address"].startswith("tcp://127.0.0.1:") and said["token"]
        with open_policy(said["address"], token) as remote:
            chunk, described = remote.predict([episode.observation(3)]), remote.description
            server.kill()
            assert "closed the connection" in wait_for(lambda: remote.failure)
    np.testing.assert_allclose(chunk.actions["PSM1"], local_actions, atol=1e-6)
    assert (described.arms, described.idle_arms, described.input_size) == (("PSM1",), ("PSM2",), (64, 128))
    assert described.limits == load_checkpoint(home / "run").limits
    for eye, image in described.start_images.items():
        assert np.abs(image.astype(int) - episode.rgb(eye, 0)).mean() < 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_private_server_keeps_torch_out_stays_out_of_the_way_and_dies_with_its_parent(home, local_actions):
    with running(ROBOT, home / "run", home / "demos" / "0.h5") as (robot, said):
        (child,) = [pid for pid, parent in processes().items() if parent == robot.pid]
        assert os.getpgid(child) != os.getpgid(robot.pid)
        assert os.getpriority(os.PRIO_PROCESS, child) == min(19, os.getpriority(os.PRIO_PROCESS, robot.pid) + 5)
    wait_for(lambda: child not in processes())
    assert not said["torch"]
    np.testing.assert_allclose(said["actions"], local_actions, atol=1e-6)


def test_a_private_servers_bad_checkpoint_is_one_clear_error(tmp_path, capfd):
    with pytest.raises(InputError, match="absent does not exist"), open_policy(str(tmp_path / "absent")):
        pass
    assert "Traceback" not in capfd.readouterr().err
