"""No test here opens a viewer or a socket: each saves a file and reads it back."""

import os
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from bag_files import arm_messages, write_bag, write_messages
from motion import SIZE, known_motion
from recordings import Scripted, make_episode, motionless, straight
from training_data import write_episode

from robot.camera import StereoCalibration
from robot.keypoints import ToolKeypoints
from robot.loop import LoopSettings
from robot.safety import Limits
from sst.cli import data, deploy, train
from sst.evaluation.replay import evaluate_replay
from sst.report import rerun_file as files

pytest.importorskip("rerun", reason="it is in the rerun extra")


@pytest.fixture(autouse=True)
def no_viewer(monkeypatch):
    """Collects the commands that would have started one."""
    calls = []
    monkeypatch.setenv("CI", "1")
    monkeypatch.setattr(files.subprocess, "call", lambda words, **_: calls.append((words, load(words[-1]))) or 0)
    return calls


def load(path):
    """For each recording, by `entity:field`, its rows as (seconds, values)."""
    from rerun.chunk import RrdReader

    reader, recordings = RrdReader(path), []
    for store in reader.recordings():
        rows = defaultdict(list)
        for chunk in reader.stream(store=store):
            batch = chunk.to_record_batch()
            times = [0] * len(batch) if chunk.is_static else batch["time"].cast("int64").to_numpy() / 1e9
            for name in (name for name in batch.schema.names if ":" in name):
                rows[f"{chunk.entity_path}:{name.rpartition(':')[2]}"] += zip(
                    times, batch[name].to_pylist(), strict=True
                )
        recordings.append({key: sorted(values, key=lambda row: row[0]) for key, values in rows.items()})
    return sorted(recordings, key=lambda recording: recording["/notes:text"][0][1])


def test_each_episode_is_a_recording_with_its_frames_paths_and_jaws(tmp_path, run_json):
    motions = [known_motion(seed) for seed in range(4)]
    for seed, motion in enumerate(motions):
        write_bag(tmp_path / "bags" / f"{seed}.bag", motion)
    out = tmp_path / "new" / "a.rrd"
    result = run_json(data.main, "view", tmp_path / "bags", "--out", out, "--skip", 1, "--episodes", 2, "--no-cloud")
    assert [Path(source).name for source in result["episodes"]] == ["1.bag", "2.bag"]
    assert list(out.parent.iterdir()) == [out]
    for shown, motion in zip(load(out), motions[1:3], strict=True):
        arm = motion.arms["PSM2"]
        assert [bytes(blob[0]) for _, blob in shown["/images/right:blob"]] == motion.cameras["right"].frames
        np.testing.assert_allclose([time for time, _ in shown["/images/left:blob"]], motion.time, atol=1e-6)
        path = shown["/poses/PSM2/setpoint_path:strips"][0][1][0]
        np.testing.assert_allclose(path, arm.setpoint_pose[:, :3, 3], atol=1e-7)
        by_columns = np.reshape(shown["/poses/PSM2/tool:mat3x3"][5][1], (3, 3))
        np.testing.assert_allclose(by_columns.T, arm.measured_pose[5, :3, :3], atol=1e-6)
        jaws = [value[0] for _, value in shown["/jaw_deg/PSM2/setpoint:scalars"]]
        np.testing.assert_allclose(jaws, np.degrees(arm.setpoint_jaw))


@pytest.mark.parametrize(
    ("frame", "calibrated", "root", "said"),
    [
        ("ECM", True, "poses", "No hand-eye calibration"),
        ("PSM1_base", True, "camera", "whose pose in PSM1_base is unknown"),
        ("ECM", False, "camera", "not metres"),
    ],
)
def test_the_cloud_joins_the_poses_only_where_their_frames_are_related(tmp_path, frame, calibrated, root, said):
    from sst.report.rerun_scene import Scenes, cloud_model

    motion = known_motion(steps=4)
    # A disparity of 6 pixels is then 75 mm away, and the picture lies to the right of the optical axis, and below.
    calibration = StereoCalibration.rectified(SIZE, 90.0, 0.005, (24, 16)) if calibrated else None
    with files.rerun_file(tmp_path / "a.rrd") as new_recording:
        episode = replace(motion, info=replace(motion.info, pose_frame=frame, calibration=calibration))
        Scenes(new_recording, cloud_model(None), 0.06).show(episode)
    (shown,) = load(tmp_path / "a.rrd")
    assert [key for key in shown if key.endswith("cloud:positions")] == [f"/{root}/cloud:positions"]
    assert said in shown["/notes:text"][0][1][0]
    clouds = shown[f"/{root}/cloud:positions"]
    assert len(clouds) == 2
    if calibrated:
        sign = -1 if root == "poses" else 1
        np.testing.assert_allclose(np.median(clouds[0][1], axis=0), (0.0196 * sign, 0.0129 * sign, 0.075), rtol=0.15)


