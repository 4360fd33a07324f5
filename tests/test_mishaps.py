"""Commands that are killed, or meet a full disk, at seeded moments. SST_MISHAPS sets how many each has."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from keypoint_sets import write_surgical3d
from training_data import SIZE, write_episode, write_walls

from robot.episode_file import read_episode
from sst.checkpoint import load_checkpoint

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="the runs are forks")
COUNT = os.environ.get("SST_MISHAPS", "3")
OTHERS = {
    "geometry": (write_walls, ("--model.channels", 8, "--model.width", 32, "--model.blocks", 1)),
    "pose": (write_surgical3d, ("--optimiser", "adamw")),
}


def suffer(folder, *command):
    """Each mishap's folder as it was left, and once the command has been repeated."""
    folder.mkdir()
    script, alone = Path(__file__).with_name("mishaps.py"), {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    words = [sys.executable, script, folder, COUNT, *map(str, command)]
    ended = subprocess.run(words, capture_output=True, text=True, env=os.environ | alone)
    assert ended.returncode == 0, ended.stderr
    repeated = [path for path in folder.glob("*-*[0-9]") if path.is_dir()]
    assert {path.name.split("-")[0] for path in repeated} == {"killed", "full"}
    return [(Path(f"{path}-stopped"), path) for path in repeated]


def content(path):
    if path.suffix != ".h5":
        return path.read_bytes()
    episode = read_episode(path)  # Its bytes include the time at which it was written.
    motion = [column.tolist() for arm in episode.arms.values() for column in vars(arm).values() if column is not None]
    return episode.time.tolist(), motion, [list(camera.frames) for camera in episode.cameras.values()]


def contents(folder, pattern):
    found = {path.relative_to(folder): path for path in folder.rglob(pattern) if path.is_file()}
    return {name: content(path) for name, path in found.items() if ".partial" not in str(name)}


def assert_whole(outcomes, unbroken, pattern):
    whole = contents(unbroken, pattern)
    assert whole
    for stopped, repeated in outcomes:
        assert contents(stopped, pattern).items() <= whole.items(), stopped
        assert contents(repeated, pattern) == whole, repeated


@pytest.fixture
def demos(tmp_path):
    for number in range(3):
        write_episode(tmp_path / "demos" / f"{number}.h5", number, steps=8)
    return tmp_path / "demos"


def test_caching_and_training_end_with_the_unbroken_runs_weights(demos, tmp_path):
    model = {"width": 16, "layers": 1, "heads": 2, "level_width": 8, "landmarks": 2, "keypoints": False}
    tiny = {"size": list(SIZE), "model": model, "chunk_s": 0.3, "steps": 3, "save_every": 1, "batch_size": 2}
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(tiny))
    outcomes = suffer(tmp_path / "runs", "train", "policy", "--data", demos, "--config", tmp_path / "tiny.yaml")
    unbroken = tmp_path / "runs" / "unbroken"
    assert_whole(outcomes, unbroken, "*.features")
    for stopped, repeated in outcomes:
        assert contents(repeated, "model.safetensors") == contents(unbroken, "model.safetensors"), repeated
        assert load_checkpoint(repeated).arms == ("PSM1",)
        if stopped.name.startswith("full") and (stopped / "policy.json").exists():
            load_checkpoint(stopped)


@pytest.mark.parametrize("model", OTHERS)
def test_the_other_trainers_end_with_the_unbroken_runs_weights(model, tmp_path):
    write, flags = OTHERS[model]
    flags += ("--data", write(tmp_path / "pairs"), "--steps", 3, "--save-every", 1, "--batch-size", 2)
    unbroken = tmp_path / "runs" / "unbroken"
    for _, repeated in suffer(tmp_path / "runs", "train", model, "--size", 64, 64, *flags):
        assert content(repeated / "model.safetensors") == content(unbroken / "model.safetensors"), repeated


def test_an_import_ends_with_the_unbroken_ones_episodes(demos, tmp_path):
    outcomes = suffer(tmp_path / "imports", "data", "import", demos, "--workers", 1)
    assert_whole(outcomes, tmp_path / "imports" / "unbroken", "*.h5")


def test_generation_ends_with_the_unbroken_ones_pairs(tmp_path):
    outcomes = suffer(tmp_path / "pairs", "data", "synth", "--pairs", 2, "--size", 32, 48, "--workers", 1)
    assert_whole(outcomes, tmp_path / "pairs" / "unbroken", "seed0-*/*")
