"""What users have stored must always open. `formats/N` holds files of format version N, which are never rewritten.

SST 0.1.0 wrote `formats/1`: `training_data.write_episode`'s episode 0, a rendered pair, and a tiny policy with its
geometry model. `chunk.json` is what that release predicted at the episode's step 2.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from robot.episode_file import read_episode
from sst.checkpoint import load_checkpoint
from sst.data.pair_files import read_pair
from sst.predictor import PolicyPredictor

FIRST = Path(__file__).parent / "formats" / "1"


def test_an_episode_of_version_1():
    episode = read_episode(FIRST / "episode.h5")
    assert (episode.info.task, episode.info.pose_frame, episode.info.success) == ("reach", "ECM", True)
    assert episode.info.calibration.baseline_m == pytest.approx(0.005)
    np.testing.assert_allclose(episode.time, np.arange(6) / 10)
    for poses in (episode.arms["PSM1"].measured_pose, episode.arms["PSM1"].setpoint_pose):
        np.testing.assert_allclose(poses[:, :3, 3], [(0.001 * step, 0, 0.1) for step in range(6)], atol=1e-12)
        np.testing.assert_allclose(poses[:, 1, 0], np.sin(0.01 * np.arange(6)), atol=1e-12)
    assert episode.arms["PSM2"].setpoint_jaw.tolist() == [0.5] * 6
    for eye, column in (("left", 22), ("right", 6)):
        np.testing.assert_allclose(episode.rgb(eye, 5)[16, column], (0, 255, 0), atol=12)


def test_a_stereo_pair_of_version_1():
    pair = read_pair(FIRST / "pair")
    assert (pair.images.shape, pair.images.sum(), pair.masks.sum()) == ((2, 32, 48, 3), 1087501, 9805)
    assert np.nanmedian(pair.depths) == pytest.approx(0.111605)
    assert pair.calibration.baseline_m == pytest.approx(0.004033055)
    assert [tool.kind for tool in pair.tools] == ["cadiere_forceps", "maryland_bipolar_forceps"]


def test_a_policy_of_version_1_predicts_what_it_did():
    checkpoint, episode = load_checkpoint(FIRST / "policy"), read_episode(FIRST / "episode.h5")
    chunk = PolicyPredictor(checkpoint).predict([episode.observation(2)])
    assert (chunk.codec, chunk.rate_hz, checkpoint.idle_arms) == ("step-delta", 10, ("PSM2",))
    np.testing.assert_allclose(chunk.actions["PSM1"], json.loads((FIRST / "chunk.json").read_bytes()), atol=1e-5)
