"""ONNX Runtime gives torch's answers from the exported files."""

import json

import numpy as np
import pytest
from training_data import SIZE, write_episode

from robot.episode_file import read_episode
from robot.observation import ArmState, Image, Observation
from sst.checkpoint import load_checkpoint
from sst.cli.predict import main
from sst.cli.train import main as train
from sst.detector import load_detector
from sst.instruments.tokens import Instruments
from sst.predictor import PolicyPredictor

onnxruntime = pytest.importorskip("onnxruntime", reason="it comes with the dev extra")


def exported(run_json, model, out):
    result = run_json(main, "export", model, "--out", out)
    session = onnxruntime.InferenceSession(out)
    facts = json.loads(session.get_modelmeta().custom_metadata_map["sst"])
    return facts, lambda **inputs: dict(zip(result["outputs"], session.run(None, inputs), strict=True))


def test_the_keypoint_model(tmp_path, run_json):
    random_pair = pytest.importorskip("surgical3d.scenes", reason="the renderer needs Python 3.11").random_pair
    (facts, graph), detector, counts = exported(run_json, "shipped", tmp_path / "a.onnx"), load_detector("shipped"), []
    for index in range(4):
        image = random_pair(100, index, detector.description.size).images[0]
        [expected], found = detector([image], 0.25), graph(image=image[None])
        counts.append(count := len(expected.scores))
        assert len(found["scores"]) == 20 and not found["scores"][count:].any()
        for name, values in vars(expected).items():
            np.testing.assert_allclose(found[name][:count], values, atol=0.02, err_msg=name)
    assert max(counts) > 1 and "tip_2" in facts["keypoints"]


def test_the_compact_policy(tmp_path, run_json, monkeypatch):
    paths = [write_episode(tmp_path / "demos" / f"{number}.h5", number) for number in range(2)]
    run_json(train, "policy", "--data", tmp_path / "demos", "--size", *SIZE, "--steps", 3, "--out", tmp_path / "run")
    facts, graph = exported(run_json, tmp_path / "run", tmp_path / "a.onnx")
    predictor = PolicyPredictor(saved := load_checkpoint(tmp_path / "run"))
    tools = np.random.default_rng(0).normal(size=(1, saved.instruments.width)).astype(np.float32)
    monkeypatch.setattr(Instruments, "tokens", lambda *_: tools)
    for jaw, episode in zip((0.4, 0.6), map(read_episode, paths), strict=True):
        frames = {eye: episode.rgb(eye, 0) for eye in ("left", "right")}
        arms = {"PSM1": ArmState(np.eye(4), np.eye(4), jaw, 0.5)}
        seen = Observation(0.0, {eye: Image(rgb, 0.0) for eye, rgb in frames.items()}, arms)
        left, right = saved.view(*frames.values())
        found = graph(left=left[None], right=right[None], jaws=np.float32([[jaw, 0.5]]), tools=tools[None])["actions"]
        apart = (found[0] - predictor.predict([seen]).actions["PSM1"]) / saved.action_scaling.scale
        assert np.abs(apart).max() < 0.01
    assert (facts["arms"], facts["codec"], facts["rate_hz"]) == (["PSM1"], "step-delta", 10)


def test_an_existing_file_is_kept(tmp_path, refusal):
    (out := tmp_path / "a.onnx").write_text("mine")
    assert f"{out} exists" in refusal(main, "export", "shipped", "--out", out)
    assert out.read_text() == "mine"
