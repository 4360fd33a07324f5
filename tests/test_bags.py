import json
import pickle
import random
import tracemalloc

import cv2
import numpy as np
import pytest
import yaml
from bag_files import (
    DELAY_NS,
    EYES,
    JOINTS,
    arm_messages,
    info_messages,
    joint_messages,
    jpeg_messages,
    pose_messages,
    raw_messages,
    write_bag,
    write_messages,
)
from motion import SIZE, STEPS, assert_same_motion, known_motion, stamps_ns
from rosbags import rosbag1, rosbag2
from scipy.spatial.transform import Rotation

from robot.episode_notices import BLOCKING
from robot.errors import InputError
from sst.cli import data, train
from sst.data.episodes import open_episodes
from sst.data.reading import ReadSettings

MOTION = known_motion()
STAMPS, ARMS, JPEGS = stamps_ns(MOTION), arm_messages(MOTION), jpeg_messages(MOTION)
STORAGES = ["bag", "mcap", "db3"]


def read(path, **settings):
    (episode,) = open_episodes(path, settings=ReadSettings(**settings), tolerate=BLOCKING)
    return episode


def kinds(episode):
    return {notice.kind for notice in episode.info.notices}


@pytest.fixture
def bag(tmp_path):
    """Writes messages and reads them."""

    def write(messages, storage="bag", **settings):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}{'.bag' if storage == 'bag' else ''}"
        return read(write_messages(path, messages, storage), **settings)

    return write


@pytest.mark.parametrize(
    ("release", "storage", "compression"),
    [
        ("1.x", "bag", "BZ2"),
        ("2.0", "bag", "LZ4"),
        ("2.2", "bag", None),
        *(("2.2", "mcap", compression) for compression in (None, "STORAGE", "FILE", "MESSAGE")),
        *(("2.2", "db3", compression) for compression in (None, "FILE", "MESSAGE")),
    ],
)
def test_every_release_and_storage_gives_the_same_motion(tmp_path, release, storage, compression):
    path = tmp_path / "trial #1, 50%25?" / ("a.bag" if storage == "bag" else "a")
    write_bag(tmp_path / "plain" / path.name, MOTION, release, storage, compression=compression)
    (tmp_path / "plain").rename(path.parent)
    before = sorted(tmp_path.rglob("*"))
    episode = read(tmp_path)
    assert_same_motion(episode)
    assert (episode.source, episode.info.pose_frame, episode.info.start_ns) == (path, "ECM", MOTION.info.start_ns)
    assert not episode.info.notices and episode.info.has_setpoints
    np.testing.assert_allclose(episode.arms["PSM2"].joints, MOTION.arms["PSM2"].joints)
    assert list(pickle.loads(pickle.dumps(episode.cameras["right"].frames))) == MOTION.cameras["right"].frames
    assert sorted(tmp_path.rglob("*")) == before
    if storage != "bag":
        assert_same_motion(read(next(path.glob(f"*.{storage}*"))))


def test_import_keeps_the_motion_and_the_jpeg_frames(tmp_path, run_json):
    write_bag(tmp_path / "bags" / "a", MOTION, storage="mcap")
    run_json(data.main, "import", tmp_path / "bags", "--out", tmp_path / "demos", "--workers", 1)
    episode = read(tmp_path / "demos")
    assert_same_motion(episode)
    assert list(episode.cameras["left"].frames) == MOTION.cameras["left"].frames


