"""The commands, one after another, with the shipped geometry model."""

import base64
import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from browser import MARKUP
from golden_rule import write_golden_checkpoint
from jhu_folder import build_jhu_folder, build_made_up_jhu_folder

from policies.sst import SSTPolicy
from robot.actions import CODECS
from robot.episode_file import read_episode
from robot.keypoints import GuardSettings, VisibilityGuard
from sst.checkpoint import load_checkpoint
from sst.cli import demo, deploy, train
from sst.data.samples import Samples
from sst.predictor import PolicyPredictor
from sst.report.demo import write_report
from sst.training.policy_batches import AHEAD_S

DEMO = ("--demonstrations", "3", "--steps", "400", "--episodes", "1", "--workers", "1")


@pytest.fixture(scope="module")
def demo_run(tmp_path_factory):
    pytest.importorskip("mujoco", reason="the simulator needs Python 3.11")
    out = tmp_path_factory.mktemp("demo")
    demo.main(["--out", str(out), *DEMO])
    return out


def test_the_demo_ends_with_a_report_in_one_file(demo_run):
    page = (demo_run / "report.html").read_text(encoding="utf-8")
    assert "of 1 trials succeeded" in page and "Wilson interval" in page
    sources = re.findall(r'src="([^"]*)"', page)
    assert {source.split(";")[0] for source in sources} == {"data:video/webm", "data:image/jpeg", "data:image/svg+xml"}
    with av.open(io.BytesIO(base64.b64decode(sources[0].split(",")[1]))) as video:
        assert sum(1 for _ in video.decode()) == len(read_episode(next((demo_run / "trials").glob("*.h5"))))


def test_a_browser_shows_the_report_and_a_tasks_name_as_text(demo_run, tmp_path, browse):
    result = json.loads((demo_run / "trials" / "results.json").read_text()) | {"task": MARKUP}
    write_report(tmp_path / "report.html", demo_run / "policy", demo_run / "trials", result)
    shown = browse(tmp_path / "report.html")
    assert f"SST demo: {MARKUP}" in shown["text"] and (shown["pictures"], shown["videos"]) == (4, 1)


def test_the_demo_keeps_what_it_has_made(demo_run, run_json, refusal):
    weights = demo_run / "policy" / "model.safetensors"
    written = weights.stat().st_mtime_ns
    assert 0 <= run_json(demo.main, "--out", demo_run, *DEMO)["success_rate"] <= 1
    assert "other settings" in refusal(demo.main, "--out", demo_run, *DEMO, "--seed", 1)
    assert "already holds" in refusal(demo.main, "--out", demo_run / "policy", *DEMO)
    assert weights.stat().st_mtime_ns == written


def test_delays_and_wrong_images_reach_the_policy(demo_run, tmp_path, run_json):
    delays = ("--camera-delay-ms", 150, "--inference-delay-ms", 200)
    command = ("--robot", "sim", "--policy", demo_run / "policy", "--episodes", 1, "--out", tmp_path)
    result = run_json(deploy.main, *command, *delays, "--wrong-images")
    assert result["holds"] == {"no_chunk": 2}
    name = result["trials"][0]["file"]
    fooled, plain = read_episode(tmp_path / name), read_episode(demo_run / "trials" / name)
    np.testing.assert_allclose((fooled.time - fooled.cameras["left"].time)[2:], 0.15, atol=1e-6)
    np.testing.assert_array_equal(fooled.arms["PSM1"].setpoint_pose[0], plain.arms["PSM1"].setpoint_pose[0])
    assert np.abs(fooled.rgb("left", 0).astype(int) - plain.rgb("left", 0)).mean() > 5


def test_replay_reports_training_episodes_apart_wherever_they_have_moved(demo_run, tmp_path, run_json):
    policy, data = (shutil.copytree(demo_run / name, tmp_path / name) for name in ("policy", "demonstrations"))
    result = run_json(deploy.main, "--robot", "replay", "--policy", policy, "--data", data)
    assert sorted(episode["trained_on"] for episode in result["episodes"]) == [False, True, True]
    assert result["position_error_mm"] == result["held_out"]["0.5s"]["position_error_mm"]
    for ahead in ("0.5s", "1s"):
        assert result["training"][ahead]["position_error_mm"] < result["training"][ahead]["stand_still_error_mm"]


