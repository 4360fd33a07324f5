"""Builds folders in JHU's SRT layout, from real poses and frames or from made-up ones."""

import csv

import cv2
import numpy as np
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

RATE_HZ = 30
START_NS = 1_700_000_000_123_456_789
POSE = [f"position.{axis}" for axis in "xyz"] + [f"orientation.{axis}" for axis in "xyzw"]


def build_jhu_folder(folder, samples, episodes=3, seconds=4.0):
    """Consecutive stretches of the real bag's PSM2 motion (34 s in all), with real 640x480 in-vivo frames.

    The bag has no jaw and no images, so the jaw is made up and the frames have nothing to do with the motion.
    """
    topics = _read_bag(samples / "rosbag" / "pitch_exp_traj_01_test_cropped.bag")
    stereo = samples / "stereo" / "invivo_seq6"
    pairs = [[_jpeg(cv2.imread(str(stereo / eye / f"{n}.png"))) for eye in ("left", "right")] for n in (1, 501)]
    rows = round(seconds * RATE_HZ)
    pose_stamps = topics["measured_cp"][0]
    first = max(stamps[0] for stamps, _ in topics.values())
    assert first + episodes * seconds * 1e9 < pose_stamps[-1], "the bag is too short"
    for episode in range(episodes):
        ticks = first + (episode * rows + np.arange(rows)) * 10**9 // RATE_HZ
        newest = {
            name: values[np.searchsorted(stamps, ticks, "right") - 1] for name, (stamps, values) in topics.items()
        }
        frames = [pairs[(episode + 2 * row // rows) % 2] for row in range(rows)]
        write_episode(_episode_folder(folder, episode), _columns(ticks, {"psm2": newest}), frames)
    return folder


def build_made_up_jhu_folder(folder, episodes=3, seconds=2.0, arms=("psm1", "psm2"), size=(72, 128)):
    """Smooth made-up motion, with quaternion sign flips, and random textures. Needs no samples."""
    for episode in range(episodes):
        rows = round(seconds * RATE_HZ)
        columns, frames = made_up_columns(rows, arms, seed=episode), made_up_frames(rows, size, seed=episode)
        write_episode(_episode_folder(folder, episode), columns, frames)
    return folder


def made_up_columns(rows, arms=("psm1", "psm2"), seed=0):
    random = np.random.default_rng(seed)
    time = np.arange(rows)[:, None] / RATE_HZ

    def poses(time, phase):
        position = (0, 0, 0.08) + 0.01 * np.sin(time + phase[:3])
        quaternion = Rotation.from_rotvec((0, 2.5, 0) + 0.3 * np.sin(time + phase[3:])).as_quat()
        return np.hstack([position, quaternion * random.choice([-1, 1], (rows, 1))])

    motion = {}
    for arm in arms:
        phase = random.uniform(0, 6, 6)
        joints = 0.1 + 0.05 * np.sin(time + phase)
        motion[arm] = {
            "measured_cp": poses(time - 0.1, phase),
            "setpoint_cp": poses(time, phase),
            "measured_js": joints,
            "setpoint_js": joints,
        }
    return _columns(START_NS + seed * 10**11 + np.arange(rows) * 10**9 // RATE_HZ, motion)


def made_up_frames(count, size=(72, 128), seed=0):
    height, width = size
    texture = np.random.default_rng(seed).integers(0, 256, (height // 4, width // 4, 3), np.uint8)
    texture = cv2.resize(texture, (width, height))
    return [[_jpeg(np.roll(texture, i - shift, axis=1)) for shift in (0, width // 16)] for i in range(count)]


def write_episode(folder, columns, frames, delimiter=","):
    """`columns` maps names to values; `frames` holds a (left, right) pair of JPEGs for each frame."""
    for name in ("left_img_dir", "right_img_dir", "endo_psm1", "endo_psm2"):
        (folder / name).mkdir(parents=True)
    for i, pair in enumerate(frames):
        for eye, jpeg in zip(("left", "right"), pair, strict=True):
            (folder / f"{eye}_img_dir" / f"frame{i:06d}_{eye}.jpg").write_bytes(jpeg)
    with (folder / "ee_csv.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([columns, *zip(*columns.values(), strict=True)])
    return folder


def _episode_folder(folder, episode):
    return folder / "tissue_1" / "1_needle_pickup" / f"20240101-1200{episode:02d}-000000"


def _columns(stamps, motion):
    rows = len(stamps)
    still = np.tile([0, 0, 0.1, 0, 0, 0, 1], (rows, 1))
    jaw = 0.3 + 0.6 * np.cos(np.arange(rows) / RATE_HZ)
    columns = {"timestamp": stamps.tolist()}

    def add(template, names, values):
        columns.update({template.format(name): column.tolist() for name, column in zip(names, values.T, strict=True)})

    for arm, topics in motion.items():
        add(arm + "_pose.{}", POSE, topics["measured_cp"])
        add(arm + "_sp.{}", POSE, topics["setpoint_cp"])
        add(arm + "_{}", ("jaw", "jaw_sp"), np.column_stack([jaw.clip(0), jaw]))
        add(arm + "_rcm_pose.{}", POSE, still)
    for name in ("ecm_pose", "ecm_rcm_pose", "suj1_pose"):
        add(name + ".{}", POSE, still)
    for arm, topics in motion.items():
        add(arm + "_js[{}]", range(6), topics["measured_js"])
        add(arm + "_set_js[{}]", range(6), topics["setpoint_js"])
    return columns


def _jpeg(bgr):
    return cv2.imencode(".jpg", bgr)[1].tobytes()


def _read_bag(path):
    """Each topic's reception stamps and values, with the quaternions' signs as recorded."""
    topics = {name: [] for name in ("measured_cp", "setpoint_cp", "measured_js", "setpoint_js")}
    with AnyReader([path]) as bag:
        connections = [c for c in bag.connections if c.topic.removeprefix("/PSM2/") in topics]
        for connection, stamp, data in bag.messages(connections):
            message = bag.deserialize(data, connection.msgtype)
            if connection.topic.endswith("_cp"):
                p, q = message.pose.position, message.pose.orientation
                values = (p.x, p.y, p.z, q.x, q.y, q.z, q.w)
            else:
                values = message.position[:6]
            topics[connection.topic.removeprefix("/PSM2/")].append((stamp, values))
    return {name: [np.array(column) for column in zip(*rows, strict=True)] for name, rows in topics.items()}
