"""Sessions of `dvrk_data record`: the arms in a ROS 2 bag, and each camera in an MP4 with a JSON sidecar of times."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from robot import episode_notices as kinds
from robot.episode import Episode
from robot.episode_notices import Notice, RecordingError
from robot.errors import MALFORMED
from robot.observation import LEFT, RIGHT
from robot.timing import nearest
from sst.data.layouts import Layout
from sst.data.layouts.assembly import chosen_cameras
from sst.data.layouts.bag import read_streams
from sst.data.layouts.bag_images import known_cameras
from sst.data.layouts.bag_storage import is_bag
from sst.data.layouts.streams import ArmStreams, Stream, episode_from_streams
from sst.data.reading import ReadSettings
from sst.data.video_file import Half, VideoFrames, frame_times

SIDECAR = "dvrk_data:video_sidecar@1.0.0"
_PAUSE_NS = 10**9  # A longer pause in the video is the operator's stop and start.
_HALVES: dict[str, dict[str, Half | None]] = {
    "LR": {LEFT: "left", RIGHT: "right"},
    "RL": {LEFT: "right", RIGHT: "left"},
    "undefined": {"mono": None},
}


@dataclass(frozen=True)
class _Clip:
    """One camera in one MP4."""

    video: Path
    half: Half | None
    stamps_ns: np.ndarray  # Of each frame that the sidecar lists.
    pts_s: np.ndarray  # Likewise, in the video's time. NaN where unknown.
    latency_ms: float


def _matches(path: Path) -> bool:
    index = path / "index.json"
    return path.is_dir() and index.is_file() and b'"dvrk_data:index' in index.read_bytes()


def _read(folder: Path, settings: ReadSettings) -> list[Episode]:
    """An episode for each stretch between a start and a stop of the recording."""
    bags = [child for child in sorted(folder.iterdir()) if not child.name.startswith(".") and is_bag(child)]
    if len(bags) != 1:
        raise RecordingError(
            f"{folder} is a dvrk_data session with {len(bags)} ROS bags, and needs one, with the arms' topics. "
            "If a bag's metadata.yaml is missing, write it with `ros2 bag reindex`."
        )
    clips = defaultdict(list)
    for video in sorted(folder.glob("[!.]*.mp4")):
        for name, clip in _read_sidecar(video):
            clips[name].append(clip)
    cameras, notices = chosen_cameras(folder, clips, settings, known_cameras(list(clips)))
    if cameras and LEFT not in cameras:
        raise RecordingError(f"{folder} has no video of the endoscope's left eye.", kinds.MISSING_EYE)
    found = read_streams(bags[0], settings, with_images=not cameras)
    if not cameras:
        about = replace(found.about, source=folder)
        return [episode_from_streams(about, settings, found.arms, found.cameras, found.endoscope_pose)]
    if latency_ms := clips[cameras[LEFT]][0].latency_ms:
        message = f"Its video has an estimated latency of {latency_ms:g} ms, which is not subtracted from the stamps."
        notices.append(Notice(kinds.LATENCY, f"{message} `sst-data check` measures the lag."))

    videos = {camera: [_stream(name, clip) for clip in clips[name]] for camera, name in cameras.items()}
    takes = [take for stream in videos.pop(LEFT) for take in _takes(stream)]
    if single := sum(len(take.stamps_ns) < 2 for take in takes):
        notices.append(Notice(kinds.TRIMMED, f"Leaving out {single} lone frames between pauses of the video."))
    episodes = []
    for number, take in enumerate(take for take in takes if len(take.stamps_ns) > 1):
        arms = {
            name: ArmStreams(**{part: _during(stream, take) for part, stream in vars(arm).items() if stream})
            for name, arm in found.arms.items()
        }
        others = {
            camera: max((_during(stream, take) for stream in streams), key=lambda stream: len(stream.stamps_ns))
            for camera, streams in videos.items()
        }
        about = replace(found.about, source=folder / f"take_{number:03d}", notices=[*found.about.notices, *notices])
        endoscope_pose = found.endoscope_pose and _during(found.endoscope_pose, take)
        episodes.append(episode_from_streams(about, settings, arms, {LEFT: take, **others}, endoscope_pose))
    return episodes


def _read_sidecar(video: Path) -> Iterator[tuple[str, _Clip]]:
    """A side-by-side stream gives NAME/left and NAME/right."""
    path = video.with_suffix(".json")
    if not path.is_file():
        raise RecordingError(f"{video} has no {path.name}, which holds its frames' times. Copy that, or move it away.")
    try:
        sidecar = json.loads(path.read_bytes())
        if sidecar["type"] != SIDECAR:
            raise ValueError(f"its type is {sidecar['type']}")
        frames = sidecar["frames"]
        if not frames or [frame["frame_index"] for frame in frames] != list(range(len(frames))):
            raise ValueError("its frame_index does not count up from 0")
        pts_s = np.array([frame["gst"]["pts_ns"] for frame in frames], float) / 1e9
        for eye, half in _HALVES[sidecar["side_by_side"]].items():
            keys = (f"{eye}_source_ns", "mono_source_ns", "left_source_ns", "right_source_ns")
            times = [frame["cpu"]["realtime"] for frame in frames]
            stamps = [next(filter(None, map(time.get, keys)), None) or time["recorder_reception_ns"] for time in times]
            name = str(sidecar["stream_name"]) + (f"/{eye}" if half else "")
            yield name, _Clip(video, half, np.array(stamps, np.int64), pts_s, float(sidecar["estimated_latency_ms"]))
    except MALFORMED as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise RecordingError(
            f"{path} is not a whole {SIDECAR} file ({cause}), and no other kind is read. Copy it again."
        ) from None


def _stream(name: str, clip: _Clip) -> Stream:
    """The recorder lists frames before it drops any or changes their rate. Then only their video times pair them."""
    times, stamps = frame_times(clip.video), clip.stamps_ns
    if len(times) != len(stamps):
        times, listed = times - times[0], clip.pts_s - clip.pts_s[0]
        slack = 2 * max(times[-1] / len(times), listed[-1] / len(listed))
        if not ((np.diff(listed) > 0).all() and abs(listed[-1] - times[-1]) <= slack):
            raise RecordingError(
                f"{clip.video} has {len(times)} frames, but its sidecar lists {len(stamps)} over another length of "
                "time, so the frames' times are unknown. Copy both again.",
                kinds.UNPAIRED,
            )
        stamps = stamps[nearest(listed, times)]
    return Stream(name, stamps, VideoFrames(clip.video.absolute(), np.arange(len(times)), clip.half))


def _takes(stream: Stream) -> Sequence[Stream]:
    starts = [0, *np.flatnonzero(np.diff(stream.stamps_ns) > _PAUSE_NS) + 1]
    return [_cut(stream, start, end) for start, end in zip(starts, [*starts[1:], len(stream.stamps_ns)], strict=True)]


def _during(stream: Stream, take: Stream) -> Stream:
    """With a margin that reaches no other take."""
    margin = _PAUSE_NS // 2
    stamps, start, end = stream.stamps_ns, take.stamps_ns[0] - margin, take.stamps_ns[-1] + margin
    inside = np.flatnonzero((stamps >= start) & (stamps <= end))
    return _cut(stream, inside[0], inside[-1] + 1) if len(inside) else _cut(stream, 0, 0)


def _cut(stream: Stream, start: int, end: int) -> Stream:
    return Stream(stream.name, stream.stamps_ns[start:end], stream.values[start:end])


LAYOUT = Layout("dvrk_data sessions", _matches, _read)
