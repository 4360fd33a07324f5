import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from robot.camera import Camera, StereoCalibration
from robot.frames import make_pose, rotation_from_vector
from sst.cli.eval import main
from sst.data.pair_files import write_pair
from sst.evaluation.depth_scores import DepthScores
from sst.evaluation.sgbm import sgbm_disparity
from surgical3d.stereo_pair import StoredPair
from surgical3d.surfaces import Part

SIZE, DEPTH_M = (128, 256), 0.075
RIG = StereoCalibration.rectified(SIZE, 240.0, 0.005)
PAINT = cv2.resize(np.random.default_rng(0).integers(30, 256, (100, 100, 3), np.uint8), (400, 400))


def rays(camera):
    return camera.rays(np.indices(SIZE)[::-1].reshape(2, -1).T).reshape(*SIZE, 3)


def wall(rig):
    """Both eyes' views of a painted wall that faces the left one."""
    images = []
    for camera, pose in ((rig.left, np.eye(4)), (rig.right, np.linalg.inv(rig.right_from_left))):
        directions = rays(camera) @ pose[:3, :3].T
        points = pose[:3, 3] + directions * (DEPTH_M - pose[2, 3]) / directions[..., 2:]
        images.append(cv2.remap(PAINT, np.float32(200 + 3000 * points[..., :2]), None, cv2.INTER_LINEAR))
    return np.stack(images)


def converged(pixels):
    return replace(RIG, right=Camera(RIG.right.matrix + np.outer((1, 0, 0), (0, 0, pixels)), np.zeros(5)))


def write_wall(folder, rig=RIG, **changes):
    write_pair(folder, replace(StoredPair(wall(rig), np.full((2, *SIZE), DEPTH_M), rig), **changes))


def save(path, image, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), image[..., ::-1] if image.ndim == 3 else image, options)


@pytest.fixture
def scared(tmp_path):
    folder = tmp_path / "scared" / "dataset_1" / "keyframe_1"
    left, right = (replace(RIG.left, distortion=np.array([k, 0.05, 0, 0, 0])) for k in (-0.1, -0.15))
    rig = StereoCalibration(SIZE, left, right, make_pose((-0.005, 1e-4, 0), rotation_from_vector((0.02, 0.02, 0.02))))
    for name, image in zip(("Left_Image.png", "Right_Image.png"), wall(rig), strict=True):
        save(folder / name, image)
    points = np.float32(1000 * DEPTH_M * rays(left))
    points[:20], points[20:30] = np.nan, 0
    save(folder / "left_depth_map.tiff", points, cv2.IMWRITE_TIFF_COMPRESSION, 1)
    storage, pose = cv2.FileStorage(str(folder / "endoscope_calibration.yaml"), 1), rig.right_from_left
    nodes = {"M1": left.matrix, "D1": left.distortion, "M2": right.matrix, "D2": right.distortion}
    for name, value in (nodes | {"R": pose[:3, :3], "T": 1000 * pose[:3, 3]}).items():
        storage.write(name, np.atleast_2d(value))
    storage.release()
    return tmp_path / "scared"


@pytest.fixture
def serv_ct(tmp_path):
    folder, rig = tmp_path / "serv_ct" / "Experiment_2", converged(10)
    for name, image in zip(("Left_rectified", "Right_rectified"), wall(rig), strict=True):
        save(folder / name / "009.png", image)
    depth, occlusion = np.full(SIZE, 256_000 * DEPTH_M, np.uint16), np.zeros((*SIZE, 3), np.uint8)
    depth[:30], occlusion[:30], occlusion[30:, :6] = 5000, (0, 0, 255), (255, 255, 0)
    for truth in ("Ground_truth_CT", "Ground_truth_RGB"):
        save(folder / truth / "DepthL" / "009.png", depth)
        save(folder / truth / "OcclusionL" / "009.png", occlusion)
    projections = {"P1": rig.left.matrix @ np.eye(4)[:3], "P2": rig.right.matrix @ make_pose((-5, 0, 0))[:3]}
    (folder / "Rectified_calibration").mkdir()
    nodes = {name: {"rows": 3, "cols": 4, "data": value.ravel().tolist()} for name, value in projections.items()}
    (folder / "Rectified_calibration" / "009.json").write_text(json.dumps(nodes))
    return tmp_path / "serv_ct"


@pytest.fixture
def answer(monkeypatch):
    """Has the model give this depth map."""

    def answer(depth):
        estimate = SimpleNamespace(points=np.dstack([depth] * 3), view=SimpleNamespace(size=SIZE))
        monkeypatch.setattr("sst.evaluation.geometry.estimate_depth", lambda *_: estimate)

    return answer


