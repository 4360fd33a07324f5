import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import yaml
from filelock import FileLock
from training_data import CALIBRATION, SIZE, write_episode

from policies.geometry.compact import CompactStereo
from policies.settings import CompactSettings
from policies.sst import SSTPolicy
from robot.actions import CODECS
from robot.camera import StereoCalibration
from robot.episode import resample
from robot.episode_file import read_episode
from robot.errors import InputError
from robot.observation import Commander
from robot.stereo_view import StereoView
from sst.checkpoint import load_checkpoint
from sst.cli.train import main
from sst.data.feature_cache import FeatureCache
from sst.data.features import Extractor
from sst.geometry_files import load_geometry, save_geometry
from sst.predictor import PolicyPredictor
from sst.processes import threads
from sst.settings import PolicyTraining, load_settings
from sst.training.lesson import Lesson
from sst.training.stopwatch import Stopwatch

OPEN_FILES = Path("/proc/self/fd")
MODEL = {"width": 32, "layers": 1, "heads": 2, "level_width": 8, "landmarks": 4, "token_dropout": 0.5}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("training")
    torch.manual_seed(0)
    save_geometry(CompactStereo(CompactSettings()), SIZE, home / "geometry")
    for number in range(4):
        write_episode(home / "demos" / f"{number}.h5", number)
    tiny = {"data": str(home / "demos"), "geometry": str(home / "geometry"), "size": list(SIZE), "model": MODEL}
    tiny |= {"rate_hz": 10, "chunk_s": 0.6, "codec": "step-delta", "steps": 2, "batch_size": 8, "lr": 0.005}
    (home / "tiny.yaml").write_text(yaml.safe_dump(tiny))
    return home


@pytest.fixture(scope="module")
def run(home):
    main(["policy", "--config", str(home / "tiny.yaml"), "--out", str(home / "run"), "--steps", "150"])
    return home / "run"


@pytest.fixture
def train(home, tmp_path, capsys):
    def train(*flags, out="run"):
        capsys.readouterr()
        main(["policy", "--config", str(home / "tiny.yaml"), "--out", str(tmp_path / out), "--json", *map(str, flags)])
        printed = capsys.readouterr()
        return json.loads(printed.out) | {"notes": printed.err}

    return train


@pytest.fixture
def refusal(train, capsys):
    def refusal(*flags, **options):
        with pytest.raises(SystemExit, match="2"):
            train(*flags, **options)
        return capsys.readouterr().err

    return refusal


@pytest.fixture
def demos(home, tmp_path):
    return shutil.copytree(home / "demos", tmp_path / "demos")


def spoil_step(patch, step, spoil):
    loss, calls = SSTPolicy.loss, iter(range(1, 1000))
    patch.setattr(SSTPolicy, "loss", lambda *args: spoil(loss(*args)) if next(calls) == step else loss(*args))


def interrupt(_):
    raise KeyboardInterrupt


def test_learns_which_way_to_go_from_the_images(run):
    history = json.loads((run / "history.json").read_text())
    last = history["validation"][-1]
    assert last["stand_still_error_mm"] == pytest.approx(5)
    assert last["stand_still_error_deg"] == pytest.approx(np.degrees(0.05))
    assert last["position_error_mm"] < 1 and last["rotation_error_deg"] < 0.6
    assert history["loss"][-1]["loss"] < history["loss"][0]["loss"] / 3
    assert any((run / "tensorboard").iterdir()) and not (run / "resume.safetensors").exists()
    assert (run / "model.safetensors").stat().st_mode == (run / "policy.json").stat().st_mode


