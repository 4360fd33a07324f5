"""Each baseline, shrunk, through the commands that train and deploy it. Nothing here needs the network."""

import json
import shutil
import socket
from contextlib import closing
from dataclasses import replace
from itertools import count
from threading import Thread

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import save_file
from timm import create_model
from training_data import write_episode

from robot.actions import CODECS
from robot.episode_file import read_episode
from robot.errors import InputError
from robot.stereo_view import StereoView
from sst.checkpoint import load_checkpoint
from sst.cli import deploy, train
from sst.data.feature_cache import FeatureCache
from sst.data.features import Extractor
from sst.data.samples import Samples
from sst.predictor import PolicyPredictor
from sst.serving.client import RemotePolicy
from sst.serving.server import answer
from sst.training import trainer

SIZE = (36, 64)  # Of the simulator's shape.
CAMERAS = ("left", "right", "wrist_psm1")
TRANSFORMER = {"width": 32, "feed_forward": 32, "encoder_layers": 1, "layers": 1, "latent": 4}
MODELS = {
    "act-cpu": TRANSFORMER,
    "srt-cpu": TRANSFORMER,
    "diffusion-cpu": {"widths": [32], "observed_steps": 2, "spatial_points": 8, "sampling_steps": 2},
}
STEPS = {"act-cpu": 60, "srt-cpu": 90, "diffusion-cpu": 30}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """With the runs, and without the ResNet file that ACT started from."""
    home = tmp_path_factory.mktemp("baselines")
    for number in range(4):
        write_episode(home / "demos" / f"{number}.h5", number, size=SIZE, eyes=CAMERAS, calibration=None)
    torch.manual_seed(0)
    save_file(create_model("resnet18", layers=[2, 0, 0, 0]).state_dict(), resnet := home / "resnet.safetensors")
    for name, model in MODELS.items():
        values = {"config": name, "data": str(home / "demos"), "size": [16, 32], "chunk_s": 0.6, "batch_size": 8}
        vision = {"pretrained": str(resnet) if name == "act-cpu" else None, "stages": 1, "frozen_stages": 0}
        values |= {"steps": STEPS[name], "lr": 0.01, "model": model | {"vision": vision}}
        (home / f"{name}.yaml").write_text(yaml.safe_dump(values))
        train.main(["policy", "--config", str(home / f"{name}.yaml"), "--out", str(home / name)])
    resnet.unlink()
    return home


@pytest.fixture(params=MODELS)
def run(home, request):
    return home / request.param


@pytest.fixture(scope="module")
def episode(home):
    return read_episode(home / "demos" / "0.h5")


def test_it_learns_which_way_to_go_from_the_images_and_replays(run, home, run_json):
    last = json.loads((run / "history.json").read_text())["validation"][-1]
    replayed = run_json(deploy.main, "--robot", "replay", "--policy", run, "--data", home / "demos" / "1.h5")
    for errors in (last, replayed):
        assert errors["stand_still_error_mm"] == pytest.approx(5)
        assert errors["position_error_mm"] < 1.5


def test_it_drives_the_simulator(run, tmp_path, run_json, monkeypatch):
    pytest.importorskip("mujoco", reason="the simulator needs Python 3.11")
    monkeypatch.setattr("surgical3d.tasks.peg.PegPickup.time_limit_s", 0.2)
    flags = ("--episodes", 1, "--seed", 100, "--workers", 1, "--out", tmp_path)
    result = run_json(deploy.main, "--robot", "sim", "--policy", run, *flags)
    rollout = read_episode(tmp_path / result["trials"][0]["file"])
    assert not result["holds"] and np.ptp(rollout.arms["PSM1"].setpoint_pose[:, :3, 3], axis=0).max() > 1e-5
    assert ("wrist_psm1" in rollout.cameras) == (run.name == "srt-cpu")


def test_served_it_answers_as_it_does_locally(run, episode):
    checkpoint, recent = load_checkpoint(run), [episode.observation(step) for step in range(3)]
    predictor = PolicyPredictor(checkpoint)
    local = [predictor.predict(recent[:n]).actions["PSM1"] for n in (1, 3)]
    near, far = socket.socketpair()
    server = Thread(target=answer, args=(far, predictor, checkpoint.description))
    server.start()
    with near, far, closing(RemotePolicy(near, "the server")) as remote:
        np.testing.assert_allclose([remote.predict(recent[:n]).actions["PSM1"] for n in (1, 3)], local, atol=1e-7)
    server.join()


def test_diffusion_is_deployed_on_the_frames_that_it_was_trained_on(home, episode, tmp_path, monkeypatch):
    checkpoint, steps, given = load_checkpoint(home / "diffusion-cpu"), np.array([0, 4, 9]), []
    cache = FeatureCache(Extractor(), "images", [episode] * 2, [checkpoint.view] * 2, [steps + 1, steps], frames=2)
    cache.fill(tmp_path)
    monkeypatch.setattr(checkpoint.policy, "predict", lambda batch: given.append(batch) or torch.zeros(1, 6, 7))
    for step in steps:
        PolicyPredictor(checkpoint).predict([episode.observation(n) for n in range(max(step - 3, 0), step + 1)])
    images = cache[np.arange(3, 6)]["images"]
    assert torch.equal(torch.cat([batch["images"] for batch in given]), images)
    np.testing.assert_array_equal(images[2, 0], StereoView(SIZE, (16, 32))(*[episode.rgb("left", 8)] * 2)[0])


