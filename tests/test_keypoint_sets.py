import json
from dataclasses import replace
from pathlib import Path

import cv2
import keypoint_sets as known
import numpy as np
import pytest
from PIL import ExifTags, Image

from policies.pose.skeleton import State
from robot.errors import InputError
from sst.data.keypoint_sets.files import video_of
from sst.data.keypoint_sets.labels import Frame
from sst.data.keypoint_sets.pictures import extracted, read_in_order
from sst.data.keypoint_sets.reading import read_keypoint_set
from sst.data.keypoint_sets.samples import Samples
from sst.data.keypoint_sets.splits import split_frames
from sst.pose_settings import Augmentation, SplitSettings

PLAIN = Augmentation(mosaic=0, mixup=0, scale=0, shift=0, flip=0, hsv=(0, 0, 0))
FLAGGED = np.where(known.STATES, known.STATES, State.UNLABELLED)
UNFLAGGED = np.where(known.STATES, State.IN_VIEW, State.UNLABELLED)
FORMATS = {
    "surgical3d": (known.write_surgical3d, known.STATES),
    "yolo": (known.write_yolo, FLAGGED),
    "coco": (known.write_coco, FLAGGED),
    "surgpose": (known.write_surgpose, UNFLAGGED),
    "endovis": (known.write_endovis, UNFLAGGED),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_reads_to_the_same_labels_and_splits_by_video(tmp_path, name):
    write, states = FORMATS[name]
    found = read_keypoint_set(write(tmp_path))
    frames = sorted(found.frames, key=lambda frame: frame.video)
    for (video, number), frame, image in zip(np.ndindex(3, 2), frames, read_in_order(frames), strict=True):
        np.testing.assert_allclose(frame.labels.points[:, :6], known.points(video, number), atol=1e-4)
        np.testing.assert_array_equal(frame.labels.states[:, :6], states)
        assert (frame.labels.states[:, 6:] == State.UNLABELLED).all()
        assert np.abs(image.astype(int) - known.picture(video, number)).mean() < 1
        if name in ("yolo", "coco"):
            corner, size = np.hsplit(known.boxes(video, number), 2)
            np.testing.assert_allclose(frame.labels.boxes, np.hstack([corner, corner + size]), atol=1e-4)
    split = split_frames(found.frames, SplitSettings())
    assert (len(split.training), len(split.held_out)) == (4, 2)
    assert len({frame.video for frame in split.held_out}) == 1
    assert ("own split" in split.rule) == (name in ("yolo", "surgpose", "endovis"))


@pytest.mark.parametrize("write", [known.write_yolo, known.write_coco])
def test_what_the_visibility_flags_mean(tmp_path, write):
    outside = read_keypoint_set(write(tmp_path / "a"), zero_is_outside=True)
    np.testing.assert_array_equal(outside.frames[0].labels.states, known.STATES)
    always_two = read_keypoint_set(write(tmp_path / "b", 2 * (known.STATES > 0)))
    np.testing.assert_array_equal(always_two.frames[0].labels.states, UNFLAGGED)


def test_classes_keep_their_own_keypoints(tmp_path):
    kinds = read_keypoint_set(known.write_yolo(tmp_path / "yolo")).skeleton.kinds
    assert [len(kind.keypoints) for kind in kinds] == [6, 5]
    file = known.write_coco(tmp_path / "coco") / "annotations" / "keypoints.json"
    document = json.loads(file.read_text())
    del document["categories"][1]["keypoints"][1]
    for annotation in document["annotations"][1::2]:
        del annotation["keypoints"][3:6]
    file.write_text(json.dumps(document))
    found = read_keypoint_set(file)
    assert found.skeleton.kinds == kinds
    np.testing.assert_array_equal(found.frames[0].labels.points, known.points(0, 0))


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "message"),
    [
        ("yolo", "labels/train/video0_000.txt", "\n1 ", "\n7 ", "line 2.*class must be"),
        ("yolo", "labels/train/video0_000.txt", " 2\n", "\n", "line 1.*23 finite numbers"),
        ("yolo", "labels/train/video0_000.txt", "0 0.2375", "0 38", "shares of the image"),
        ("yolo", "labels/train/video0_000.txt", " 2\n", " 0.9\n", "0, 1 or 2, not 0.9"),
        ("yolo", "data.yaml", "images/val", "images/gone", "images/gone"),
        ("coco", "annotations/keypoints.json", '"width": 160', '"width": 320', "320x96, but .* is 160x96"),
        ("coco", "annotations/keypoints.json", "video1/0", "video1/9", "video1/9.png, which is missing"),
        ("coco", "annotations/keypoints.json", "[10, 20", "[NaN, 20", "video0/0.png.*finite"),
        ("coco", "annotations/keypoints.json", "}]}", "", "not valid JSON"),
        ("surgpose", "000018/keypoints_left.yaml", "\n1:", "\n2:", "frames 0 to 1"),
        ("endovis", "labels/train0_labels.json", "tool4", "tool9", "frame 2.*tool9"),
        ("surgical3d", "pair1/pair.json", '"pixels"', '"pix"', "'pixels' is missing"),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, name, file, old, new, message):
    path = FORMATS[name][0](tmp_path) / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{path.name}.*{message}"):
        read_keypoint_set(tmp_path)


