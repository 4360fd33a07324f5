"""Writes episodes as LeRobot datasets, v2.1 and v3.0, in the layouts of Open-H's dVRK sites."""

import json

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from motion import RATE_HZ
from scipy.spatial.transform import Rotation

IMAGES = "observation.images."
AXES = [f"position.{axis}" for axis in "xyz"] + [f"orientation.{axis}" for axis in "xyzw"]
SI = ["--read.length-unit", "m", "--read.angle-unit", "rad"]


def arm(episode, name, side, rotation="xyzw"):
    """(T, 8) or, with Euler angles, (T, 7): position, rotation, jaw."""
    pose, jaw = (getattr(episode.arms[name], f"{side}_{part}") for part in ("pose", "jaw"))
    turn = Rotation.from_matrix(pose[:, :3, :3])
    numbers = turn.as_euler("xyz") if rotation == "euler" else turn.as_quat(scalar_first=rotation == "wxyz")
    return np.column_stack([pose[:, :3, 3], numbers, jaw])


def both(episode, side, rotation="xyzw"):
    return np.hstack([arm(episode, name, side, rotation) for name in episode.arms])


def jhu(episode):
    """Each site gives {feature: (values, names)} and {stream: the episode's camera}."""
    features = {}
    for key, side, pose, jaw in (
        ("observation.state", "measured", "pose", "jaw"),
        ("action", "setpoint", "sp", "jaw_sp"),
    ):
        names = [f"{x.lower()}_{part}" for x in episode.arms for part in [*(f"{pose}.{a}" for a in AXES), jaw]]
        features[key] = (both(episode, side), [names])
    return features, {"endoscope.left": "left", "endoscope.right": "right"}


def obuda(episode):
    ecm = np.tile([0, 0, 0.1, 0, 0, 0, 1], (len(episode), 1))
    sides = {"observation.state": "measured", "action": "setpoint"}
    streams = {"endoscope.left": "left", "endoscope.right": "right", "wrist.left": "right", "wrist.right": "left"}
    return {key: (np.hstack([both(episode, side), ecm]), None) for key, side in sides.items()}, streams


def hamlyn(episode):
    features = {
        f"observation.state.{side}_arm_cartesian": (arm(episode, name, "measured", "wxyz"), None)
        for side, name in (("left", "PSM1"), ("right", "PSM2"))
    }
    features["action.cartesian_absolute"] = (both(episode, "setpoint", "wxyz"), None)
    return features, {"color": "left", "depth": "right"}


def stanford(episode):
    def jaw_first(name, side):
        return np.roll(arm(episode, name, side, "euler"), 1, axis=1)

    state = np.hstack([x for name, track in episode.arms.items() for x in (track.joints, jaw_first(name, "measured"))])
    action = np.hstack([jaw_first(name, "setpoint") for name in episode.arms])
    return {"observation.state": (state, None), "action": (action, None)}, {
        "camera_left": "left",
        "camera_right": "right",
    }


def berkeley(episode):
    state = both(episode, "measured")
    features = {
        "observation.state": (_joints_and_jaws(episode), None),
        "observation.cartesian_state": (state, None),
        "action.cartesian_state": (np.vstack([state[1:], state[-1:]]), None),
    }
    return features, {"left": "left", "right": "right"}


def ucsd(episode, size=28):
    first, second = (arm(episode, name, "measured", "wxyz") for name in episode.arms)
    state, (jaws, start) = np.zeros((len(episode), size)), {28: ([6, 13], 14), 62: ([18, 38], 40)}[size]
    state[:, jaws] = np.column_stack([first[:, 7], second[:, 7]])
    state[:, start : start + 14] = np.hstack([first[:, :7], second[:, :7]])
    parts = ["x", "y", "z", "qw", "qx", "qy", "qz", "gripper"]
    names = [f"dPSM_{tool}_{part}" for tool in ("RETRACTION", "CUTTER") for part in parts]
    deltas = np.tile([1e-4, 0, 0, 1, 0, 0, 0, 0], (len(episode), 2))
    return {"observation.state": (state, None), "action": (deltas, names)}, {"left": "left", "right": "right"}


def turin(episode):
    joints = np.hstack([track.joints for track in episode.arms.values()])
    poses = np.hstack([arm(episode, name, "measured")[:, :7] for name in episode.arms])
    return {"observation.state": (joints, None), "action": (poses, None)}, jhu(episode)[1]