def test_the_predictor_repeats_validation_from_moved_files(run, demos, tmp_path):
    checkpoint = load_checkpoint(shutil.copytree(run, tmp_path / "moved"))
    episodes = [read_episode(path.rename(demos / f"renamed-{path.name}")) for path in list(demos.iterdir())]
    (held_out,) = [episode for episode in episodes if not checkpoint.trained_on(episode)]
    assert sum(checkpoint.trained_on(resample(episode, 10)) for episode in episodes) == 3
    predictor, poses, errors = PolicyPredictor(checkpoint), held_out.arms["PSM1"].setpoint_pose, []
    for step in range(len(held_out) - 5):
        chunk = predictor.predict([held_out.observation(step)])
        assert list(chunk.actions) == ["PSM1"]
        predicted, _ = CODECS[chunk.codec].decode(poses[step], chunk.actions["PSM1"])
        errors.append(1000 * np.linalg.norm(predicted[4, :3, 3] - poses[step + 5, :3, 3]))
    reported = json.loads((run / "history.json").read_text())["validation"][-1]["position_error_mm"]
    assert np.mean(errors) == pytest.approx(reported, abs=2e-3)
    assert (checkpoint.idle_arms, checkpoint.horizon_s) == (("PSM2",), 0.6)


def test_a_resumed_run_equals_an_unbroken_one(train, refusal, demos, tmp_path, monkeypatch):
    flags = ["--steps", 12, "--save-every", 4, "--data", demos]
    train(*flags, out="unbroken")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        spoil_step(patch, 7, interrupt)
        train(*flags)
    assert "lr was 0.005 and is now 0.1" in refusal(*flags, "--lr", 0.1)
    extra = write_episode(demos / "extra.h5", 9)
    assert "the data changed" in refusal(*flags)
    extra.unlink()
    with FileLock(tmp_path / "run" / ".lock"):
        assert "Another run" in refusal(*flags)
    assert "Resuming after step 4" in train(*flags)["notes"]
    for name in ("model.safetensors", "history.json"):
        assert (tmp_path / "run" / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()
    assert "finished run" in refusal(*flags)


def test_a_non_finite_loss_keeps_the_last_save(refusal, tmp_path, monkeypatch):
    spoil_step(monkeypatch, 4, lambda loss: loss * torch.nan)
    assert "non-finite at step 4" in refusal("--steps", 6, "--save-every", 2)
    assert all(p.isfinite().all() for p in load_checkpoint(tmp_path / "run").policy.parameters())


def test_someone_elses_folder_is_left_alone(refusal, demos):
    before = sorted(demos.iterdir())
    assert "not a training run" in refusal(out="demos")
    assert sorted(demos.iterdir()) == before


def test_the_cache_is_reused_until_its_inputs_change(train, demos, tmp_path):
    flags = ["--cache", tmp_path / "cache", "--data", demos]
    first = train(*flags, out="a")
    assert "4 of 4 episodes" in first["notes"]
    next((tmp_path / "cache").glob("*.features")).write_bytes(b"cut short")
    again = train(*flags, out="b")
    assert "1 of 4 episodes" in again["notes"] and again["validation"] == first["validation"]
    assert "0 of 4 episodes" in train(*flags, "--codec", "hybrid-relative", "--seed", 3, out="c")["notes"]
    save_geometry(CompactStereo(CompactSettings()), SIZE, tmp_path / "other")
    for i, change in enumerate([("--rate-hz", 5), ("--size", 48, 96), ("--geometry", tmp_path / "other")]):
        assert "4 of 4 episodes" in train(*flags, *change, out=f"d{i}")["notes"]


@pytest.mark.skipif(not OPEN_FILES.exists(), reason="counts open files as Linux lists them")
def test_the_cache_keeps_no_file_open(home, tmp_path):
    episode, before = read_episode(home / "demos" / "0.h5"), len(list(OPEN_FILES.iterdir()))
    extractor = Extractor(load_geometry(str(home / "geometry")).model)
    cache = FeatureCache(extractor, "weights", [episode] * 16, [StereoView(SIZE, SIZE)] * 16, np.arange(16)[:, None])
    cache.fill(tmp_path)
    assert len(cache[np.arange(16)]["tokens"]) == 16
    assert len(list(OPEN_FILES.iterdir())) < before + 4


def test_two_cores_share_a_prediction_and_give_one_cores_answer(home, run):
    predictor, seen, chunks = PolicyPredictor(load_checkpoint(run)), read_episode(home / "demos" / "0.h5"), []
    for cores in (1, 2):
        with threads(cores):
            chunks.append(predictor.predict([seen.observation(0)]))
            assert torch.get_num_threads() == cores
        predictor.reset()
    np.testing.assert_allclose(*(chunk.actions["PSM1"] for chunk in chunks), atol=1e-6)
    assert chunks[1].keypoints is not None


def test_narrowed_tokens_take_a_tenth_of_the_cache_and_still_teach(home, train, tmp_path):
    flags = ("--model.landmarks", 0, "--model.token-dropout", 0, "--model.token-channels", 36, "--model.no-keypoints")
    scores = train(*flags, "--steps", 150)["validation"]
    assert scores["position_error_mm"] < scores["stand_still_error_mm"] / 2
    saved, episode = load_checkpoint(tmp_path / "run"), read_episode(home / "demos" / "0.h5")
    shot = [episode.rgb(eye, 0) for eye in ("left", "right")]
    narrow, whole = (x(saved.view, [shot])["tokens"] for x in (saved.extractor, Extractor(saved.geometry)))
    assert 10 * narrow.nbytes < whole.nbytes
    assert PolicyPredictor(saved).predict([episode.observation(0)]).actions["PSM1"][:, 0].mean() > 0.0005

    cache = ("--cache", tmp_path / "run" / "cache")
    assert "0 of 4 episodes" in train(*flags, *cache, "--steps", 1, "--seed", 5, out="seed")["notes"]
    assert "4 of 4 episodes" in train(*flags, *cache, "--steps", 1, "--model.token-channels", 8, out="fewer")["notes"]
    shutil.copy(tmp_path / "fewer" / "narrowing.safetensors", tmp_path / "run")
    with pytest.raises(InputError, match=r"narrowing\.safetensors is missing or damaged"):
        load_checkpoint(tmp_path / "run")


def test_augmenting_varies_only_the_training_frames_and_caches_no_features(home, train, tmp_path):
    def batch(augment, index, seed):
        settings = load_settings(PolicyTraining, str(home / "tiny.yaml"), out=tmp_path / "job", augment=augment)
        job = Lesson(settings, load_geometry(settings.geometry)).job(Stopwatch())
        torch.manual_seed(seed)
        return job.gather(np.array([index]))["detail"].float()

    held_out = 50
    torch.testing.assert_close(batch(True, held_out, 0), batch(False, held_out, 0), atol=0.02, rtol=0.02)
    assert batch(True, 0, 0).equal(batch(True, 0, 0)) and not batch(True, 0, 0).equal(batch(True, 0, 1))
    assert train("--augment")["steps"] == 2
    assert sum(file.stat().st_size for file in (tmp_path / "run").rglob("*.features")) < 100_000


def test_a_cache_too_large_for_the_disk_is_not_begun(train, refusal, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        usage = shutil.disk_usage(tmp_path)._replace(free=1000)
        patch.setattr(shutil, "disk_usage", lambda _: usage)
        assert "only 1.0 kB is free" in refusal()
    assert not list(tmp_path.rglob("*.features"))
    assert train("--rate-hz", 5)["rate_hz"] == 5


def test_statistics_come_from_demonstrated_training_steps_only(train, tmp_path):
    speeds = {f"{2 * i}.h5": 0.001 * 2**i for i in range(3)}
    for name, speed in speeds.items():
        write_episode(tmp_path / "demos" / name, int(name[0]), speed=speed, commanders={5: Commander.DISTURBANCE})
    write_episode(tmp_path / "demos" / "failed.h5", 8, speed=0.009, success=False)
    result = train("--data", tmp_path / "demos")
    del speeds[Path(result["held_out"][0]).name]
    scaling = load_checkpoint(tmp_path / "run").action_scaling
    assert scaling.mean[0] == pytest.approx(np.mean(list(speeds.values())))
    assert scaling.scale[1] == CODECS["step-delta"].scale_floor[1]
    assert result["training_samples"] == 2 * 14 and "Left out 1 of 4" in result["notes"]


def test_one_uncalibrated_episode_without_setpoints_trains_and_says_so(train, tmp_path):
    result = train("--data", write_episode(tmp_path / "one.h5", 0, calibration=None, has_setpoints=False))
    assert result["validation"] is None
    assert all(words in result["notes"] for words in ("no validation", "no setpoints", "never commanded: PSM2"))


def test_another_resolution_and_a_near_calibration_are_accepted(train, demos):
    write_episode(demos / "large.h5", 4, size=(64, 128), calibration=StereoCalibration.rectified((64, 128), 121, 0.005))
    assert train("--data", demos)["training_episodes"] == 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arms": ["PSM3"]}, "has the arms PSM3"),
        ({"pose_frame": "base"}, "in the frame base"),
        ({"size": (48, 64), "calibration": replace(CALIBRATION, size=(48, 64))}, "64x48 left images"),
        ({"eyes": ["left"]}, "no right images"),
        ({"calibration": None}, "has no calibration"),
        ({"calibration": StereoCalibration.rectified(SIZE, 70.0, 0.005)}, "really different"),
    ],
)
def test_an_episode_that_disagrees_is_named(refusal, demos, tmp_path, changes, message):
    write_episode(demos / "odd.h5", 4, **changes)
    error = refusal("--data", demos)
    assert "odd.h5" in error and message in error and not (tmp_path / "run").exists()


