"""One motion, written in every layout, imports to the same poses, and trains."""

from dataclasses import replace
from functools import partial

import layout_files as files
import lerobot_files as lerobot
import pytest
import torch
from bag_files import write_bag, write_session
from motion import SIZE, STEPS, assert_same_motion, known_motion

from policies.geometry.compact import CompactStereo
from policies.settings import CompactSettings
from robot.episode_file import write_episode
from sst.cli import data, deploy, train
from sst.data.episodes import all_layouts, find_sources, open_episodes
from sst.geometry_files import save_geometry

MOTION = known_motion()


def write_own(folder, episode):
    folder.mkdir(parents=True)
    write_episode(folder / "a.h5", episode)


WRITERS = {
    "own": (write_own, []),
    "jhu-indexed": (files.write_indexed, []),
    "jhu-stamped": (files.write_stamped, []),
    "jhu-row-per-image": (files.write_row_per_image, []),
    "jhu-video": (files.write_long_video, []),
    "jigsaws": (files.write_jigsaws, files.JIGSAWS_FLAGS),
    "act-raw": (files.write_act, files.ACT_FLAGS),
    "act-jpeg": (partial(files.write_act, compress=True), files.ACT_FLAGS),
    "ros1-dvrk-1.x": (lambda folder, x: write_bag(folder / "a.bag", x, "1.x"), []),
    "ros1-dvrk-2.0": (lambda folder, x: write_bag(folder / "a.bag", x, "2.0"), []),
    "ros2-mcap": (partial(write_bag, storage="mcap"), []),
    "ros2-db3": (partial(write_bag, storage="db3"), []),
    "dvrk-data": (write_session, []),
    "lerobot-v2.1": (lambda folder, x: lerobot.write_lerobot(folder, [x], "v2.1"), []),
    "lerobot-v3.0": (lambda folder, x: lerobot.write_lerobot(folder, [x], "v3.0"), []),
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("layouts")
    for name, (write, flags) in WRITERS.items():
        write(source := home / "sources" / name, MOTION)
        out = home / "imports" / name
        data.main(["import", str(source), "--out", str(out), "--workers", "1", "--read.pose-frame", "ECM", *flags])
    return home


def test_every_layout_has_a_writer_here(home):
    assert {layout for _, layout in find_sources(home / "sources")} == set(all_layouts())


@pytest.mark.parametrize("name", WRITERS)
def test_the_same_poses_within_a_micrometre(home, name):
    (episode,) = open_episodes(home / "imports" / name)
    expected = MOTION
    if name.startswith("act"):  # Its files do not hold the setpoint that was in force before their first action.
        steps = [1, *range(1, STEPS)]
        arms = {
            arm: replace(x, setpoint_pose=x.setpoint_pose[steps], setpoint_jaw=x.setpoint_jaw[steps])
            for arm, x in MOTION.arms.items()
        }
        expected = replace(MOTION, arms=arms)
    assert_same_motion(episode, expected, setpoints=name != "jigsaws")
    assert episode.info.has_setpoints == (name != "jigsaws") and episode.info.rate_hz == 30


def test_the_imports_train_and_a_source_replays_in_place(home, tmp_path, run_json, refusal):
    torch.manual_seed(0)
    save_geometry(CompactStereo(CompactSettings()), SIZE, tmp_path / "geometry")
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "imports").symlink_to(home / "imports")
    for tissue in (8, 9):
        files.write_indexed(tmp_path / "data" / f"tissue_{tissue}" / "a", known_motion(tissue))
    small = ["--size", 32, 48, "--model.width", 32, "--model.layers", 1, "--model.heads", 2, "--chunk-s", 0.6]
    policy = ["policy", "--geometry", tmp_path / "geometry", *small, "--steps", 2, "--batch-size", 4, "--rate-hz", 10]
    policy += ["--out", tmp_path / "run"]

    assert "--read.measured" in refusal(train.main, *policy, "--data", home / "sources" / "act-raw")
    copied = replace(MOTION.cameras["right"], frames=MOTION.cameras["left"].frames)
    same_eyes = files.write_act(tmp_path / "same", replace(MOTION, cameras=MOTION.cameras | {"right": copied}))
    assert "sst-data check" in refusal(train.main, *policy, "--data", same_eyes, *files.ACT_FLAGS)

    labels = ["--select", "tissue!=8", "--hold-out", "tissue=9"]
    result = run_json(train.main, *policy, "--data", tmp_path / "data", *labels)
    assert (result["steps"], result["training_episodes"]) == (2, len(WRITERS))
    assert result["held_out"] == [str(tmp_path / "data" / "tissue_9" / "a")]

    replay = ["--robot", "replay", "--policy", tmp_path / "run", "--data", home / "sources" / "act-raw"]
    replay += [*files.ACT_FLAGS, "--read.pose-frame", "ECM"]
    assert run_json(deploy.main, *replay, "--select", "task=act-raw")["stand_still_error_mm"] > 1
    assert "no episode's task is knot" in refusal(deploy.main, *replay, "--select", "task=knot")