def lscr(episode):
    """A feature for each number."""
    features = {}
    for name in episode.arms:
        keys = [f"observation.cartesian_state.{name.lower()}.pose.{axis}" for axis in AXES]
        keys.append(f"observation.state.{name.lower()}.gripper")
        features |= {key: (x[:, None], None) for key, x in zip(keys, arm(episode, name, "measured").T, strict=True)}
    return features, {"endoscope_left": "left", "endoscope_right": "right"}


def _joints_and_jaws(episode):
    return np.column_stack([x for track in episode.arms.values() for x in (track.joints, track.measured_jaw)])


def write_lerobot(root, episodes, version="v2.1", site=jhu, stamps=None, **info):
    """v3.0 joins all the episodes in one table and one video a camera. `stamps` gives an episode's timestamps."""
    tasks = list(dict.fromkeys(episode.info.task for episode in episodes))
    tables, rows, start = [], [], 0
    for index, episode in enumerate(episodes):
        features, streams = site(episode)
        steps = np.arange(len(episode))
        columns = {
            key: x.astype("f4").ravel() if x.shape[1] == 1 else list(x.astype("f4")) for key, (x, _) in features.items()
        }
        columns["timestamp"] = stamps(episode) if stamps else (steps / RATE_HZ).astype("f4")
        columns |= {"frame_index": steps, "episode_index": 0 * steps + index, "index": start + steps}
        tables.append(pa.table(columns | {"task_index": 0 * steps + tasks.index(episode.info.task)}))
        rows.append({"episode_index": index, "tasks": [episode.info.task], "length": len(episode)})
        if version == "v3.0":
            rows[-1] |= {"data/chunk_index": 0, "data/file_index": 0}
            span = {"from_timestamp": start / RATE_HZ, "to_timestamp": (start + len(episode)) / RATE_HZ}
            for stream in streams:
                place = span | {"chunk_index": 0, "file_index": 0}
                rows[-1] |= {f"videos/{IMAGES}{stream}/{name}": value for name, value in place.items()}
        start += len(episode)

    def new(name):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        return root / name

    if version == "v3.0":
        file = "chunk-{chunk_index:03d}/file-{file_index:03d}"
        paths = {"data_path": f"data/{file}.parquet", "video_path": f"videos/{{video_key}}/{file}.mp4"}
        groups = [({"chunk_index": 0, "file_index": 0}, episodes, pa.concat_tables(tables))]
        pq.write_table(pa.Table.from_pylist(rows), new("meta/episodes/chunk-000/file-000.parquet"))
        pq.write_table(
            pa.table({"task_index": range(len(tasks)), "__index_level_0__": tasks}), new("meta/tasks.parquet")
        )
    else:
        chunk, file = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
        paths = {"data_path": f"data/{chunk}/{file}.parquet", "video_path": f"videos/{chunk}/{{video_key}}/{file}.mp4"}
        groups = [({"episode_chunk": 0, "episode_index": i}, [x], tables[i]) for i, x in enumerate(episodes)]
        new("meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        new("meta/tasks.jsonl").write_text(
            "".join(json.dumps({"task_index": i, "task": x}) + "\n" for i, x in enumerate(tasks))
        )
    for place, group, table in groups:
        pq.write_table(table, new(paths["data_path"].format(**place)))
        for stream, camera in streams.items():
            frames = [episode.rgb(camera, step) for episode in group for step in range(len(episode))]
            write_video(new(paths["video_path"].format(video_key=IMAGES + stream, **place)), frames)
    described = {
        key: {"dtype": "float32", "shape": [x.shape[1]], "names": names} for key, (x, names) in features.items()
    }
    described |= {IMAGES + stream: {"dtype": "video", "shape": frames[0].shape} for stream in streams}
    about = {"codebase_version": version, "robot_type": "dvrk", "fps": RATE_HZ, "chunks_size": 1000}
    new("meta/info.json").write_text(json.dumps(about | paths | {"features": described} | info, indent=4))
    return root


def write_video(path, frames):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libx264", RATE_HZ, {"crf": "14", "preset": "superfast", "g": "7", "threads": "1"}
        )
        encoder = stream.codec_context
        encoder.height, encoder.width, _ = frames[0].shape
        for rgb in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(stream.encode())
