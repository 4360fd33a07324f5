import json
import shutil

import numpy as np
import pytest
from bag_files import write_session
from motion import assert_same_motion, known_motion, stamps_ns

from robot.errors import InputError
from sst.data.episodes import open_episodes

MOTION = known_motion()


def edit(folder, change):
    sidecar = json.loads((folder / "stereo.json").read_text())
    change(sidecar)
    (folder / "stereo.json").write_text(json.dumps(sidecar))


@pytest.mark.parametrize("eyes", ["LR", "RL"])
def test_a_session_gives_the_same_motion(tmp_path, eyes):
    write_session(tmp_path / "session", MOTION, eyes)
    (episode,) = open_episodes(tmp_path)
    assert_same_motion(episode)
    assert episode.info.start_ns == MOTION.info.start_ns and not episode.info.notices


def test_each_start_and_stop_is_an_episode(tmp_path):
    stamps = stamps_ns(MOTION) + 5 * 10**9 * (np.arange(len(MOTION)) >= 10)
    first, second = open_episodes(write_session(tmp_path, MOTION, stamps=stamps))
    assert (len(first), len(second), second.info.start_ns, second.source.name) == (10, 14, stamps[10], "take_001")
    np.testing.assert_allclose(second.arms["PSM1"].setpoint_pose, MOTION.arms["PSM1"].setpoint_pose[10:], atol=1e-9)
    assert np.abs(second.rgb("right", 0).astype(int) - MOTION.rgb("right", 10)).mean() < 10


def test_frames_that_the_recorder_listed_but_did_not_encode_are_paired_by_video_time(tmp_path):
    def double(sidecar):
        frames = []
        for frame in sidecar["frames"]:
            later = {"realtime": {"recorder_reception_ns": frame["cpu"]["realtime"]["left_source_ns"] + 16_000_000}}
            frames += [frame, {"gst": {"pts_ns": frame["gst"]["pts_ns"] + 16_000_000}, "cpu": later}]
        sidecar["frames"] = [frame | {"frame_index": number} for number, frame in enumerate(frames)]
        sidecar["estimated_latency_ms"] = 60

    edit(write_session(tmp_path, MOTION), double)
    (episode,) = open_episodes(tmp_path)
    assert_same_motion(episode)
    assert ["60 ms" in notice.message for notice in episode.info.notices] == [True]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda x: edit(x, lambda s: s.update(frames=s["frames"][:15])), "24 frames, but its sidecar lists 15"),
        (lambda x: edit(x, lambda s: s.update(type="dvrk_data:video_sidecar@2.0.0")), "its type is .*@2.0.0"),
        (lambda x: edit(x, lambda s: s["frames"][3].pop("cpu")), "stereo.json .*'cpu' is missing"),
        (lambda x: edit(x, lambda s: s.update(side_by_side="undefined")), "--read.cameras"),
        (lambda x: (x / "stereo.json").write_text('{"type": '), "stereo.json is not a whole"),
        (lambda x: (x / "stereo.json").unlink(), "has no stereo.json"),
        (lambda x: (x / "stereo.mp4").write_bytes(b""), "stereo.mp4 cannot be read"),
        (lambda x: shutil.rmtree(x / "rosbag"), "0 ROS bags"),
    ],
)
def test_what_a_session_leaves_open_is_refused(tmp_path, damage, cause):
    damage(write_session(tmp_path, MOTION))
    with pytest.raises(InputError, match=cause):
        open_episodes(tmp_path)
