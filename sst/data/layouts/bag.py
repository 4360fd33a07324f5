"""ROS 1 and ROS 2 bags of a dVRK, one episode each. `docs/bags.md` lists the topics."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from robot.camera import StereoCalibration
from robot.episode import Episode
from robot.episode_notices import CALIBRATION_LEFT_OUT, UNSTAMPED, Notice, RecordingError
from robot.errors import InputError
from robot.images import decode_image
from robot.observation import LEFT, RIGHT
from sst.data.layouts import Layout
from sst.data.layouts.assembly import About, chosen_cameras
from sst.data.layouts.bag_arms import ENDOSCOPE, ROW, arm_streams, arm_topics, numbers, pose_frame
from sst.data.layouts.bag_calibration import describe, info_topic, stereo_calibration
from sst.data.layouts.bag_images import IMAGE_TYPES, BagFrames, image_topics, known_cameras
from sst.data.layouts.bag_storage import Topic, is_bag, read_messages, read_topics, storage_files
from sst.data.layouts.streams import ArmStreams, Stream, episode_from_streams
from sst.data.reading import ReadSettings

MAX_MESSAGES = 5_000_000  # On one topic: 14 hours at 100 Hz, or 80 minutes at 1 kHz.


@dataclass(frozen=True)
class BagStreams:
    about: About
    arms: Mapping[str, ArmStreams]
    cameras: Mapping[str, Stream]
    endoscope_pose: Stream | None


@dataclass
class _Scanned:
    """What is kept of one topic. Of an image, that is only its times."""

    received_ns: array = field(default_factory=lambda: array("q"))
    stamps_ns: array = field(default_factory=lambda: array("q"))  # Empty if its messages have no header.
    numbers: array = field(default_factory=lambda: array("d"))
    starts: list[int] = field(default_factory=lambda: [0])
    frame_ids: set[str] = field(default_factory=set)
    calibrations: set[str | None] = field(default_factory=set)


def read_streams(bag: Path, settings: ReadSettings, with_images: bool = True) -> BagStreams:
    files = tuple(file.absolute() for file in storage_files(bag))
    topics = read_topics(files)
    parts = arm_topics(bag, topics, settings)
    cameras: dict[str, str] = {}
    notices: list[Notice] = []
    if with_images:
        images = image_topics(topics, keep_all=bool(settings.cameras))
        cameras, notices = chosen_cameras(bag, images, settings, known_cameras(images))
    moving = sorted({topic for arm in parts.values() for topic in arm.values()})
    infos = {info_topic(cameras[eye]): cameras[eye] for eye in (LEFT, RIGHT) if eye in cameras}
    infos = {name: image for name, image in infos.items() if name in topics and topics[name].type == "CameraInfo"}
    scanned = _scan(bag, files, {name: topics[name] for name in (*moving, *cameras.values(), *infos)}, infos)

    def stamps_ns(topic: str) -> np.ndarray:
        """An arm's zero stamps mark invalid data, but a camera's that are all zero were only never filled in."""
        stamps = np.array(scanned[topic].stamps_ns)
        if stamps.any() or (len(stamps) and topic in moving):
            return stamps
        message = f"{topic} has no stamps, so the times at which its messages were received stand in."
        notices.append(Notice(UNSTAMPED, message))
        return np.array(scanned[topic].received_ns)

    rows = {x: Stream(x, stamps_ns(x), np.array(scanned[x].numbers).reshape(-1, ROW)) for x in moving}
    arms = {arm: arm_streams(its, rows, notices) for arm, its in parts.items()}
    endoscope_pose = arms.pop(ENDOSCOPE).measured_pose if ENDOSCOPE in arms else None
    poses = [topic for arm in arms for part, topic in parts[arm].items() if part.endswith("pose")]
    frame = pose_frame(bag, {topic: scanned[topic].frame_ids for topic in poses}, settings)
    videos = {
        camera: Stream(
            x, stamps_ns(x), BagFrames(files, x, np.array(scanned[x].received_ns), np.array(scanned[x].starts))
        )
        for camera, x in cameras.items()
    }
    calibration = _calibration(bag, videos, scanned, notices)
    return BagStreams(
        About(bag, pose_frame=frame, calibration=calibration, notices=notices), arms, videos, endoscope_pose
    )


def _scan(
    bag: Path, files: Sequence[Path], topics: Mapping[str, Topic], infos: Mapping[str, str]
) -> dict[str, _Scanned]:
    """One pass over the bag. `infos` gives the image topic that each camera_info topic describes."""
    if (most := max(topic.messages for topic in topics.values())) > MAX_MESSAGES:
        raise RecordingError(f"{bag} has {most:,} messages on one topic, and the limit is {MAX_MESSAGES:,}. Split it.")
    scanned = {name: _Scanned() for name in topics}
    for file in files:
        for name, received_ns, message in read_messages(file, topics):
            kept = scanned[name]
            kept.received_ns.append(received_ns)
            if header := getattr(message, "header", None):
                kept.stamps_ns.append(header.stamp.sec * 10**9 + header.stamp.nanosec)
                if kept.stamps_ns[-1]:
                    kept.frame_ids.add(header.frame_id)
            if name in infos:
                if len(kept.calibrations) < 2:
                    kept.calibrations.add(describe(message, infos[name]))
            elif topics[name].type not in IMAGE_TYPES:
                kept.numbers.extend(numbers(message))
        for kept in scanned.values():
            kept.starts.append(len(kept.received_ns))
    return scanned


def _calibration(
    bag: Path, videos: Mapping[str, Stream], scanned: Mapping[str, _Scanned], notices: list[Notice]
) -> StereoCalibration | None:
    """Decodes every camera's first frame, so that a format that cannot be read is refused now."""
    sizes = {}
    for camera, video in videos.items():
        first = video.values[0]
        try:
            sizes[camera] = decode_image(first, video.name).shape[:2]
        except InputError:
            raise RecordingError(
                f"{bag}: the first image on {video.name} is damaged, or is neither JPEG nor PNG. Video codecs in "
                "image messages are not read. Name other topics with --read.cameras."
            ) from None
    if not {LEFT, RIGHT} <= videos.keys():
        return None
    described = {eye: scanned.get(info_topic(videos[eye].name), _Scanned()).calibrations for eye in (LEFT, RIGHT)}
    try:
        return stereo_calibration(described, sizes[LEFT])
    except InputError as error:
        message = f"Leaving out the calibration in camera_info. {error} Give the right one with --calibration."
        notices.append(Notice(CALIBRATION_LEFT_OUT, message))
        return None


def _read(bag: Path, settings: ReadSettings) -> list[Episode]:
    found = read_streams(bag, settings)
    return [episode_from_streams(found.about, settings, found.arms, found.cameras, found.endoscope_pose)]


LAYOUT = Layout("ROS bags (.bag, .mcap, .db3)", is_bag, _read)
