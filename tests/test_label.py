import json
import shutil

import av
import cv2
import numpy as np
import pytest
from golden_rule import write_golden_checkpoint

from robot.episode import EpisodeInfo
from robot.episode_file import EpisodeWriter
from robot.eye_alignment import pooled_matches
from robot.observation import ArmState, Image, Observation
from sst.cli import data, train
from sst.cli import eval as evaluate
from sst.data.labeller import Filter, Labeller
from sst.data.pair_files import find_pairs, read_pair
from sst.data.stereo_video import open_recordings
from sst.depth import depth_view, estimate_depth
from sst.geometry_files import load_geometry, save_geometry
from surgical3d.scenes import random_pair

SIZE = (256, 512)


@pytest.fixture(scope="module")
def scenes():
    return [random_pair(1234, index, SIZE) for index in range(4)]


@pytest.fixture(scope="module")
def scene(scenes):
    return scenes[0]


def write_images(folder, frames):
    for number, eyes in enumerate(frames):
        for name, image in zip(("Left", "Right"), eyes, strict=True):
            (folder / name).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / name / f"{number}_{name}.PNG"), image[..., ::-1])
    return folder


def write_video(path, frames):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, {"crf": "10", "g": "8"})
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def write_calibration(path, calibration):
    path.write_text(json.dumps(calibration.to_json()))
    return path


def disparities(pair):
    rig = pair.calibration
    return rig.left.matrix[0, 0] * rig.baseline_m / pair.depths + rig.left.matrix[0, 2] - rig.right.matrix[0, 2]


def test_kept_labels_are_more_accurate_than_unfiltered_ones_in_both_eyes(scenes):
    geometry, kept, unfiltered = load_geometry(None), [], []
    for scene in scenes:
        labeller = Labeller(geometry, depth_view(geometry, [scene.images], scene.calibration))
        for errors, keep in ((kept, Filter(3, 1, 0)), (unfiltered, Filter(1, 512, 0))):
            errors.append(np.abs(labeller.label(*scene.images, keep).depths / scene.depths - 1))
    kept_error, unfiltered_error = (np.nanmean(errors, (0, 2, 3)) for errors in (kept, unfiltered))
    assert (kept_error < 0.9 * unfiltered_error).all() and np.isfinite(kept).mean() > 0.3


def test_calibrated_episodes_give_metric_labels(scene, tmp_path, run_json):
    with EpisodeWriter(tmp_path / "a.h5", EpisodeInfo("look", "ECM", 2.0, scene.calibration)) as writer:
        for time, lag in ((0, 0), (0.5, 0), (1, 0.1), (1.5, 0)):
            images = {"left": Image(scene.images[0], time), "right": Image(scene.images[1], time - lag)}
            writer.add(Observation(time, images, {"PSM1": ArmState(np.eye(4), np.eye(4), 0, 0)}))
    result = run_json(data.main, "label", tmp_path / "a.h5", "--out", tmp_path / "out")
    folders = find_pairs(tmp_path / "out")
    assert [int(folder.name[-7:]) for folder in folders] == [0, 3]
    pair = read_pair(folders[0])
    assert result["metric"] and pair.metric and np.nanmedian(np.abs(pair.depths / scene.depths - 1)) < 0.03
    assert result["kept_share"] == pytest.approx(np.isfinite(pair.depths).mean())
    assert run_json(evaluate.main, "geometry", "--data", tmp_path / "out")["model_labelled_pairs"] == 2


def test_uncalibrated_eyes_are_aligned_and_negative_disparities_are_stored(scene, tmp_path, run_json):
    left = scene.images[0]
    right = cv2.warpAffine(left, np.float32([[0.9, 0, 25], [0, 1, 5]]), (512, 256))  # A slanted plane, 5 px too low.
    result = run_json(data.main, "label", write_images(tmp_path / "in", [(left, right)]), "--out", tmp_path / "out")
    pair = read_pair(*find_pairs(tmp_path / "out"))
    assert not result["metric"] and not pair.metric and pair.calibration.size == (256, 512)
    found = disparities(pair)[0]
    matches = pooled_matches([pair.images], SIZE)  # The stored right eye may have moved sideways too.
    plane = 0.1 * np.arange(512) + np.median(0.9 * matches[:, 0, 0] - matches[:, 1, 0])
    assert np.mean(found < -5) > 0.1 and np.nanmedian(np.abs(found - plane)) < 1
    again = estimate_depth(load_geometry(None), *pair.images)
    assert abs(again.view.alignment.shift) * 256 < 0.7


