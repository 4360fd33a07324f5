import json
import shutil

import cv2
import keypoint_sets as known
import pytest
import torch
from safetensors.torch import load_file, save_file
from training_data import write_episode

from sst.checkpoint import load_checkpoint
from sst.cli.data import main as data_command
from sst.cli.eval import main as evaluate
from sst.cli.predict import main as predict
from sst.cli.train import main as train
from sst.cli.train import parse
from sst.data.video_file import VideoFile

QUICK = ["--size", "64", "96", "--steps", "2", "--batch-size", "2", "--optimiser", "adamw"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pose")
    train(["pose", "--data", str(known.write_surgical3d(folder / "pairs")), "--out", str(folder / "run"), *QUICK])
    return folder


def test_evaluation_scores_what_was_held_out_of_the_training_set_and_all_of_another(home, run_json, capsys):
    model = ["--model", home / "run", "--threshold", 0.001]
    result = run_json(evaluate, "pose", "--data", home / "pairs", *model)
    assert (result["scored"], result["images"], result["instruments"]) == ("held-out", 2, 4)
    assert {"rmse_visible", "rmse_occluded", "rmse_all", "visibility_accuracy", "recall", "oks_map"} <= set(result)
    evaluate(["pose", "--data", str(home / "pairs" / "pair0"), *map(str, model)])
    assert "2 Surgical3D images: 4 instruments" in capsys.readouterr().out


def test_prediction_on_a_folder_of_images_and_video(home, tmp_path, run_json):
    image = known.picture(0, 0)[:95]
    known.write_video(tmp_path / "in" / "case" / "a.mp4", [image] * 3)
    for name in ("a.png", "a.jpg"):
        cv2.imwrite(str(tmp_path / "in" / name), image)
    out = tmp_path / "out"
    result = run_json(
        predict, "keypoints", tmp_path / "in", "--out", out, "--model", home / "run", "--threshold", 0.001
    )
    assert (result["files"], result["frames"]) == (3, 5)
    drawn = cv2.imread(str(out / "a.png.png"))
    assert drawn.shape == image.shape and (drawn != image).any()
    assert VideoFile(out / "case" / "a.mp4.mp4").times == pytest.approx([0, 1 / 30, 2 / 30])
    frames = json.loads((out / "case" / "a.mp4.json").read_text())["frames"]
    assert [frame["frame"] for frame in frames] == [0, 1, 2]
    chances = frames[0]["tools"][0]["keypoints"]["tip_1"]["probabilities"]
    assert list(chances) == ["outside", "occluded", "visible"] and sum(chances.values()) == pytest.approx(1, abs=1e-3)


def test_fine_tuning_on_video_without_visibility_labels_claims_no_visibility(home, tmp_path, run_json):
    data, run = known.write_surgpose(tmp_path / "data"), tmp_path / "run"
    assert run_json(train, "pose", "--data", data, "--out", run, "--pose", home / "run", *QUICK)["steps"] == 2
    assert not (run / "frames").exists()
    model = ["--model", run / "model.safetensors", "--threshold", 0.001]
    assert run_json(evaluate, "pose", "--data", data, *model)["visibility_accuracy"] is None
    run_json(predict, "keypoints", home / "pairs" / "pair0" / "left.png", "--out", tmp_path / "out", *model)
    tool = json.loads((tmp_path / "out" / "left.png.json").read_text())["frames"][0]["tools"][0]
    assert list(tool["keypoints"]["k1"]["probabilities"]) == ["outside", "in_view"]


def test_a_policy_takes_a_model_of_other_keypoints_once_it_knows_their_tips(tmp_path, run_json, refusal):
    data, demos = known.write_surgpose(tmp_path / "data"), write_episode(tmp_path / "demo.h5", 0)
    run_json(train, "pose", "--data", data, "--out", tmp_path / "plain", *QUICK)
    run_json(train, "pose", "--data", data, "--out", tmp_path / "tips", "--twins", "k4", "k5", *QUICK)
    policy = ["policy", "--data", demos, "--out", tmp_path / "run", "--size", 32, 64, "--steps", 2, "--pose"]
    assert "name them with --twins" in refusal(train, *policy, tmp_path / "plain")
    assert "reads keypoints" in refusal(train, *policy, tmp_path / "tips", "--model.no-keypoints")
    assert run_json(train, *policy, tmp_path / "tips")["tips_found"] == {"PSM1": 0}
    assert load_checkpoint(tmp_path / "run").instruments.finder.skeleton.twins == ("k4", "k5")


def test_the_shipped_weights_find_tips_in_space(tmp_path, run_json):
    pytest.importorskip("warp", reason="the renderer needs Python 3.11")
    run_json(data_command, "synth", "--pairs", 12, "--seed", 100, "--workers", 1, "--out", tmp_path)
    result = run_json(evaluate, "pose", "--data", tmp_path)
    assert result["recall"] > 0.6 and result["median_visible"] < 5 and result["visibility_accuracy"] > 0.8
    assert result["tips_placed"] > 0.55 and result["tip_error_mm"] < 8


def test_a_model_of_format_version_1_opens_and_fine_tunes(home, tmp_path, run_json):
    data, new, old = ["--data", home / "pairs"], tmp_path / "new", tmp_path / "old"
    run_json(train, "pose", *data, "--out", new, "--model.rounds", 0, *QUICK)
    shutil.copytree(new, old)
    description = json.loads((old / "pose.json").read_text())
    del description["model"]["rounds"], description["loss"]["refined"], description["loss"]["occluded"]
    (old / "pose.json").write_text(json.dumps(description | {"version": 1}))
    dense = {"dense.layers.0.0.weight": torch.zeros(64, 64, 3, 3)}
    save_file(load_file(new / "model.safetensors") | dense, old / "model.safetensors")
    before, after = (run_json(evaluate, "pose", *data, "--model", run, "--threshold", 0.001) for run in (old, new))
    assert before == after and before["detections"]
    assert run_json(train, "pose", *data, "--pose", old, "--out", tmp_path / "tuned", *QUICK)["steps"] == 2


def test_refusals(home, tmp_path, refusal):
    model, out = ["--model", home / "run"], ["--out", tmp_path / "out"]
    assert "no keypoint labels" in refusal(train, "pose", "--data", tmp_path, *out)
    assert "multiples of 32" in refusal(train, "pose", "--data", tmp_path, *out, "--size", 144, 256)
    assert "twins must be two of" in refusal(train, "pose", "--data", home / "pairs", *out, "--twins", "a", "b")
    assert "the model finds shaft" in refusal(evaluate, "pose", "--data", known.write_coco(tmp_path / "coco"), *model)
    assert "sst-train pose" in refusal(evaluate, "pose", "--data", home / "pairs", "--model", tmp_path)
    for name in ("bad.png", "bad.mp4"):
        (tmp_path / name).write_text("text")
        assert f"{name} cannot be read" in refusal(predict, "keypoints", tmp_path / name, *out, *model)
    assert not (tmp_path / "out").exists()
    assert "already holds" in refusal(predict, "keypoints", tmp_path / "bad.png", "--out", home, *model)


def test_the_paper_preset_has_the_papers_settings():
    s = parse(["pose", "--config", "pose-paper", "--data", "a", "--out", "b"])
    assert (s.loss.keypoints, s.loss.confidence, s.loss.occlusion) == (12, 0, 1)
    assert (s.loss.distance, s.loss.heat, s.loss.parts, s.model.strides) == (0, 0, 0, (8, 16, 32))
    assert (s.epochs, s.steps, s.batch_size * s.accumulate, s.optimiser, s.sgd_after) == (30, None, 128, "adamw", 10000)
