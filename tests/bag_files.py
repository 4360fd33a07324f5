"""Writes an episode as the bags of each dVRK release, and as a `dvrk_data record` session."""

import json
from collections import namedtuple
from functools import cache

import av
import numpy as np
from motion import stamps_ns
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from robot.frames import xyz_xyzw_from_pose

# `fields` is what follows the header, with a dict for each nested message. It is received `DELAY_NS` after `at_ns`.
Message = namedtuple("Message", "topic type at_ns stamp_ns frame_id fields")
DELAY_NS = 2_000_000
EYES = {eye: f"/jhu_daVinci/{eye}/image_raw/compressed" for eye in ("left", "right")}
JOINTS = ["outer_yaw", "outer_pitch", "outer_insertion", "outer_roll", "outer_wrist_pitch", "outer_wrist_yaw"]
_OLD = {
    "measured_cp": "position_cartesian_current",
    "setpoint_cp": "position_cartesian_desired",
    "measured_js": "state_joint_current",
    "jaw/measured_js": "state_jaw_current",
    "jaw/setpoint_js": "state_jaw_desired",
}


def write_bag(path, episode, release="2.2", storage="bag", **options):
    """`release` is 1.x, 2.0 or 2.2. With `storage` bag, `path` must end in .bag; with mcap or db3 it is a folder."""
    return write_messages(path, arm_messages(episode, release) + jpeg_messages(episode), storage, **options)


def series(topic, kind, stamps, fields, frame_id=""):
    return [Message(topic, kind, int(at), int(at), frame_id, one) for at, one in zip(stamps, fields, strict=True)]


def pose_messages(topic, stamps, poses, frame_id="ECM", kind="PoseStamped"):
    """Every third quaternion has its sign changed."""
    fields = []
    for step, values in enumerate(xyz_xyzw_from_pose(poses)):
        p = dict(zip("xyz", values[:3], strict=True))
        q = dict(zip("xyzw", values[3:] * (1 if step % 3 else -1), strict=True))
        pose = {"position": p, "orientation": q}
        transform = {"child_frame_id": "tool", "transform": {"translation": p, "rotation": q}}
        fields.append({"PoseStamped": {"pose": pose}, "Pose": pose, "TransformStamped": transform}[kind])
    return series(topic, f"geometry_msgs/msg/{kind}", stamps, fields, frame_id)


def joint_messages(topic, stamps, positions, names):
    empty = np.zeros(0)
    fields = [{"name": names, "position": np.atleast_1d(row), "velocity": empty, "effort": empty} for row in positions]
    return series(topic, "sensor_msgs/msg/JointState", stamps, fields)


def arm_messages(episode, release="2.2"):
    stamps, messages = stamps_ns(episode), []
    kind = "TransformStamped" if release == "2.0" else "PoseStamped"
    for name, arm in episode.arms.items():
        topic = {new: f"/dvrk/{name}/{old}" if release == "1.x" else f"/{name}/{new}" for new, old in _OLD.items()}
        messages += pose_messages(topic["measured_cp"], stamps, arm.measured_pose, episode.info.pose_frame, kind)
        messages += pose_messages(topic["setpoint_cp"], stamps, arm.setpoint_pose, episode.info.pose_frame, kind)
        messages += joint_messages(topic["jaw/measured_js"], stamps, arm.measured_jaw, ["jaw"])
        messages += joint_messages(topic["jaw/setpoint_js"], stamps, arm.setpoint_jaw, ["jaw"])
        messages += joint_messages(topic["measured_js"], stamps, arm.joints, JOINTS)
    return messages


def jpeg_messages(episode, topics=EYES):
    messages = []
    for eye, topic in topics.items():
        frames = episode.cameras[eye].frames
        fields = [{"format": "rgb8; jpeg compressed bgr8", "data": np.frombuffer(x, np.uint8)} for x in frames]
        messages += series(topic, "sensor_msgs/msg/CompressedImage", stamps_ns(episode), fields)
    return messages


def raw_messages(topic, stamps, images, encoding, padding=0):
    """`images` are (height, width, bytes a pixel) uint8."""
    fields = []
    for image in images:
        height, width, _ = image.shape
        rows = np.pad(image.reshape(height, -1), ((0, 0), (0, padding)), constant_values=255)
        shape = {"height": height, "width": width, "step": rows.shape[1]}
        fields.append({**shape, "encoding": encoding, "is_bigendian": 0, "data": rows.ravel()})
    return series(topic, "sensor_msgs/msg/Image", stamps, fields)


