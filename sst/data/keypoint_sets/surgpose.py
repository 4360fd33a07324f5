"""SurgPose (Wu et al., 2025): a folder for each trajectory, with each eye's video and its keypoints by frame."""

from collections.abc import Iterator
from pathlib import Path

from policies.pose.skeleton import Skeleton, State, ToolKind
from sst.data.keypoint_sets.files import find_image, read_yaml, understood_as
from sst.data.keypoint_sets.labels import Frame, KeypointSet, make_labels, unlabelled_rows
from sst.data.video_file import VideoFile

FORMAT = "SurgPose"
_NAMES = tuple(f"k{number}" for number in range(1, 8))
_ARMS = 2
_VIDEOS = {"keypoints_left.yaml": "regular/left_video.mp4", "keypoints_right.yaml": "regular/right_video.mp4"}
_FOR_TESTING = {f"{number:06d}" for number in range(20, 34)}


def read_surgpose(files: list[Path]) -> KeypointSet | None:
    found = [file for file in files if file.name in _VIDEOS]
    if not found:
        return None
    skeleton = Skeleton(_NAMES, (ToolKind("instrument", _NAMES),))
    return KeypointSet(FORMAT, skeleton, [frame for path in found for frame in _frames(path)])


def _frames(path: Path) -> Iterator[Frame]:
    """Frames without a label are left out."""
    name, trajectory = _VIDEOS[path.name], path.absolute().parent.name
    video = VideoFile(find_image([path.parent / name], name, path, "Copy the trajectory's whole folder."))
    height, width = video.read(0).shape[:2]
    with understood_as(FORMAT, path):
        if not isinstance(document := read_yaml(path), dict):
            raise ValueError("it must map frames' numbers to their keypoints")
        by_frame = {int(number): points or {} for number, points in document.items()}
    for number, points in sorted(by_frame.items()):
        with understood_as(FORMAT, f"{path}, frame {number},"):
            rows = unlabelled_rows(_ARMS * len(_NAMES))
            for key, point in points.items():
                if not 1 <= int(key) <= len(rows):
                    raise ValueError(f"keypoints are numbered from 1 to {len(rows)}, not {key}")
                if point is not None:
                    x, y = point
                    rows[int(key) - 1] = float(x), float(y), State.IN_VIEW
            labels = make_labels((height, width), len(_NAMES), [0] * _ARMS, rows)
            if not len(labels.classes):
                continue
            if not 0 <= number < len(video.times):
                raise ValueError(f"{name} has frames 0 to {len(video.times) - 1}")
        yield Frame(video.path, (height, width), labels, trajectory, trajectory in _FOR_TESTING, number)