def test_each_mistake_in_deployment_gets_one_clear_error(demo_run, tmp_path, refusal):
    def replay(data, policy=demo_run / "policy"):
        message = refusal(deploy.main, "--robot", "replay", "--policy", policy, "--data", data)
        assert message.startswith("error: ") and message.count("\n") == 1
        return message

    assert f"{tmp_path / 'nowhere'} does not exist" in replay(tmp_path / "nowhere")
    assert f"{tmp_path / 'no-run'} does not exist" in replay(demo_run / "demonstrations", tmp_path / "no-run")
    cut = tmp_path / "cut.h5"
    cut.write_bytes(next((demo_run / "demonstrations").glob("*.h5")).read_bytes()[:100_000])
    assert f"{cut} is truncated" in replay(cut)
    build_made_up_jhu_folder(tmp_path / "other-arm", episodes=1, arms=("PSM2",))
    assert "does not fit" in replay(tmp_path / "other-arm")


@pytest.mark.parametrize("config", ["sst-compact", "sst"])
def test_real_poses_and_frames_in_jhu_folders_train_and_replay(config, samples, tmp_path, run_json):
    build_jhu_folder(tmp_path / "jhu", samples, episodes=3, seconds=2.0)
    flags = ("--steps", 150)
    if config == "sst":
        write_golden_checkpoint(tmp_path / "mast3r.pth", "small")
        small = ("--size", 48, 64, "--model.width", 48, "--model.layers", 2, "--chunk-steps", 35, "--batch-size", 8)
        flags += ("--geometry", tmp_path / "mast3r.pth", "--lr", 0.003, *small)
    run_json(train.main, "policy", "--config", config, "--data", tmp_path / "jhu", "--out", tmp_path / "run", *flags)
    result = run_json(deploy.main, "--robot", "replay", "--policy", tmp_path / "run", "--data", tmp_path / "jhu")
    (tmp_path / "mast3r.pth").unlink(missing_ok=True)
    assert (result["held_out"]["episodes"], result["training"]["episodes"]) == (1, 2)
    assert result["stand_still_error_mm"] > 1
    assert not result["held_out"]["holds"]
    assert np.isfinite(result["held_out"]["1s"]["position_error_mm"])


def test_the_policy_tells_the_guard_where_each_arms_tip_is(demo_run):
    checkpoint = load_checkpoint(demo_run / "policy")
    assert checkpoint.description.gives_keypoints
    episode, predictor = read_episode(next((demo_run / "demonstrations").glob("*.h5"))), PolicyPredictor(checkpoint)
    guard, tips = VisibilityGuard(GuardSettings()), []
    for step in range(len(episode)):
        seen = episode.observation(step)
        keypoints = predictor.predict([seen]).keypoints
        guard.update(seen.time, keypoints)
        assert guard.verdict(seen.time, ["PSM1"]) == (1, None)
        tips.append([keypoints[arm].pixels[-1] if arm in keypoints else (np.nan,) * 2 for arm in ("PSM1", "PSM2")])
    working, idle = np.nanmax(tips, 0) - np.nanmin(tips, 0)
    assert np.linalg.norm(working) > 30 and np.linalg.norm(idle) < 12

    blank = replace(seen, time=seen.time + 2, images={eye: replace(x, rgb=0 * x.rgb) for eye, x in seen.images.items()})
    chunk = predictor.predict([blank])
    assert chunk.keypoints == {} and np.isfinite(chunk.actions["PSM1"]).all()


def test_training_and_deployment_give_the_policy_the_same_instruments(demo_run, tmp_path, run_json, monkeypatch):
    given, predict = [], SSTPolicy.predict
    monkeypatch.setattr(SSTPolicy, "predict", lambda self, batch: given.append(batch["tools"]) or predict(self, batch))
    data = demo_run / "demonstrations"
    result = run_json(train.main, "policy", "--data", data, "--out", tmp_path / "run", "--steps", 1)
    assert result["tips_found"]["PSM1"] > 0.95
    cached, episode = torch.cat(given).cpu(), read_episode(Path(result["held_out"][0]))
    given.clear()
    predictor = PolicyPredictor(load_checkpoint(tmp_path / "run"))
    samples = Samples([episode], ["PSM1"], CODECS[predictor.checkpoint.codec], 1)
    for step in samples.episode_steps[0].tolist():
        predictor.predict([episode.observation(step)])
    validated = samples.reach(np.arange(len(samples)))[:, 0] >= AHEAD_S * predictor.checkpoint.rate_hz
    assert cached.std(0).max() > 0.1
    torch.testing.assert_close(torch.cat(given).cpu()[validated], cached, atol=0.02, rtol=0)
