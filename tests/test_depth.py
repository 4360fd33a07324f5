import json
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
import trimesh
from golden_rule import write_golden_checkpoint
from stereo_rig import PLANE, make_rig, mottled_pair, render, true_answers, view_disparity

from policies.geometry.base import Reconstruction
from robot.calibration_files import read_calibration
from robot.camera import StereoCalibration
from sst.cli.predict import main
from sst.depth import depth_view, estimate_depth
from sst.image_files import read_eyes

RIG = make_rig(size=(135, 240))


class KnownDisparity(torch.nn.Linear):
    def __init__(self, disparity):
        super().__init__(1, 1)
        self.disparity = disparity

    def reconstruct(self, left, right, pixel_to_point):
        assert left.shape == right.shape and left.dtype == torch.uint8 and not any(n % 16 for n in left.shape[1:3])
        disparity = self.disparity(pixel_to_point[0].numpy(), tuple(left.shape[1:3]))
        return Reconstruction(None, torch.tensor(disparity)[None], torch.ones(left.shape[:3]))


def stand_in(disparity=view_disparity):
    return SimpleNamespace(model=KnownDisparity(disparity), size=(144, 256), backbone="compact")


@pytest.fixture
def pair(tmp_path):
    for name, rgb in zip(("left.png", "right.png"), render(RIG), strict=True):
        cv2.imwrite(str(tmp_path / name), rgb[..., ::-1])
    return [str(tmp_path / "left.png"), str(tmp_path / "right.png")]


@pytest.mark.parametrize(("seed", "size"), [(0, (270, 480)), (1, (135, 240)), (2, (288, 360))])
def test_results_are_exact_on_the_left_inputs_grid(seed, size):
    rig = make_rig(seed, size)
    estimate = estimate_depth(stand_in(), *render(rig), rig)
    depth, disparity = true_answers(rig)
    assert np.abs(estimate.depth - depth).max() < 1e-4
    assert np.median(np.abs(estimate.depth - depth)) < 2e-6
    assert np.abs(estimate.disparity - disparity).max() < 0.1


def test_uncalibrated_disparity_is_in_input_pixels():
    frame = np.full((288, 720, 3), 100, np.uint8)
    ramp = stand_in(lambda _, size: 0.1 * (np.indices(size)[1] + 0.5))
    estimate = estimate_depth(ramp, frame, frame)
    assert estimate.depth is None and np.isfinite(estimate.disparity).all()
    assert np.abs(estimate.disparity - 0.1 * (np.arange(720) + 0.5))[:, 2:-2].max() < 0.01


@pytest.mark.parametrize(("baselines", "known"), [(-50, False), (150, False), (60, True)])
def test_a_disparity_near_or_beyond_infinity_has_no_depth(baselines, known):
    pair = render(RIG)
    per_pixel, at_zero = depth_view(stand_in(), [pair], RIG).pixel_to_point[3, 2:]
    disparity = (1 / (baselines * RIG.baseline_m) - at_zero) / per_pixel
    estimate = estimate_depth(stand_in(lambda _, size: np.full(size, disparity)), *pair, RIG)
    assert np.isfinite(estimate.depth).any() == known


