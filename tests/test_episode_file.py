import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from recordings import idle, make_episode, winding

from robot.camera import StereoCalibration
from robot.episode import EpisodeInfo, resample
from robot.episode_file import EpisodeWriter, read_episode
from robot.errors import InputError
from robot.observation import LEFT

TIME = np.arange(35) / 10


def write(path, episode):
    with EpisodeWriter(path, episode.info) as writer:
        for step in range(len(episode)):
            writer.add(episode.observation(step))
        writer.success = True
    return path


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "one.h5", make_episode(TIME))


def test_what_is_written_is_read(tmp_path):
    episode = make_episode(TIME, {"PSM1": winding, "PSM3": idle}, camera_time=np.arange(35) // 2 / 5)
    calibration = StereoCalibration.rectified((8, 8), 10.0, 0.004)
    info = EpisodeInfo("nœud <b>", "ECM", 10.0, calibration, False, 1_700_000_000_123_456_789, None, {"tissue": "7"})
    arm = replace(episode.arms["PSM1"], joints=np.outer(TIME, np.arange(6)), commander=np.arange(35) % 4)
    episode = replace(episode, info=info, arms={**episode.arms, "PSM1": arm}, endoscope_pose=winding(-TIME)[0])

    read = pickle.loads(pickle.dumps(read_episode(write(tmp_path / "one.h5", episode))))
    assert [path.name for path in tmp_path.iterdir()] == ["one.h5"]
    assert replace(read.info, calibration=None) == replace(info, calibration=None, success=True)
    assert read.info.calibration.baseline_m == 0.004
    assert read.arms["PSM3"].joints is None
    np.testing.assert_array_equal(read.time, TIME)
    np.testing.assert_array_equal(read.cameras[LEFT].time, episode.cameras[LEFT].time)
    np.testing.assert_allclose(read.endoscope_pose, episode.endoscope_pose, atol=1e-14)
    for name, values in vars(arm).items():
        np.testing.assert_allclose(getattr(read.arms["PSM1"], name), values, atol=1e-14)
    assert list(read.cameras[LEFT].frames) == episode.cameras[LEFT].frames


def test_episodes_hold_no_file_open(path):
    episode = pickle.loads(pickle.dumps(resample(read_episode(path), 5)))
    assert episode.rgb(LEFT, 3)[0, 0, 0] == 24
    with h5py.File(path, "r+"):  # HDF5 refuses this while any reader has the file.
        pass


def test_nothing_is_replaced(path):
    before, episode = path.read_bytes(), make_episode(TIME[:3])
    with pytest.raises(InputError, match="already exists"):
        write(path, episode)
    assert path.read_bytes() == before

    late = path.with_name("late.h5")
    with pytest.raises(InputError, match="appeared"), EpisodeWriter(late, episode.info) as writer:
        writer.add(episode.observation(0))
        late.write_text("mine")
    assert late.read_text() == "mine"
    assert len(read_episode(path.with_name("late.h5.partial"))) == 1


def test_an_interrupted_recording_keeps_every_step(tmp_path):
    episode = make_episode(TIME)
    with pytest.raises(KeyboardInterrupt), EpisodeWriter(tmp_path / "one.h5", episode.info) as writer:
        for step in range(15):
            writer.add(episode.observation(step))
        raise KeyboardInterrupt
    assert not (tmp_path / "one.h5").exists()
    assert len(read_episode(tmp_path / "one.h5.partial")) == 15


RECORDER = """
import sys, pathlib, numpy, recordings, robot.episode_file
episode = recordings.make_episode(numpy.arange(2000) / 10)
with robot.episode_file.EpisodeWriter(pathlib.Path(sys.argv[1]), episode.info) as writer:
    for step in range(len(episode)):
        writer.add(episode.observation(step))
        print(step, flush=True)
    sys.stdin.read()
"""


def test_a_killed_recording_loses_at_most_a_second(tmp_path):
    command = [sys.executable, "-c", RECORDER, tmp_path / "one.h5"]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        added = [child.stdout.readline() for _ in range(70)]
        child.kill()
        added += child.stdout.readlines()
    episode = read_episode((tmp_path / "one.h5.partial").rename(tmp_path / "kept.h5"))
    assert len(episode) >= len(added) - 10
    assert episode.info.success is None
    assert episode.rgb(LEFT, len(episode) - 1)[0, 0, 0] == 4 * (len(episode) - 1) % 256


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_truncation_is_one_error(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"one\.h5 is truncated"):
        read_episode(path)


def test_nan_poses_are_named(tmp_path):
    episode = make_episode(TIME)
    episode.arms["PSM1"].setpoint_pose[12, 0, 1] = np.nan
    with pytest.raises(InputError, match=r"one\.h5: PSM1's setpoint pose is NaN.* at step 12"):
        read_episode(write(tmp_path / "one.h5", episode))


def swap_time(file, make):
    del file["time"]
    make()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: f.attrs.clear(), "not an SST episode"),
        (lambda f: f.attrs.update(version=2), "format 2.*Upgrade"),
        (lambda f: f.attrs.update(info="[]"), "damaged"),
        (lambda f: f.pop("arms/PSM1/setpoint_jaw"), "setpoint_jaw"),
        (lambda f: f["arms/PSM1/measured_xyz_xyzw"].__setitem__(4, 0), "PSM1's measured pose .* step 4"),
        (lambda f: f["cameras/left/byte_range"].__setitem__((6, 1), 10**12), "left has no frame.* step 6"),
        (lambda f: f["time"].resize(10**12, axis=0), "over 1,000,000 steps"),
        (lambda f: swap_time(f, lambda: f.update(time=h5py.ExternalLink("two.h5", "time"))), "time is a link"),
        (lambda f: swap_time(f, lambda: f.create_dataset("time", (35,), "f8", external="raw")), "time is a link"),
    ],
)
def test_files_that_cannot_be_used_are_named(path, damage, message):
    with h5py.File(path, "r+") as file:
        damage(file)
    with pytest.raises(InputError, match=rf"one\.h5.*{message}"):
        read_episode(path)