def test_labelling_resumes_counts_skipped_frames_and_never_mixes(scenes, tmp_path, run_json, refusal):
    dark = np.zeros_like(scenes[0].images)
    dark[1] = 1
    source = write_images(tmp_path / "in", [scenes[0].images, scenes[0].images[:, ::-1], dark])
    (out := tmp_path / "out").mkdir()
    (out / ".model-labelled.json.partial").touch()  # As a kill at the very start leaves it.
    first = run_json(data.main, "label", source, "--out", out)
    assert (first["frames"], first["pairs"], first["skipped"], first["new_frames"]) == (3, 2, 1, 3)
    shutil.rmtree(find_pairs(out)[0])
    source = source.rename(tmp_path / "moved")
    assert run_json(data.main, "label", source, "--out", out) == first | {"new_frames": 1}

    other = load_geometry(None)
    next(other.model.parameters()).add_(0.001)
    save_geometry(other.model, other.size, tmp_path / "model")
    assert "another model" in refusal(data.main, "label", source, "--out", out, "--model", tmp_path / "model")
    assert "another min_kept" in refusal(data.main, "label", source, "--out", out, "--min-kept", 0.5)
    another = write_images(tmp_path / "another", [scenes[1].images])
    assert "another source" in refusal(data.main, "label", another, "--out", out)
    assert "already holds" in refusal(data.main, "label", source, "--out", another)


@pytest.mark.parametrize(
    ("eyes", "name"),
    [
        ("left-right", "a.mp4"),
        ("right-left", "a.MKV"),
        ("top-bottom", "a.avi"),
        ("bottom-top", "a.ts"),
        (None, "a.mp4"),
    ],
)
def test_videos_give_the_right_frames_to_each_eye(tmp_path, eyes, name):
    frames = [[np.full((32, 48, 3), (8 * number, green, 0), np.uint8) for green in (50, 200)] for number in range(25)]
    if eyes:
        join, order = np.hstack if "left" in eyes else np.vstack, 1 if eyes.startswith(("left", "top")) else -1
        paths = [write_video(tmp_path / name, [join(pair[::order]) for pair in frames])]
    else:
        paths = [write_video(tmp_path / f"{eye}{name}", [pair[eye] for pair in frames]) for eye in (0, 1)]
    (recording,) = open_recordings(paths, 0.7, eyes=eyes)
    assert recording.frames == [0, 7, 14, 21]
    for number in (21, 0, 1, 7, 8, 24, 14):
        assert np.abs(np.subtract(recording.read(number), frames[number], dtype=int)).mean() < 2


def test_image_folders_pair_by_number_and_are_sampled_at_a_stated_rate(tmp_path):
    write_images(tmp_path, [np.full((2, 32, 32, 3), [[[[n]]], [[[n + 100]]]], np.uint8) for n in range(12)])
    (recording,) = open_recordings([tmp_path], 1.0, rate_hz=5)
    assert [[eye.max() for eye in recording.read(n)] for n in recording.frames] == [[0, 100], [5, 105], [10, 110]]


def test_doubtful_sources_are_refused_before_anything_is_written(scene, tmp_path, refusal):
    def refused(*words):
        message = refusal(data.main, "label", *words, "--out", tmp_path / "out")
        assert not (tmp_path / "out").exists()
        return message

    both = write_video(tmp_path / "both.mp4", [np.hstack(scene.images)] * 2)
    short = write_video(tmp_path / "short.mp4", [scene.images[0]])
    (tmp_path / "empty.mp4").touch()
    assert "--eyes left-right" in refused(both)
    assert "too little in common" in refused(both, "--eyes", "top-bottom")
    assert "has 2 frames but" in refused(both, short)
    assert "same picture" in refused(short, short)
    assert "cannot be read as a video" in refused(tmp_path / "empty.mp4", short)
    assert "--every must be" in refused(both, "--every", "nan")
    rig = write_calibration(tmp_path / "rig.json", scene.calibration)
    lowered = write_images(tmp_path / "lowered", [(scene.images[0], np.roll(scene.images[1], 6, 0))])
    assert "does not fit" in refused(lowered, "--calibration", rig)
    shutil.copy(lowered / "Left" / "0_Left.PNG", lowered / "Left" / "7.png")
    assert "7.png has no image of the same number" in refused(lowered)


@pytest.mark.parametrize("teacher", ["compact", "mast3r"])
def test_the_labels_train_the_compact_model(scene, tmp_path, run_json, teacher):
    flags = ()
    if teacher == "mast3r":  # Untrained, so nothing would pass the filter.
        write_golden_checkpoint(tmp_path / "small.pth", "small")
        save_geometry(load_geometry(str(tmp_path / "small.pth")).model, (32, 64), tmp_path / "teacher")
        flags = ("--model", tmp_path / "teacher", "--min-confidence", 1, "--max-disagreement", 512, "--min-kept", 0)
    source = write_images(tmp_path / "in", [scene.images, scene.images[:, ::-1], scene.images])
    assert run_json(data.main, "label", source, "--out", tmp_path / "labels", *flags)["pairs"] == 3
    errors = [
        run_json(
            train.main, "geometry", "--data", tmp_path / "labels", "--out", tmp_path / str(lr), "--size", 32, 64,
            "--steps", steps, "--batch-size", 2, "--lr", lr,
        )["validation"]["abs_rel"]
        for steps, lr in ((1, 1e-9), (20, 2e-3))
    ]  # fmt: skip
    assert errors[1] < errors[0]
    shutil.rmtree(tmp_path)  # The teacher's files are large.