def test_diffusions_actions_span_the_range_that_it_clips_to(home):
    checkpoint = load_checkpoint(home / "diffusion-cpu")
    episodes = filter(checkpoint.trained_on, map(read_episode, (home / "demos").iterdir()))
    samples = Samples(list(episodes), ["PSM1"], CODECS[checkpoint.codec], 6)
    actions, valid = samples.actions(np.arange(len(samples)))
    scaled = checkpoint.action_scaling.normalise(actions)[valid[..., 0]]
    assert (scaled[:, 0].min(), scaled[:, 0].max(), np.abs(scaled).max()) == pytest.approx((-1, 1, 1))


def test_srt_refuses_to_go_without_its_wrist_camera(home, episode, tmp_path, refusal):
    flags = ("policy", "--config", home / "srt-cpu.yaml", "--out", tmp_path / "run", "--data")
    demos = shutil.copytree(home / "demos", tmp_path / "demos")
    bare = write_episode(demos / "bare.h5", 4, size=SIZE, calibration=None)
    assert "sst-data collect --wrist-cameras" in refusal(train.main, *flags, bare)
    assert "bare.h5 has no wrist_psm1" in refusal(train.main, *flags, demos)
    assert "no such camera" in refusal(deploy.main, "--robot", "replay", "--policy", home / "srt-cpu", "--data", bare)
    seen = episode.observation(0)
    seen.images["wrist_psm1"] = replace(seen.images["left"], rgb=np.zeros((40, 40, 3), np.uint8))
    with pytest.raises(InputError, match="64x36 images from wrist_psm1, but these are 40x40"):
        PolicyPredictor(load_checkpoint(home / "srt-cpu")).predict([seen])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--config", "act", "--geometry", "runs/mast3r"), "has no geometry model"),
        (("--config", "diffusion", "--untrained-backbone"), "off without the compact backbone"),
        (("--minutes", 0), "`minutes` must be positive"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(refusal, tmp_path, flags, message):
    assert message in refusal(train.main, "policy", "--data", tmp_path, "--out", tmp_path / "run", *flags)


def test_an_untrained_backbone_is_the_one_that_is_deployed(home, tmp_path, run_json):
    flags = ("policy", "--data", home / "demos", "--size", 32, 64, "--steps", 1, "--model.no-keypoints")
    flags += ("--cache", tmp_path / "cache", "--batch-size", 2)
    run_json(train.main, *flags, "--out", tmp_path / "trained")
    run_json(train.main, *flags, "--out", tmp_path / "untrained", "--untrained-backbone")
    trained, untrained = (load_checkpoint(tmp_path / name).geometry for name in ("trained", "untrained"))
    assert not any(map(torch.equal, trained.parameters(), untrained.parameters()))
    assert len(list((tmp_path / "cache").glob("*.features"))) == 8


def test_minutes_count_caching_and_resumption_and_the_schedule_ends(home, tmp_path, run_json, refusal, monkeypatch):
    """On a clock by which caching takes 2 minutes, and a step 0.25."""
    clock, rates, calls = [0.0], [], count(1)
    fill, learning_rate = FeatureCache.fill, trainer.learning_rate

    def slow_fill(cache, folder):
        clock[0] += 0 if folder.exists() else 120
        fill(cache, folder)

    def slow_step(*arguments):
        if next(calls) == 11:
            raise KeyboardInterrupt
        clock[0] += 15
        rates.append(learning_rate(*arguments))
        return rates[-1]

    monkeypatch.setattr("sst.training.stopwatch.monotonic", lambda: clock[0])
    monkeypatch.setattr(FeatureCache, "fill", slow_fill)
    monkeypatch.setattr(trainer, "learning_rate", slow_step)
    flags = ["policy", "--config", home / "srt-cpu.yaml", "--batch-size", 2, "--save-every", 10]
    assert "leaves none of --minutes 1" in refusal(train.main, *flags, "--minutes", 1, "--out", tmp_path / "short")
    flags += ["--minutes", 7, "--out", tmp_path / "run"]
    with pytest.raises(SystemExit, match="130"):
        run_json(train.main, *flags)
    clock[0] += 3600
    result = run_json(train.main, *flags)
    for record in (result, json.loads((tmp_path / "run" / "run.json").read_text())):
        assert (record["samples_seen"], record["training_minutes"]) == (21 * 2, 7.25)
    assert rates[1:] == sorted(rates[1:], reverse=True) and rates[1] > 0.009 and rates[-1] < 0.0001
