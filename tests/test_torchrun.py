"""Two processes under torchrun take the steps that one takes alone."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import keypoint_sets as known
import pytest
import torch
from safetensors.torch import load_file
from training_data import SIZE, write_episode, write_walls

from sst import processes
from sst.cli.train import main

LOOPBACK = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
LAUNCHED = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "test", "MASTER_ADDR": "127.0.0.1"}
WORKER = """
import os, sys, torch
from sst.cli.train import main
torch.distributed.init_process_group("gloo", sys.argv[1], world_size=2, rank=int(os.environ["RANK"]))
main(sys.argv[2:])
"""
# Adam would magnify the rounding in gradients that are nearly zero, so SGD does the moving.
STEPS = ["--steps", 3, "--optimiser", "adamw", "--lr", 1e-7, "--sgd-after", 1, "--sgd-lr", 1e-2]

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="one process alone would train on the GPU")


def as_torchrun(meeting, *words):
    """With torchrun's variables. The two meet in a file, since its own store listens on every interface."""

    def worker(rank):
        variables = LAUNCHED | {"RANK": rank, "LOCAL_RANK": rank, "GLOO_SOCKET_IFNAME": LOOPBACK}
        command = [sys.executable, "-c", WORKER, meeting.as_uri(), *map(str, words), "--json"]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=200)

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(worker, "01")
    assert first.returncode == second.returncode == 0, first.stderr + second.stderr
    return json.loads(first.stdout + second.stdout), first.stderr + second.stderr


def learned(run):
    """Without batch norm's statistics, which come from the first process's samples alone."""
    weights = load_file(run / "model.safetensors")
    return torch.cat([x.flatten() for name, x in weights.items() if x.ndim and "running_" not in name])


def policy(folder):
    for number in range(4):
        write_episode(folder / f"{number}.h5", number)
    return ["policy", "--data", folder, "--size", *SIZE, "--model.token-dropout", 0.5]


def geometry(folder):
    return ["geometry", "--data", write_walls(folder), "--size", *SIZE]


def pose(folder):
    return ["pose", "--data", known.write_surgical3d(folder), "--size", 64, 96]


@pytest.mark.parametrize("command", [policy, geometry, pose])
def test_two_processes_make_the_updates_of_one(command, tmp_path, run_json):
    words = [*command(tmp_path / "data"), *STEPS]
    alone = run_json(main, *words, "--batch-size", 2, "--accumulate", 2, "--out", tmp_path / "one")
    shared, notes = as_torchrun(tmp_path / "meeting", *words, "--batch-size", 4, "--out", tmp_path / "two")
    run_json(main, *words, "--batch-size", 2, "--out", tmp_path / "half")

    one, two, half = (learned(tmp_path / name) for name in ("one", "two", "half"))
    assert (one - two).norm() < 0.01 * (one - half).norm()
    assert shared["steps"] == alone["steps"] and notes.count("Step 3:") == 1
    assert {x.name for x in (tmp_path / "two").iterdir()} == {x.name for x in (tmp_path / "one").iterdir()}


def test_a_step_that_cannot_be_shared_equally_is_refused(tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(processes, "count", lambda: 3)
    message = refusal(main, *geometry(tmp_path / "data"), "--batch-size", 4, "--out", tmp_path / "run")
    assert "3 processes cannot share a step's 4 samples" in message
