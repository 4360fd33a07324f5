"""Stores an episode as JHU's four recorders, JIGSAWS and ACT do."""

import csv

import av
import cv2
import h5py
import numpy as np
from jhu_folder import POSE, write_episode
from motion import RATE_HZ, stamps_ns

from robot.frames import xyz_xyzw_from_pose

UNITS = ["--read.length-unit", "m", "--read.angle-unit", "rad"]
JIGSAWS_FLAGS = [*UNITS, "--read.measured", "PSM2=kinematics:38-40,41-49,56", "PSM1=kinematics:57-59,60-68,75"]
ACT_FLAGS = [
    *UNITS,
    *("--read.quaternion", "xyzw", "--read.rate-hz", str(RATE_HZ)),
    *("--read.measured", "PSM1=observations/qpos:0-2,3-6,7", "PSM2=observations/qpos:8-10,11-14,15"),
    *("--read.setpoint", "PSM1=action:0-2,3-6,7", "PSM2=action:8-10,11-14,15"),
]


def jhu_columns(episode):
    columns = {"timestamp": stamps_ns(episode).tolist()}
    for name, arm in episode.arms.items():
        prefix = name.lower()
        for part, poses in (("pose", arm.measured_pose), ("sp", arm.setpoint_pose)):
            names = [f"{prefix}_{part}.{axis}" for axis in POSE]
            columns |= dict(zip(names, xyz_xyzw_from_pose(poses).T.tolist(), strict=True))
        columns |= {f"{prefix}_jaw": arm.measured_jaw.tolist(), f"{prefix}_jaw_sp": arm.setpoint_jaw.tolist()}
    return columns


def write_table(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def write_indexed(folder, episode, columns=None):
    pairs = zip(episode.cameras["left"].frames, episode.cameras["right"].frames, strict=True)
    return write_episode(folder, columns or jhu_columns(episode), pairs)


def write_stamped(folder, episode, columns=None):
    """The right eye's stamps are 3 ms late."""
    write_table(folder / "ee_csv.csv", columns or jhu_columns(episode))
    for eye, prefix, late in (("left", "frame", 0), ("right", "", 3_000_000)):
        (folder / f"{eye}_img_dir").mkdir()
        for stamp, jpeg in zip(stamps_ns(episode), episode.cameras[eye].frames, strict=True):
            (folder / f"{eye}_img_dir" / f"{prefix}{stamp + late}_{eye}.jpg").write_bytes(jpeg)
    return folder


def row_per_image_columns(episode):
    """The right eye's row is written first, and holds the motion of another moment."""
    columns = {
        name: [x for pair in zip(values[:1] + values, values, strict=False) for x in pair]
        for name, values in jhu_columns(episode).items()
    }
    columns["timestamp"] = [int(stamp) + late for stamp in stamps_ns(episode) for late in (3_000_000, 0)]
    return columns | {"camera_source": ["right", "left"] * len(episode)}


def write_row_per_image(folder, episode):
    return write_stamped(folder, episode, row_per_image_columns(episode))


def write_long_video(folder, episode, start="20240101-120000-000000", end="20240101-120130-500000"):
    write_table(folder / f"ee_csv_{end}.csv", jhu_columns(episode))
    for eye in ("left", "right"):
        write_video(folder / f"endoscope_{eye}_{start}.mp4", episode, eye)
    return folder


def write_video(path, episode, eye, surplus=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", RATE_HZ, options={"qmax": "2"})
        encoder = stream.codec_context
        encoder.height, encoder.width = episode.rgb(eye, 0).shape[:2]
        for step in [*range(len(episode)), *[0] * surplus]:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(episode.rgb(eye, step), format="rgb24")))
        container.mux(stream.encode())


def write_jigsaws(task, episode, trial="Knot_Tying_B001", surplus=3):
    rows = np.full((len(episode), 76), 0.5)
    for first, name in ((38, "PSM2"), (57, "PSM1")):
        arm = episode.arms[name]
        rows[:, first : first + 3] = arm.measured_pose[:, :3, 3]
        rows[:, first + 3 : first + 12] = arm.measured_pose[:, :3, :3].reshape(-1, 9)
        rows[:, first + 18] = arm.measured_jaw
    for folder in ("kinematics/AllGestures", "transcriptions"):
        (task / folder).mkdir(parents=True, exist_ok=True)
    np.savetxt(task / "kinematics/AllGestures" / f"{trial}.txt", rows, "%13.8f")
    (task / "transcriptions" / f"{trial}.txt").write_text("2 9 G12 \n10 20 G13 \n")
    with (task / "meta_file_Knot_Tying.txt").open("a") as file:
        file.write(f"{trial}\t\tN\t13\t2\t2\t2\t2\t2\t3\n")
    for number, eye in enumerate(("left", "right"), 1):
        write_video(task / "video" / f"{trial}_capture{number}.avi", episode, eye, surplus)
    return task


def write_act(folder, episode, compress=False):
    """Row t's action is sent after its observation, so it is the setpoint of step t + 1."""

    def vector(side):
        parts = [(vars(arm)[f"{side}_pose"], vars(arm)[f"{side}_jaw"]) for arm in episode.arms.values()]
        return np.column_stack([x for pose, jaw in parts for x in (xyz_xyzw_from_pose(pose), jaw)]).astype("f4")

    folder.mkdir(parents=True, exist_ok=True)
    with h5py.File(folder / "episode_0.hdf5", "w") as file:
        file.attrs.update(sim=False, compress=compress)
        file["observations/qpos"] = vector("measured")
        file["action"] = vector("setpoint")[[*range(1, len(episode)), -1]]
        lengths = []
        for eye in ("right", "left"):
            images = [episode.rgb(eye, step) for step in range(len(episode))]
            if compress:
                images = [cv2.imencode(".jpg", rgb)[1].ravel() for rgb in images]
                lengths.append([len(jpeg) for jpeg in images])
                images = [np.pad(jpeg, (0, max(lengths[-1]) - len(jpeg))) for jpeg in images]
            file[f"observations/images/{eye}"] = np.array(images)
        if compress:
            file["compress_len"] = np.array(lengths, "f4")
    return folder / "episode_0.hdf5"