def test_the_slips_in_endovis_files(tmp_path):
    file = known.write_endovis(tmp_path) / "labels" / "train0_labels.json"
    document = json.loads(file.read_text())
    first = document[1]["annotations"]
    del first[0]["id"]
    first.append(first[2] | {"x": 99})
    first[3]["occluded"] = True
    file.write_text(json.dumps(document))
    assert read_keypoint_set(file).frames[0].labels.states[0].tolist() == [3, 3, -1, 1, 3, 3]


def test_a_real_endovis_file(tmp_path, samples):
    file = tmp_path / "test2_labels.json"
    file.write_bytes((samples / "keypoints" / "endovis15_test2_labels.json").read_bytes())
    (tmp_path / "Dataset2" / "Raw").mkdir(parents=True)
    blank = cv2.imencode(".png", np.zeros((576, 720), np.uint8))[1].tobytes()
    for number in range(1, 376):
        (tmp_path / "Dataset2" / "Raw" / f"img_{number:04d}.png").write_bytes(blank)
    frames = read_keypoint_set(tmp_path).frames
    assert len(frames) == 76 and all((frame.labels.states == State.IN_VIEW).all() for frame in frames)
    assert frames[0].labels.points[0, [0, 4]].tolist() == [[703, 236], [420, 270]]


def frames_at(*names):
    return [Frame(Path(name), (1, 1), None, video_of(Path(name)), "val/" in name) for name in names]


def test_a_split_that_leaks_is_made_again():
    frames = frames_at(
        *(f"images/{side}/p{p}_v{v}_{side == 'val':d}.png" for side in ("train", "val") for p, v in np.ndindex(2, 2))
    )
    assert len({frame.video for frame in split_frames(frames, SplitSettings()).held_out}) == 1
    by_patient = split_frames(frames, SplitSettings(group="p[0-9]+"))
    assert len(by_patient.held_out) == 4 and len({frame.path.name[:2] for frame in by_patient.held_out}) == 1
    with pytest.raises(InputError, match="finds nothing"):
        split_frames(frames, SplitSettings(group="patient"))


def test_a_videos_eyes_stay_together_wherever_the_set_is():
    names = [
        f"case{case}/{eye}/f{number}_cam{int(eye == 'left')}.png"
        for case, number in np.ndindex(9, 2)
        for eye in ("left", "right")
    ]
    held_out = [
        split_frames(frames_at(*(f"/{root}/{name}" for name in names)), SplitSettings()).held_out for root in "abc"
    ]
    assert [len(frames) for frames in held_out] == [4] * 3
    assert len({frame.path.parts[2] for frames in held_out for frame in frames}) == 1