def test_a_recording_without_images_or_jaw_still_shows_its_paths(tmp_path, run_json):
    write_messages(tmp_path / "a.bag", [x for x in arm_messages(known_motion()) if "jaw" not in x.topic])
    run_json(data.main, "view", tmp_path / "a.bag", "--out", tmp_path / "a.rrd")
    (shown,) = load(tmp_path / "a.rrd")
    assert "/poses/PSM1/measured_path:strips" in shown and "needs both eyes" in shown["/notes:text"][0][1][0]


def test_a_replay_shows_predicted_against_recorded_paths_and_keypoints(tmp_path):
    from sst.report.rerun_scene import Scenes

    tool = ToolKeypoints(("tip", "wrist"), np.array([[1.0, 2], [3, 4]]), np.eye(3)[[2, 1]])
    still = motionless(steps=5).answer
    predictor = Scripted(lambda seen: replace(still(seen), keypoints={"PSM1": tool} if seen.time < 0.25 else {}))
    episodes = [make_episode(np.arange(11) / 10, {"PSM1": straight}, name=name) for name in ("old", "new")]
    words = (predictor, episodes, lambda episode: episode.source.name == "old", LoopSettings(10, 0), Limits())
    with files.rerun_file(tmp_path / "a.rrd") as new_recording:
        assert evaluate_replay(*words, Scenes(new_recording, None).show, 1) == evaluate_replay(*words)
    (shown,) = load(tmp_path / "a.rrd")
    assert shown["/notes:text"][0][1][0].startswith("new")
    (time, predicted), (_, recorded) = (shown[f"/poses/PSM1/{x}:strips"][2] for x in ("predicted", "recorded"))
    assert time == pytest.approx(0.2)
    np.testing.assert_allclose(np.array(predicted)[0, :, 0], [0.002] * 6, atol=1e-7)
    np.testing.assert_allclose(np.array(recorded)[0, :, 0], np.arange(2, 8) / 1000, atol=1e-7)
    points = [values for _, values in shown["/images/left/keypoints/PSM1:positions"]]
    assert points[2:4] == [[[1.5, 2.5], [3.5, 4.5]], []]


def test_deploy_saves_a_replay_or_hands_it_to_a_viewer_on_loopback(tmp_path, run_json, monkeypatch, no_viewer):
    for number in range(2):
        write_episode(tmp_path / "demos" / f"{number}.h5", number, steps=8)
    model = {"width": 32, "layers": 1, "heads": 2, "level_width": 8, "landmarks": 4}
    tiny = {"size": [32, 64], "model": model, "rate_hz": 10, "chunk_s": 0.6, "steps": 1, "batch_size": 2}
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(tiny))
    run_json(
        train.main,
        "policy",
        "--config",
        tmp_path / "tiny.yaml",
        "--data",
        tmp_path / "demos",
        "--out",
        tmp_path / "run",
    )
    replay = ("--robot", "replay", "--policy", tmp_path / "run", "--data", tmp_path / "demos", "--rerun")
    assert run_json(deploy.main, *replay, "--out", tmp_path / "a.rrd")["position_error_mm"] > 0
    saved = load(tmp_path / "a.rrd")
    assert len(saved) == 2 and not no_viewer
    assert {"/poses/PSM1/predicted:strips", "/poses/cloud:positions", "/images/left:blob"} <= saved[0].keys()

    monkeypatch.setenv("DISPLAY", "none")
    run_json(deploy.main, *replay, "--episodes", 1)
    ((words, shown),) = no_viewer
    assert words[3:7] == ["--bind", "127.0.0.1", "--port", "auto"] and len(shown) == 1
    assert not Path(words[-1]).parent.exists()


def test_analytics_are_turned_off(tmp_path, monkeypatch):
    monkeypatch.delenv("CI")
    with files.rerun_file(tmp_path / "a.rrd") as new_recording:
        assert "CI" in os.environ
        with new_recording("empty"):
            pass


def test_refusals_leave_nothing_behind(tmp_path, refusal, monkeypatch):
    (tmp_path / "old.rrd").write_text("kept")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "platform", "linux")
    assert "--out NAME.rrd" in refusal(data.main, "view", tmp_path)
    assert "already exists" in refusal(data.main, "view", tmp_path, "--out", tmp_path / "old.rrd")
    assert "end in .rrd" in refusal(data.main, "view", tmp_path, "--out", tmp_path / "new")
    assert "no episodes" in refusal(data.main, "view", tmp_path, "--out", tmp_path / "new.rrd")
    assert "for --robot replay" in refusal(deploy.main, "--robot", "sim", "--policy", "expert", "--rerun")
    monkeypatch.setitem(sys.modules, "rerun", None)
    assert "pip install '.[rerun]'" in refusal(data.main, "view", tmp_path)
    assert "'.[rerun]'" in refusal(deploy.main, "--robot", "replay", "--policy", "run", "--data", tmp_path, "--rerun")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("old.rrd", "kept")]
