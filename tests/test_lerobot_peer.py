"""Against LeRobot itself, in an environment of its own, offline."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from lerobot_files import IMAGES, both
from motion import assert_same_motion, known_motion
from test_export import described, store, with_wrist

from sst.cli.data import main
from sst.data.episodes import open_episodes

PYTHON = os.environ.get("SST_LEROBOT_PYTHON")
MOTIONS = [with_wrist(known_motion()), with_wrist(described(known_motion(1, 17), task="knot"))]
pytestmark = pytest.mark.skipif(not PYTHON, reason="set SST_LEROBOT_PYTHON to a Python that has lerobot[dataset] 0.7.1")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("peer")
    main(["export", str(store(folder / "in", *MOTIONS)), "--out", str(folder / "export"), "--workers", "1"])
    offline = {"HF_HOME": str(folder / "cache"), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    command = [PYTHON, Path(__file__).with_name("lerobot_peer.py"), folder / "export", folder]
    subprocess.run(command, env=os.environ | offline, check=True)
    return folder


def test_lerobot_loads_our_export(folder):
    seen = np.load(folder / "seen.npz")
    assert seen["task"].tolist() == ["needle_pickup"] * 24 + ["knot"] * 17
    assert seen["index"].tolist() == list(range(41))
    for key, side in (("observation.state", "measured"), ("action", "setpoint")):
        np.testing.assert_allclose(seen[key], np.concatenate([both(motion, side) for motion in MOTIONS]), atol=1e-6)
        np.testing.assert_allclose(seen[f"mean {key}"], seen[key].mean(0), atol=1e-6)
    for stream, camera in (("endoscope.left", "left"), ("endoscope.right", "right"), ("wrist.right", "wrist_psm1")):
        frames = np.stack([motion.rgb(camera, step) for motion in MOTIONS for step in range(len(motion))])
        assert np.abs(255 * seen[IMAGES + stream].transpose(0, 2, 3, 1) - frames).mean((1, 2, 3)).max() < 5

    steps, left = np.arange(17)[:, None], f"{IMAGES}endoscope.left"
    ahead, behind = steps + np.arange(3), steps + np.array([-2, 0])
    assert (seen["window action"] == seen["action"][24 + ahead.clip(0, 16)]).all()
    assert (seen["window action_is_pad"] == (ahead > 16)).all()
    assert (seen[f"window {left}"] == seen[left][24 + behind.clip(0)]).all()


@pytest.mark.parametrize("dtype", ["video", "image"])
def test_we_read_what_lerobot_wrote(folder, dtype):
    for episode, motion in zip(open_episodes(folder / dtype), MOTIONS, strict=True):
        assert_same_motion(episode, motion)
        assert episode.info.task == motion.info.task