def test_a_folder_without_labels_is_not_read_as_empty_scenes(tmp_path):
    (known.write_yolo(tmp_path) / "labels" / "val").rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="no `val` image has labels"):
        read_keypoint_set(tmp_path)
    (tmp_path / "data.yaml").write_text((tmp_path / "data.yaml").read_text().replace("val:", "test:"))
    assert len(read_keypoint_set(tmp_path).frames) == 4


def test_a_photograph_that_could_be_labelled_either_way_up_is_refused(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(known.picture(0, 0)).save(known.write_yolo(tmp_path) / "images" / "val" / "phone.jpg", exif=exif)
    with pytest.raises(InputError, match=r"phone\.jpg has an EXIF"):
        read_keypoint_set(tmp_path)


def test_one_video_is_split_in_time_with_a_gap():
    frames = frames_at(*(f"frame_{number}_left.png" for number in range(20)))
    split = split_frames(frames, SplitSettings())
    assert (split.training, split.held_out) == (frames[:16], frames[18:])


@pytest.mark.parametrize("size", [(64, 64), (192, 352)])
def test_keypoints_stay_on_their_dots_through_mosaics_and_mirrors(tmp_path, size):
    found = read_keypoint_set(known.write_surgpose(tmp_path) if size[0] == 64 else known.write_coco(tmp_path))
    frames = list(extracted(found.frames, size, tmp_path / "frames")) if size[0] == 64 else found.frames
    samples = Samples(frames, found.skeleton, size, replace(PLAIN, mosaic=0.5, scale=0.3, shift=0.2, flip=0.5))
    rng, right, mirrored, outside = np.random.default_rng(0), [], 0, 0
    for number in range(30):
        sample = samples.sample(rng, number % 6)
        for points, states in zip(sample.labels.points[:, :6], sample.labels.states[:, :6], strict=True):
            columns, rows = np.rint(points[states > 0]).astype(int).T
            places = np.linalg.norm(sample.image[rows, columns, None] - known.COLOURS, axis=-1).argmin(1)
            swapped = (states[[3, 4]] > 0).all() and points[4, 0] < points[3, 0]
            if (states[[3, 4]] > 0).all():
                right += list(places == np.array([0, 1, 2, 3, 5, 4] if swapped else range(6))[states > 0])
            mirrored, outside = mirrored + swapped, outside + (states == State.OUTSIDE).sum()
    assert np.mean(right) > 0.98 and outside > 10
    assert (mirrored > 5) if found.skeleton.mirrored else mirrored == 0


def test_masks_follow_their_images(tmp_path):
    found = read_keypoint_set(known.write_surgical3d(tmp_path))
    samples = Samples(found.frames, found.skeleton, (128, 128), replace(PLAIN, scale=0.2, flip=1))
    sample = samples.sample(np.random.default_rng(0), 0)
    columns, rows = np.rint(sample.labels.points[0, :6]).astype(int).T
    assert sample.parts[rows, columns][[0, 1, 2, 4, 5]].tolist() == [0, 0, 0, 3, 3] and columns[0] > columns[4]


def test_occluders_cover_the_keypoints_that_they_mark(tmp_path):
    found = read_keypoint_set(known.write_endovis(tmp_path))
    samples, rng = (
        Samples(found.frames, found.skeleton, known.SIZE, replace(PLAIN, occluders=0.3)),
        np.random.default_rng(0),
    )
    seen = []
    for number in range(6):
        sample = samples.sample(rng, number)
        for tool, place in np.argwhere(known.STATES):
            x, y = sample.labels.points[tool, place].astype(int)
            seen.append((sample.labels.states[tool, place], (sample.image[y, x] == known.COLOURS[place]).all()))
    assert set(seen) == {(State.OCCLUDED, False), (State.VISIBLE, True)}
