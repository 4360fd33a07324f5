"""One small known set of keypoints, written in each format. Every keypoint is a dot of its own colour."""

import json

import av
import cv2
import numpy as np
import yaml

from robot.camera import StereoCalibration
from sst.data.pair_files import write_pair
from surgical3d.stereo_pair import StoredPair, ToolLabel

SIZE = (96, 160)
NAMES = ("EndPoint", "TrackedPoint", "ShaftPoint", "HeadPoint", "LeftClasperPoint", "RightClasperPoint")
COLOURS = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (0, 255, 255), (255, 0, 255)])
VIDEOS, FRAMES = 3, 2
STATES = np.array([[2, 2, 2, 2, 1, 2], [2, 0, 2, 1, 2, 2]])  # The second tool's second keypoint is not labelled.


def points(video, frame):
    """(2 tools, 6, 2)."""
    tool = np.array([(10, 20), (24, 24), (38, 28), (52, 32), (66, 22), (66, 42)]) + np.array([3 * video, 2 * frame])
    return np.array([tool, tool + np.array([76, 40])]) * (STATES[..., None] > 0.0)


def boxes(video, frame):
    """(2 tools, 4): a corner and a size."""
    return np.array([(*(tool[0] - 6), 68, 34) for tool in points(video, frame)])


def picture(video, frame):
    image = np.full((*SIZE, 3), 90, np.uint8)
    for tool, states in zip(points(video, frame), STATES, strict=True):
        for point, colour in zip(tool[states > 0], COLOURS[states > 0], strict=True):
            cv2.circle(image, point.tolist(), 4, colour.tolist(), cv2.FILLED)
    return image


def _save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        cv2.imwrite(str(path), content[..., ::-1])


def write_video(path, images):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "5"}, pix_fmt="yuv444p")
        encoder = stream.codec_context
        encoder.height, encoder.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


def write_yolo(folder, states=STATES):
    description = {"path": "/elsewhere", "train": "images/train", "val": "images/val", "kpt_shape": [6, 3]}
    description |= {"names": {0: "clasper", 1: "scissors"}, "flip_idx": [0, 1, 2, 3, 5, 4]}
    _save(folder / "data.yaml", yaml.safe_dump(description | {"kpt_names": {0: list(NAMES), 1: list(NAMES)}}))
    for video, frame in np.ndindex(VIDEOS, FRAMES):
        name, lines = f"{'val' if video == 2 else 'train'}/video{video}_{frame:03d}", []
        for tool, (box, pixels) in enumerate(zip(boxes(video, frame), points(video, frame), strict=True)):
            shares = np.array([box[:2] + box[2:] / 2, box[2:], *pixels]) / SIZE[::-1]
            numbers = [tool, *shares[:2].ravel(), *np.column_stack([shares[2:], states[tool]]).ravel()]
            lines.append(" ".join(f"{number:.8g}" for number in numbers))
        _save(folder / "images" / f"{name}.png", picture(video, frame))
        _save(folder / "labels" / f"{name}.txt", "\n".join(lines) + "\n")
    return folder


def write_coco(folder, states=STATES):
    images, annotations = [], []
    for number, (video, frame) in enumerate(np.ndindex(VIDEOS, FRAMES)):
        images.append({"id": number, "file_name": f"video{video}/{frame}.png", "width": SIZE[1], "height": SIZE[0]})
        _save(folder / "images" / images[-1]["file_name"], picture(video, frame))
        for tool, (box, pixels) in enumerate(zip(boxes(video, frame), points(video, frame), strict=True)):
            numbers = np.column_stack([pixels, states[tool]]).ravel().tolist()
            annotations.append(
                {"image_id": number, "category_id": 5 + tool, "bbox": box.tolist(), "keypoints": numbers}
            )
    kinds = [
        {"id": 5 + number, "name": name, "keypoints": NAMES} for number, name in enumerate(("clasper", "scissors"))
    ]
    document = {"images": images, "annotations": annotations, "categories": kinds}
    _save(folder / "annotations" / "keypoints.json", json.dumps(document))
    return folder


def write_surgpose(folder):
    for video in range(VIDEOS):
        labels = {
            frame: {
                1 + 7 * tool + place: points(video, frame)[tool, place].tolist() if STATES[tool, place] else None
                for tool, place in np.ndindex(STATES.shape)
            }
            for frame in range(FRAMES)
        }
        trajectory = folder / f"{18 + video:06d}"
        _save(trajectory / "keypoints_left.yaml", yaml.safe_dump(labels))
        write_video(trajectory / "regular" / "left_video.mp4", [picture(video, frame) for frame in range(FRAMES)])
    return folder


def write_endovis(folder):
    for video in range(VIDEOS):
        entries = [{"annotations": [], "filename": "/home/someone/Dataset/Raw/unlabelled.png"}]
        for frame in range(FRAMES):
            name, pixels = f"Dataset{video}/Raw/img_{frame}.png", points(video, frame).tolist()
            annotations = [
                {
                    "class": NAMES[place],
                    "id": ("tool1", "tool4")[tool],
                    **dict(zip("xy", pixels[tool][place], strict=True)),
                }
                for tool, place in np.argwhere(STATES)
            ]
            entries.append({"annotations": annotations, "filename": f"/home/someone/{name}"})
            _save(folder / name, picture(video, frame))
        _save(folder / "labels" / f"{'test' if video == 2 else 'train'}{video}_labels.json", json.dumps(entries))
    return folder


def write_surgical3d(folder):
    """A video's two frames are a pair's eyes. A third tool is wholly hidden."""
    names = np.array(["shaft", "collar", "wrist", "hinge", "tip_1", "tip_2"])
    masks = np.zeros((2, *SIZE), np.uint8)
    masks[:, 20:44, 52:70] = 16 + 8
    for video in range(VIDEOS):
        pixels = np.array([points(video, eye) for eye in range(2)], float)
        tools = [
            ToolLabel(kind, tuple(names), np.zeros((6, 3)), pixels[:, tool], np.array([states] * 2))
            for kind, tool, states in zip(
                ("needle_driver", "curved_grasper", "needle_driver"), (0, 1, 0), (*STATES, [1] * 6), strict=True
            )
        ]
        images, depths = np.array([picture(video, eye) for eye in range(2)]), np.full((2, *SIZE), 0.1)
        calibration = StereoCalibration.rectified(SIZE, 100, 0.005, (80, 48))
        write_pair(folder / f"pair{video}", StoredPair(images, depths, calibration, True, masks, tuple(tools)))
    return folder