def info_messages(topic, stamps, size, k, d, r, p):
    matrices = {name: np.ravel(values).astype(float) for name, values in zip("kdrp", (k, d, r, p), strict=True)}
    region = {"x_offset": 0, "y_offset": 0, "height": 0, "width": 0, "do_rectify": False}
    fields = {"height": size[0], "width": size[1], "distortion_model": "plumb_bob", "roi": region, **matrices}
    return series(
        topic, "sensor_msgs/msg/CameraInfo", stamps, [fields | {"binning_x": 0, "binning_y": 0}] * len(stamps)
    )


def write_messages(path, messages, storage="bag", compression=None):
    """`compression` is BZ2 or LZ4 for a .bag, and otherwise FILE, MESSAGE or, for mcap, STORAGE."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if storage == "bag":
        writer, types = rosbag1.Writer(path), _types(Stores.ROS1_NOETIC)
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    else:
        plugin = rosbag2.StoragePlugin.MCAP if storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer, types = rosbag2.Writer(path, version=9, storage_plugin=plugin), _types(Stores.ROS2_JAZZY)
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    serialize, connections = types.serialize_ros1 if storage == "bag" else types.serialize_cdr, {}
    with writer:
        for message in sorted(messages, key=lambda message: message.at_ns):
            if message.topic not in connections:
                connections[message.topic] = writer.add_connection(message.topic, message.type, typestore=types)
            stamp = dict(zip(("sec", "nanosec"), divmod(message.stamp_ns, 10**9), strict=True))
            fields = {"header": {"seq": 0, "stamp": stamp, "frame_id": message.frame_id}, **message.fields}
            data = serialize(_build(types, message.type, fields), message.type)
            writer.write(connections[message.topic], message.at_ns + DELAY_NS, data)
    return path


def write_session(folder, episode, eyes="LR", stamps=None):
    """As `dvrk_data record` writes it. `stamps` replaces those of the arms and of the video."""
    usual = stamps_ns(episode)
    stamps = usual if stamps is None else stamps
    moved = dict(zip(usual.tolist(), stamps.tolist(), strict=True))
    messages = [x._replace(at_ns=moved[x.at_ns], stamp_ns=moved[x.at_ns]) for x in arm_messages(episode)]
    write_messages(folder / "rosbag", messages, "mcap")
    (folder / "index.json").write_text(json.dumps({"type": "dvrk_data:index@1.0.0", "rosbags": "rosbag"}))
    order = ("right", "left") if eyes == "RL" else ("left", "right")
    pictures = [np.hstack([episode.rgb(eye, step) for eye in order]) for step in range(len(episode))]
    with av.open(str(folder / "stereo.mp4"), "w") as video:
        stream = video.add_stream("libx264", 30, {"crf": "10", "preset": "ultrafast", "threads": "1"})
        encoder = stream.codec_context
        encoder.height, encoder.width = pictures[0].shape[:2]
        for picture in [*pictures, None]:
            video.mux(stream.encode(None if picture is None else av.VideoFrame.from_ndarray(picture, "rgb24")))
    frames = []
    for number, at in enumerate(stamps.tolist()):
        times = {"mono_source_ns": None, "left_source_ns": at, "right_source_ns": at + 1000}
        times["recorder_reception_ns"] = at + 20_000_000
        frames.append({"frame_index": number, "gst": {"pts_ns": number * 10**9 // 30}, "cpu": {"realtime": times}})
    about = {"type": "dvrk_data:video_sidecar@1.0.0", "video_file": "stereo.mp4", "stream_name": "stereo"}
    sidecar = about | {"side_by_side": eyes, "estimated_latency_ms": 0, "frames": frames}
    (folder / "stereo.json").write_text(json.dumps(sidecar))
    return folder


_types = cache(get_typestore)


def _build(types, kind, fields):
    values = {}
    for name, (_, nested) in types.fielddefs[kind][1]:
        value = fields[name.lower()]
        values[name] = _build(types, nested, value) if isinstance(value, dict) else value
    return types.types[kind](**values)
