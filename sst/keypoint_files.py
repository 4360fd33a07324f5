"""The files of `sst-predict keypoints`: images and videos in; each with its keypoints drawn on, and JSON, out."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from policies.pose.model import Detections
from policies.pose.skeleton import Skeleton
from robot.errors import InputError
from robot.images import decode_image
from robot.keypoints import Visibility
from sst.data.keypoint_sets.files import IMAGE_SUFFIXES, files_under, image_size
from sst.data.video_file import VideoFile
from sst.detector import Detector
from sst.files import atomic, write_json
from sst.progress import progress
from sst.report.keypoints import draw_tools

VERSION = 1
VIDEO_SUFFIXES = (".mp4", ".mkv", ".avi", ".mov", ".webm", ".m4v", ".mpg", ".mpeg", ".ts", ".mts", ".wmv")
_TICK = Fraction(1, 90_000)

Tools = list[dict[str, Any]]


def find_inputs(path: Path) -> dict[Path, Path]:
    """Each file, and its name within `path`. Images that cannot be opened are refused before any work."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Name an image, a video or a folder.")
    files = [
        file for file in files_under(path) if file == path or file.suffix.lower() in IMAGE_SUFFIXES + VIDEO_SUFFIXES
    ]
    if not files:
        raise InputError(f"{path} holds no image or video: no {', '.join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)}.")
    for file in filter(_is_image, files):
        image_size(file, labelled=False)
    return {file: Path(file.name) if file == path else file.relative_to(path) for file in files}


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def write_keypoints(detector: Detector, inputs: dict[Path, Path], out: Path, threshold: float) -> dict[str, Any]:
    """Results keep their input's whole name, so that `a.png` and `a.jpg` do not collide."""

    def find(image: np.ndarray) -> Tools:
        return describe_tools(detector([image], threshold)[0], detector.description.skeleton)

    frames = detections = 0
    for source, name in progress(inputs.items(), "Files", len(inputs)):
        if _is_image(source):
            found = _draw_image(source, out / f"{name}.png", find)
        else:
            found = _draw_video(source, out / f"{name}.mp4", find)
        write_json(out / f"{name}.json", {"version": VERSION, "source": str(source), "frames": found})
        frames, detections = frames + len(found), detections + sum(len(frame["tools"]) for frame in found)
    return {"out": str(out), "files": len(inputs), "frames": frames, "detections": detections}


def _draw_image(source: Path, target: Path, find: Callable[[np.ndarray], Tools]) -> list[dict[str, Any]]:
    image = decode_image(source.read_bytes(), source)
    tools = find(image)
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic(target) as partial:
        Image.fromarray(draw_tools(image, tools)).save(partial, "PNG", compress_level=1)
    return [{"frame": 0, "time_s": None, "tools": tools}]


def _draw_video(source: Path, target: Path, find: Callable[[np.ndarray], Tools]) -> list[dict[str, Any]]:
    video, frames = VideoFile(source), []
    height, width = video.read(0).shape[:2]
    times = video.times - video.times[0]
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic(target) as partial, av.open(str(partial.absolute()), "w", "mp4") as container:
        rate = Fraction((len(times) - 1) / times[-1] if times[-1] else 1).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"}, time_base=_TICK)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.height, encoder.width = height + height % 2, width + width % 2  # H.264's colour needs even sides.
        for number, time in enumerate(progress(times, source.name, len(times))):
            image = video.read(number)
            tools = find(image)
            drawn = np.pad(draw_tools(image, tools), ((0, height % 2), (0, width % 2), (0, 0)))
            frame = av.VideoFrame.from_ndarray(drawn, "rgb24")
            frame.pts, frame.time_base = round(time / _TICK), _TICK
            container.mux(stream.encode(frame))
            frames.append({"frame": number, "time_s": round(float(time), 6), "tools": tools})
        container.mux(stream.encode())
    return frames


def describe_tools(found: Detections, skeleton: Skeleton) -> Tools:
    tools = []
    for row, number in enumerate(found.classes.tolist()):
        kind = skeleton.kinds[number]
        places = zip(kind.keypoints, skeleton.places(kind.keypoints), strict=True)
        tools.append(
            {
                "class": kind.name,
                "score": round(float(found.scores[row]), 4),
                "box": [round(side, 2) for side in found.boxes[row].tolist()],
                "keypoints": {name: _describe_point(found, row, place) for name, place in places},
            }
        )
    return tools


def _describe_point(found: Detections, row: int, place: int) -> dict[str, Any]:
    x, y = (round(value, 2) for value in found.points[row, place].tolist())
    chances: dict[str, float] = {}
    if found.visibility is not None:
        chances = {state.name.lower(): float(found.visibility[row, place, state]) for state in Visibility}
    elif found.in_view is not None:
        chances = {"outside": 1 - float(found.in_view[row, place]), "in_view": float(found.in_view[row, place])}
    state = max(chances, key=chances.__getitem__, default=None)
    return {"x": x, "y": y, "state": state, "probabilities": {name: round(p, 4) for name, p in chances.items()}}