def test_the_command_writes_metric_results(tmp_path, pair, monkeypatch, capsys):
    monkeypatch.setattr("sst.geometry_files.load_geometry", lambda name: stand_in())
    (tmp_path / "rig.json").write_text(json.dumps(make_rig().to_json()))
    out = tmp_path / "out"
    main(["depth", *pair, "--out", str(out), "--calibration", str(tmp_path / "rig.json"), "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["metric"] and sorted(result["files"]) == sorted(path.name for path in out.iterdir())
    assert np.nanmax(np.abs(np.load(out / "depth.npy") - true_answers(RIG)[0])) < 1e-4
    cloud, left = trimesh.load(out / "points.ply"), render(RIG)[0]
    assert np.abs(cloud.vertices @ PLANE - 1).max() < 1e-3
    assert np.array_equal(cloud.colors[:, :3], left[np.isfinite(np.load(out / "disparity.npy"))])
    assert np.array_equal(cv2.imread(str(out / "picture.png"))[:, :240, ::-1], left)


def test_the_command_runs_mast3r_and_says_when_depth_is_not_metric(tmp_path, pair, capsys):
    write_golden_checkpoint(tmp_path / "small.pth", "small")
    main(["depth", *pair, "--out", str(tmp_path / "out"), "--model", str(tmp_path / "small.pth")])
    assert "not metric" in capsys.readouterr().out
    assert np.load(tmp_path / "out" / "disparity.npy").shape == RIG.size
    assert not (tmp_path / "out" / "depth.npy").exists()


def save(folder, images):
    for name, rgb in zip(("left.png", "right.png"), images, strict=True):
        cv2.imwrite(str(folder / name), rgb[..., ::-1])
    return "depth", folder / "left.png", folder / "right.png", "--out", folder / "out"


@pytest.mark.parametrize("disparity", [(-12, -4), (-70, -60), (80, 90)])
def test_a_misaligned_pair_gives_its_own_disparity_wherever_that_lies(tmp_path, run_json, disparity):
    result = run_json(main, *save(tmp_path, mottled_pair(disparity=disparity, shift=5, roll=0.01)))
    assert not result["metric"] and result["row_shift_px"] == pytest.approx(5, abs=0.2)
    error = np.load(tmp_path / "out" / "disparity.npy") - np.linspace(*disparity, 192)[:, None]
    assert np.median(np.abs(error[:, 96:176])) < 0.5


def test_a_scene_too_deep_for_the_compact_model_is_refused(tmp_path, refusal):
    bands = zip(*(mottled_pair(seed, (96, 256), (d, d)) for seed, d in enumerate((-30, 70))), strict=True)
    assert "spread over 39% of the images' width" in refusal(main, *save(tmp_path, map(np.vstack, bands)))


def test_a_calibration_that_does_not_fit_is_refused(tmp_path, refusal):
    (tmp_path / "rig.json").write_text(json.dumps(StereoCalibration.rectified((192, 256), 230, 0.005).to_json()))
    error = refusal(main, *save(tmp_path, mottled_pair(shift=4)), "--calibration", tmp_path / "rig.json")
    assert "rig.json" in error and "10.0 px apart in row" in error and not (tmp_path / "out").exists()


def test_the_real_laparoscope_has_depth_everywhere_but_on_its_black_border(samples):
    folder = samples / "stereo" / "laparoscope_chessboard"
    left, right = read_eyes(*sorted(folder.glob("*.png")))
    left[:, :100] = 0
    rig = read_calibration(sorted(folder.glob("calib*")), left.shape[:2])
    depth = estimate_depth(stand_in(), left, right, rig).depth
    assert np.isnan(depth[:, :100]).all() and np.isfinite(depth[:, 100:]).mean() > 0.999


def test_grey_rgba_and_16_bit_images_read_like_8_bit_ones(tmp_path, pair):
    rgb = render(RIG)[0]
    grey, deep = np.dstack([rgb[..., 0]] * 3), rgb.astype(np.uint16)
    for stored, expected in [
        (rgb[..., 0], grey),
        (deep[..., 0] * 257, grey),
        (deep[..., 0] * 16, grey),
        (deep[..., ::-1] * 257, rgb),
        (cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA), rgb),
    ]:
        cv2.imwrite(pair[0], stored)
        assert np.array_equal(read_eyes(*map(Path, pair))[0], expected)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda left: left.unlink(), "left.png cannot be read"),
        (lambda left: left.write_bytes(left.read_bytes()[:2000]), "left.png cannot be read"),
        (lambda left: left.write_bytes(left.with_name("right.png").read_bytes()), "same picture"),
        (lambda left: cv2.imwrite(str(left), np.zeros((100, 100), np.uint8)), "same size"),
        (lambda left: cv2.imwrite(str(left), np.zeros((2000, 5000), np.uint8)), "4096 pixels"),
        (lambda left: (left.parent / "out" / "earlier").mkdir(parents=True), "new or empty folder"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, pair, capsys, damage, message):
    damage(Path(pair[0]))
    with pytest.raises(SystemExit, match="2"):
        main(["depth", *pair, "--out", str(tmp_path / "out")])
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("out/*.*"))