def test_unusable_data_gives_one_error(refusal, demos, tmp_path):
    assert "nowhere does not exist" in refusal("--data", tmp_path / "nowhere")
    assert "nothing to imitate" in refusal("--data", write_episode(tmp_path / "still.h5", 0, speed=0))
    with h5py.File(demos / "1.h5", "r+") as file:
        file["arms/PSM1/setpoint_xyz_xyzw"][3] = np.nan
    assert "1.h5: PSM1's setpoint pose is NaN" in refusal("--data", demos)
    os.truncate(demos / "0.h5", 3000)
    assert "0.h5 is truncated" in refusal("--data", demos)


def test_a_checkpoint_says_what_it_does_not_fit(run):
    checkpoint = load_checkpoint(run)
    checkpoint.check_fits("rig", ["PSM1", "PSM3"], "ECM", (540, 1080))
    for arms, frame, size, message in [
        (["PSM2"], "ECM", SIZE, "moves PSM1"),
        (["PSM1"], "base", SIZE, "in base"),
        (["PSM1"], "ECM", (480, 640), "640x480"),
    ]:
        with pytest.raises(InputError, match=f"does not fit rig.*{message}"):
            checkpoint.check_fits("rig", arms, frame, size)


def edit(run, **changes):
    (run / "policy.json").write_text(json.dumps(json.loads((run / "policy.json").read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda run: os.truncate(run / "policy.json", 100), "policy.json is missing or damaged"),
        (lambda run: os.truncate(run / "model.safetensors", 100), "model.safetensors is missing or damaged"),
        (lambda run: edit(run, version=2), "Upgrade SST"),
        (lambda run: edit(run, codec="other"), "policy.json is missing or damaged"),
        (lambda run: edit(run, chunk_steps=9), "missing or damaged"),
        (lambda run: shutil.rmtree(run / "pose"), "pose/model.safetensors is missing or damaged"),
        (lambda run: os.truncate(run / "pose" / "model.safetensors", 100), "not the keypoint model"),
        (lambda run: shutil.rmtree(run / "geometry"), "needs the geometry model"),
        (lambda run: save_geometry(CompactStereo(CompactSettings()), SIZE, run / "geometry"), "other weights"),
    ],
)
def test_a_damaged_checkpoint_gives_one_error(run, tmp_path, damage, message):
    damage(shutil.copytree(run, tmp_path / "copy"))
    with pytest.raises(InputError, match=message):
        load_checkpoint(tmp_path / "copy")