def test_the_metrics_follow_their_definitions():
    rng, scores = np.random.default_rng(0), DepthScores()
    directions = np.column_stack([rng.uniform(-0.5, 0.5, (300, 2)), np.ones(300)])
    truth, ratio = rng.uniform(0.05, 0.1, 300), np.repeat([1.1, 0.75, 1.3], 100)
    scores.add(truth * ratio, truth, directions, np.arange(300) < 51)
    distances = 1000 * np.linalg.norm((directions.T * truth * ratio).T[:, None] - (directions.T * truth).T, axis=-1)
    accuracy, completeness, errors = distances.min(1).mean(), distances.min(0).mean(), 1000 * truth * abs(ratio - 1)
    expected = {
        "abs_rel": 0.65 / 3,
        "delta_1.25": 1 / 3,
        "rmse_mm": np.sqrt(np.mean(errors**2)),
        "accuracy_mm": accuracy,
        "completeness_mm": completeness,
        "overall_mm": (accuracy + completeness) / 2,
        "instrument_mean_mm": errors[:51].mean(),
        "instrument_median_mm": np.median(errors[:51]),
    }
    assert scores.summary(metric=True) == pytest.approx(expected, rel=0.002)


@pytest.mark.parametrize("disparity", [-20, 16, 50])
def test_sgbm_finds_disparities_of_either_sign_up_to_the_edges(disparity):
    found = sgbm_disparity(*wall(converged(16 - disparity)))
    assert np.nanmedian(found) == pytest.approx(disparity, abs=0.1)
    assert np.isfinite(found).mean() == pytest.approx(1 - abs(disparity) / SIZE[1], abs=0.03)


@pytest.mark.parametrize(("layout", "name"), [("scared", "SCARED"), ("serv_ct", "SERV-CT")])
def test_published_layouts_are_recognised_and_scored_in_metres(layout, name, request, run_json):
    result = run_json(main, "geometry", "--data", request.getfixturevalue(layout))
    assert (result["layout"], result["pairs"], result["scale_aligned"]) == (name, 1, False)
    assert result["abs_rel"] < 0.05 and result["coverage"] > 0.99 and result["instrument_mean_mm"] is None
    assert result["sgbm"]["abs_rel"] < 0.02 and 0.85 < result["sgbm"]["coverage"] < 1
    assert result["model_on_sgbm_pixels"]["coverage"] == pytest.approx(result["sgbm"]["coverage"], abs=0.01)


def test_instruments_are_scored_apart_and_scale_is_aligned_only_if_asked(tmp_path, answer, run_json, capsys):
    masks, depth = np.full((2, *SIZE), Part.TISSUE, np.uint8), np.full(SIZE, 1.1 * DEPTH_M)
    masks[:, :32], masks[:, 32:40], depth[:32] = Part.JAWS + 16 * 2, Part.PEG, 1.2 * DEPTH_M
    write_wall(tmp_path / "pair", masks=masks)
    answer(depth)
    result = run_json(main, "geometry", "--data", tmp_path)
    assert result["abs_rel"] == pytest.approx(0.125, rel=1e-3) and not result["scale_aligned"]
    assert [result["instrument_mean_mm"], result["instrument_median_mm"]] == pytest.approx([15, 15], rel=0.002)
    assert result["sgbm"]["instrument_median_mm"] < 0.5
    aligned = run_json(main, "geometry", "--data", tmp_path, "--align-scale")
    assert aligned["abs_rel"] == pytest.approx(0.25 / 11, rel=1e-3) and aligned["scale_aligned"]
    main(["geometry", "--data", str(tmp_path)])
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("not aligned", "works at 256x128", "0.1250", "15.00"))


def test_pixels_without_an_estimate_are_still_scored(tmp_path, answer, run_json):
    truth, depth = np.full((2, *SIZE), DEPTH_M), np.full(SIZE, DEPTH_M)
    truth[:, :32], depth[:32] = 2 * DEPTH_M, np.nan
    write_wall(tmp_path / "pair", depths=truth)
    for estimate, expected in ((depth, (0.75, 0.125, 0.75)), (depth * np.nan, (0, 1, 0))):
        answer(estimate)
        result = run_json(main, "geometry", "--data", tmp_path)
        assert (result["coverage"], result["abs_rel"], result["delta_1.25"]) == pytest.approx(expected, abs=1e-3)


def test_pairs_that_are_not_metric_give_no_lengths(tmp_path, run_json, refusal):
    write_wall(tmp_path / "nominal", metric=False)
    result = run_json(main, "geometry", "--data", tmp_path)
    assert result["scale_aligned"] and result["rmse_mm"] is None and result["abs_rel"] < 0.05
    write_wall(tmp_path / "metric")
    assert "Score them apart" in refusal(main, "geometry", "--data", tmp_path)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("Right_Image.png", lambda path: path.unlink(), "Right_Image.png is missing"),
        ("*.tiff", lambda path: save(path, np.ones(SIZE, np.float32)), "x, y and z"),
        ("*.tiff", lambda path: path.write_bytes(b"tiff"), "tiff is not an image"),
        ("DepthL", lambda path: save(path / "009.png", np.ones(SIZE, np.uint8)), "16-bit"),
        ("009.json", lambda path: path.write_text("{}"), "P1 and P2"),
        ("Experiment_2", shutil.rmtree, "no stereo pairs"),
    ],
)
def test_damaged_sets_are_refused(scared, serv_ct, refusal, name, damage, message):
    folder = scared if list(scared.rglob(name)) else serv_ct
    for path in list(folder.rglob(name)):
        damage(path)
    assert message in refusal(main, "geometry", "--data", folder)


def test_two_sets_are_not_averaged(scared, serv_ct, refusal):
    assert "one set at a time" in refusal(main, "geometry", "--data", scared.parent)