@pytest.mark.parametrize("storage", ["mcap", "db3"])
def test_split_files_are_one_episode_in_the_listed_order(tmp_path, storage):
    whole = write_bag(tmp_path / "whole", MOTION, storage=storage)
    names = [f"whole_{number}.{storage}" for number in (9, 10, 11)]
    for name, stamps in zip(names, np.array_split(STAMPS, 3), strict=True):
        part = write_messages(tmp_path / name[:-4], [x for x in ARMS + JPEGS if x.at_ns in stamps], storage)
        next(part.glob(f"*.{storage}")).rename(whole / name)
    metadata = yaml.safe_load((whole / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["relative_file_paths"] = [f"whole/{name}" for name in names]
    (whole / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert_same_motion(read(whole))
    assert list(read(whole).cameras["left"].frames) == MOTION.cameras["left"].frames
    (whole / names[1]).unlink()
    with pytest.raises(InputError, match=f"lacks {names[1]}"):
        read(whole)


def test_early_1x_has_unstamped_poses_and_the_jaw_among_the_joints(bag):
    arm, messages = MOTION.arms["PSM1"], []
    for side, poses, jaws in (
        ("current", arm.measured_pose, arm.measured_jaw),
        ("desired", arm.setpoint_pose, arm.setpoint_jaw),
    ):
        messages += pose_messages(f"/dvrk/PSM1/position_cartesian_{side}", STAMPS - DELAY_NS, poses, kind="Pose")
        joints = np.column_stack([arm.joints, jaws])
        messages += joint_messages(f"/dvrk/PSM1/state_joint_{side}", STAMPS, joints, [*JOINTS, "jaw"])
    episode = bag(messages + JPEGS)
    assert_same_motion(episode, known_motion(arms=("PSM1",)))
    assert kinds(episode) == {"unstamped", "no-pose-frame"}


def test_psm3_in_a_namespace_with_the_endoscope_a_wrist_camera_and_decoys(bag):
    motion, other = known_motion(arms=("PSM3",)), MOTION.arms["PSM1"].measured_pose
    messages = [x._replace(topic=f"/lab/robot{x.topic}") for x in arm_messages(motion)]
    for topic in ("/lab/robot/ECM", "/SUJ/PSM3", "/SUJ/ECM", "/lab/robot/PSM3/local", "/MTML_PSM2", "/MTMR"):
        messages += pose_messages(f"{topic}/measured_cp", STAMPS, other, "Cart")
    episode = bag(messages + JPEGS + jpeg_messages(MOTION, {"left": "/PSM3/endoscope_img/compressed"}))
    assert_same_motion(episode, motion)
    np.testing.assert_allclose(episode.endoscope_pose, other, atol=1e-9)
    assert (sorted(episode.cameras), episode.info.pose_frame) == (["left", "right", "wrist_psm3"], "ECM")
    with pytest.raises(InputError, match="more than one PSM3: under /PSM3/ and /lab/robot/PSM3/"):
        bag(messages + arm_messages(motion))


def test_zero_repeated_and_late_stamps_and_invalid_values_are_repaired_and_reported(bag):
    wrong = pose_messages("/PSM1/measured_cp", STAMPS[:3] + 5, MOTION.arms["PSM2"].measured_pose[:3], "")
    nowhere = {"pose": {"position": dict.fromkeys("xyz", 0.0), "orientation": dict.fromkeys("xyzw", 0.0)}}
    extra = [wrong[0]._replace(stamp_ns=0, frame_id="stale"), wrong[1]._replace(fields=nowhere), JPEGS[3], JPEGS[3]]
    extra += joint_messages("/PSM1/jaw/measured_js", STAMPS[4:5] + 5, [np.zeros(0)], [])
    late = [x._replace(at_ns=x.at_ns + 40_000_000) if x.at_ns == STAMPS[12] else x for x in ARMS + JPEGS]
    for storage in STORAGES:
        episode = bag(late + extra, storage)
        assert_same_motion(episode)
        assert list(episode.cameras["left"].frames) == MOTION.cameras["left"].frames
        assert kinds(episode) == {"invalid-samples", "stamps-repeat", "stamps-step-back"}


def test_an_arm_that_is_never_valid_is_left_out_but_unstamped_images_are_kept(bag):
    arms = [x._replace(stamp_ns=0) if "PSM2" in x.topic else x for x in ARMS]
    episode = bag(arms + [x._replace(stamp_ns=0, at_ns=x.at_ns - DELAY_NS) for x in JPEGS])
    assert_same_motion(episode, known_motion(arms=("PSM1",)))
    assert {"arm-left-out", "unstamped"} <= kinds(episode)


def test_poses_in_several_frames_are_refused(bag):
    own = [x._replace(frame_id=f"{x.topic[1:5]}_base") for x in ARMS]
    with pytest.raises(InputError, match=r"/PSM2/measured_cp in PSM2_base.*--read\.arms.*--read\.pose-frame"):
        bag(own)
    assert bag(own, arms=("PSM2",)).info.pose_frame == "PSM2_base"
    assert bag(own, pose_frame="bases").info.pose_frame == "bases"
    with pytest.raises(InputError, match="changes between the frames Cart and ECM"):
        bag([x._replace(frame_id="Cart") if x.at_ns > STAMPS[9] else x for x in ARMS])


@pytest.mark.parametrize(
    "topics",
    [
        ("/cam0/image_raw", "/cam1/image_raw"),
        ("/a/left/image_raw", "/a/right/image_rect"),
        ("/a/left/image_raw", "/a/right/image_raw", "/a/left/image_rect", "/a/right/image_rect"),
        ("/wrist_left/image_raw", "/wrist_right/image_raw"),
    ],
)
def test_ambiguous_image_topics_stop_until_they_are_named(bag, topics):
    messages = ARMS + [x for i, t in enumerate(topics) for x in jpeg_messages(MOTION, {("left", "right")[i % 2]: t})]
    with pytest.raises(InputError, match=rf"--read\.cameras left=NAME right=NAME, from: .*{topics[1]}"):
        bag(messages)
    assert_same_motion(bag(messages, cameras=(f"left={topics[0]}", f"right={topics[1]}")))


def test_a_topic_and_its_compressed_copy_are_one_camera(bag):
    raw = [x for eye, topic in EYES.items() for x in _raw(eye, topic.removesuffix("/compressed"))]
    assert list(bag(ARMS + raw + JPEGS).cameras["left"].frames) == MOTION.cameras["left"].frames
    assert_same_motion(bag(ARMS + raw + JPEGS[::2]))


def _raw(eye, topic):
    return raw_messages(topic, STAMPS, [MOTION.rgb(eye, step) for step in range(STEPS)], "rgb8")


def _encoded(rgb, encoding):
    if encoding.startswith("bayer"):
        channels = np.tile(np.reshape(["rgb".index(x) for x in encoding[6:10]], (2, 2)), np.array(rgb.shape[:2]) // 2)
        return np.take_along_axis(rgb, channels[..., None], 2)
    if "yu" in encoding or encoding == "uyvy":
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUY2 if "yuy" in encoding else cv2.COLOR_RGB2YUV_UYVY)
    order = {"rgb": [0, 1, 2], "bgr": [2, 1, 0], "rgba": [0, 1, 2, 0], "bgra": [2, 1, 0, 0], "mono": [0], "8UC": [0]}
    pixels = np.ascontiguousarray(rgb[..., order[encoding.rstrip("168")]])
    return (pixels.astype("<u2") << 8).view(np.uint8) if encoding.endswith("16") else pixels


ENCODINGS = "rgb8 bgr8 rgba8 bgra8 mono8 8UC1 mono16 rgb16 bgr16 yuv422 uyvy yuv422_yuy2 yuyv"


@pytest.mark.parametrize("encoding", ENCODINGS.split() + [f"bayer_{x}8" for x in ("rggb", "bggr", "gbrg", "grbg")])
def test_raw_encodings_with_padded_rows(bag, encoding):
    rgb = np.linspace((200, 90, 20), (140, 120, 60), 16 * 24).reshape(16, 24, 3).astype(np.uint8)
    images = raw_messages("/left/image_raw", STAMPS[:2], [_encoded(rgb, encoding)] * 2, encoding, padding=5)
    found = bag([x for x in ARMS if x.at_ns <= STAMPS[1]] + images).rgb("left", 1)
    assert np.abs(found.astype(int) - (rgb[..., :1] if encoding[0] in "m8" else rgb)).max() <= 8


def test_images_that_cannot_be_read_are_refused_at_once(bag):
    with pytest.raises(InputError, match="/left/image is encoded as 8UC3"):
        bag(ARMS + raw_messages("/left/image", STAMPS, np.zeros((STEPS, 4, 4, 3), np.uint8), "8UC3"))
    with pytest.raises(InputError, match="neither JPEG nor PNG"):
        bag(ARMS + [x._replace(fields={"format": "h264", "data": np.arange(9, dtype=np.uint8)}) for x in JPEGS])


@pytest.mark.parametrize("storage", ["bag", "mcap"])
def test_camera_info_is_the_calibration_of_raw_or_of_rectified_images(bag, storage):
    size, turn = (2 * SIZE[0], 2 * SIZE[1]), Rotation.from_rotvec((0.002, 0.03, 0.001)).as_matrix()
    k, d, t = np.array([[180, 0, 95.5], [0, 182, 63.5], [0, 0, 1]]), np.array([-0.2, 0.05, 0, 0, 0]), [-0.005, 1e-4, 0]
    r1, r2, p1, p2, *_ = cv2.stereoRectify(k, d, k, d, size[::-1], turn, np.array(t)[:, None])

    def recorded(image, left=(k, d, r1, p1), right=(k, d, r2, p2)):
        messages = jpeg_messages(MOTION, {eye: f"/rig/{eye}/{image}/compressed" for eye in EYES})
        for eye, matrices in (("left", left), ("right", right)):
            messages += info_messages(f"/rig/{eye}/camera_info", STAMPS[:2], size, *matrices)
        return bag(ARMS + messages, storage)

    raw, rectified = recorded("image_raw").info.calibration, recorded("image_rect_color").info.calibration
    np.testing.assert_allclose(raw.right_from_left[:3], np.column_stack([turn, t]), atol=1e-9)
    np.testing.assert_allclose(raw.left.matrix, [[90, 0, 47.5], [0, 91, 31.5], [0, 0, 1]])
    np.testing.assert_allclose(raw.right.distortion, d)
    np.testing.assert_allclose(rectified.right_from_left[:3], np.column_stack([np.eye(3), [-0.005, 0, 0]]), atol=2e-6)
    assert rectified.left.matrix[0, 0] == pytest.approx(p1[0, 0] / 2) and not rectified.right.distortion.any()

    blank = (0 * k, [], 0 * k, 0 * p1)
    uncalibrated = recorded("image_raw", blank, blank)
    assert uncalibrated.info.calibration is None and not uncalibrated.info.notices
    for eyes, cause in (
        ({"left": (k, d, r2, p2), "right": (k, d, r1, p1)}, "swapped"),
        ({"right": blank}, "right eye has none"),
        ({"right": (k, d, r2, p2 * [1, 1, 1, 40])}, "camera_info left, camera_info right cannot be used"),
    ):
        info = recorded("image_raw", **eyes).info
        assert info.calibration is None and cause in info.notices[0].message


@pytest.mark.parametrize("storage", STORAGES)
def test_frames_stay_on_disk_and_are_read_once_in_order_or_singly_in_any(tmp_path, monkeypatch, storage):
    count, arm = 200, MOTION.arms["PSM1"]
    stamps = STAMPS[0] + np.arange(count) * 33_000_000
    padded = [MOTION.cameras["left"].frames[0] + bytes([n]) * 60_000 for n in range(count)]
    messages = pose_messages("/PSM1/measured_cp", stamps[[0, -1]], arm.measured_pose[:2])
    for topic in EYES.values():
        for at, jpeg in zip(stamps.tolist(), padded, strict=True):
            fields = {"format": "jpeg", "data": np.frombuffer(jpeg, np.uint8)}
            messages.append(JPEGS[0]._replace(topic=topic, at_ns=at, stamp_ns=at, fields=fields))
    path = write_messages(tmp_path / ("a.bag" if storage == "bag" else "a"), messages, storage)
    read(write_bag(tmp_path / f"warm{path.suffix}", MOTION, storage=storage))
    tracemalloc.start()
    left, right = (read(path).cameras[eye].frames for eye in EYES)
    reader, seeks = rosbag1.Reader if storage == "bag" else rosbag2.Reader, []
    monkeypatch.setattr(reader, "messages", lambda *words, real=reader.messages: seeks.append(1) or real(*words))
    assert all(left[n] == right[n] == padded[n] for n in range(count))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(seeks) <= 2 and peak < 10e6  # The images are 25 MB.
    assert all(left[n] == padded[n] for n in random.Random(0).sample(range(count), 20))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("share", [0, 0.02, 0.6, 0.995])
def test_a_truncated_bag_is_refused(tmp_path, storage, share):
    path = write_bag(tmp_path / ("a.bag" if storage == "bag" else "a"), MOTION, storage=storage)
    file = path if storage == "bag" else next(path.glob(f"*.{storage}"))
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(InputError, match=f"{file.name} is cut short, unindexed or damaged"):
        read(path)


def test_the_bag_of_a_killed_recorder_is_refused_with_its_remedy(tmp_path, refusal):
    whole = write_bag(tmp_path / "a.bag", MOTION).read_bytes()
    at = whole.index(b"index_pos=") + 10
    (tmp_path / "b.bag.active").write_bytes(whole[:at] + bytes(8) + whole[at + 8 :])
    message = refusal(train.main, "policy", "--data", tmp_path, "--out", tmp_path / "run")
    assert "b.bag.active" in message and "not indexed" in message and "rosbag reindex" in message

    folder = write_bag(tmp_path / "c", MOTION, storage="db3")
    (folder / "c.db3-wal").write_bytes(b"log")
    with pytest.raises(InputError, match=r"still in c\.db3-wal"):
        read(folder)
    (folder / "metadata.yaml").write_text("")
    with pytest.raises(InputError, match="ros2 bag reindex"):
        read(folder)


def test_the_real_bag_is_read_but_has_nothing_to_train_on(samples, refusal, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = samples / "rosbag" / "pitch_exp_traj_01_test_cropped.bag"
    episode = read(path)
    arm = episode.arms["PSM2"]
    assert {"no-images", "no-jaw"} <= kinds(episode)
    assert (list(episode.arms), episode.info.pose_frame, round(episode.time[-1])) == (["PSM2"], "ECM", 34)
    apart = np.linalg.norm((arm.measured_pose - arm.setpoint_pose)[:, :3, 3], axis=1)
    assert np.median(apart) == pytest.approx(0.0035, abs=2e-4)
    assert np.abs(np.diff(arm.measured_pose, axis=0)).max() < 0.1  # Though its quaternion changes sign 29 times.
    message = refusal(train.main, "policy", "--data", path, "--out", tmp_path / "run")
    assert path.name in message and "no images" in message and "no jaw" in message
    with pytest.raises(SystemExit, match="1"):
        data.main(["check", str(path), "--json"])
    assert {"no-images", "no-jaw"} <= {finding["kind"] for finding in json.loads(capsys.readouterr().out)["findings"]}


@pytest.mark.parametrize("name", ["ros2_mcap_talker", "ros2_sqlite3_talker"])
def test_a_bag_of_something_else_is_refused(samples, name):
    with pytest.raises(InputError, match=rf"{name} is a ROS bag, but holds no dVRK arm's poses.*/rosout, /topic"):
        read(samples / "rosbag" / name)
