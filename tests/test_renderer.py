import shutil

import cv2
import numpy as np
import pytest
import torch

from policies.geometry.base import unproject
from robot.camera import StereoCalibration
from robot.frames import make_pose, rotation_from_vector
from sst.cli.data import main
from sst.cli.train import main as train
from sst.data.pair_files import find_pairs, read_pair
from sst.data.pairs import PairDataset

pytest.importorskip("warp", reason="the simulator needs Python 3.11")

from surgical3d import props
from surgical3d.endoscope import Endoscope
from surgical3d.renderer import Renderer
from surgical3d.surfaces import Material, grid_surface

CALIBRATION = StereoCalibration.rectified((48, 80), 70.0, 0.005, (42.0, 22.5))
ENDOSCOPE = Endoscope(CALIBRATION, np.eye(4))
SIZE = (96, 160)


def slanted_wall():
    x, y = np.meshgrid(np.linspace(-0.1, 0.1, 5), np.linspace(-0.1, 0.1, 5))
    return grid_surface(np.dstack([x, y, 0.08 + 0.3 * x]), Material((0.5, 0.2, 0.2), (0.7, 0.4, 0.4)))


def test_depth_is_that_of_the_ray_through_each_pixels_centre():
    depth = Renderer(ENDOSCOPE, [slanted_wall()]).depth()
    slope = (np.arange(80) - 42.0) / 70
    for eye, x in enumerate((0, 0.005)):
        np.testing.assert_allclose(depth[eye], np.tile((0.08 + 0.3 * x) / (1 - 0.3 * slope), (48, 1)), atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_tracing_only_what_moved_gives_the_picture_of_tracing_everything(seed):
    rng = np.random.default_rng(seed)
    rod = props.peg(0.002, 0.1, (0.1, 0.2, 0.8))  # Long enough to reach behind the camera.
    elsewhere, here = (
        rod.moved(make_pose(rng.normal((0, 0, 0.04), 0.006), rotation_from_vector(rng.normal(0, 0.6, 3))))
        for _ in range(2)
    )
    layered, whole = Renderer(ENDOSCOPE, [slanted_wall()]), Renderer(ENDOSCOPE, [slanted_wall(), here])
    layered.render([elsewhere])
    different = ~np.isclose(layered.render([here]), whole.render([]), rtol=0.02).all(-1)
    np.testing.assert_allclose(layered.depth(), whole.depth(), atol=1e-6)

    rod_pixels = (whole.depth() < Renderer(ENDOSCOPE, [slanted_wall()]).depth() - 1e-4).astype(np.uint8)
    assert rod_pixels.any()
    # The two differ only in what the outline's extra rays find behind the rod.
    outline = np.stack([cv2.morphologyEx(eye, cv2.MORPH_GRADIENT, np.ones((3, 3))) for eye in rod_pixels])
    assert not (different & (outline == 0)).any()


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    main(["synth", "--pairs", "6", "--size", *map(str, SIZE), "--out", str(folder), "--workers", "1"])
    return folder


def test_synth_depends_on_the_seed_alone_and_adds_only_what_is_missing(pairs, tmp_path, run_json, refusal):
    command = ("synth", "--size", *SIZE, "--out", tmp_path, "--workers", 1)
    run_json(main, *command, "--pairs", 1)
    assert run_json(main, *command, "--pairs", 2)["rendered"] == 1
    run_json(main, *command, "--pairs", 1, "--seed", 1)
    first, second, other_seed = (read_pair(folder)[0] for folder in find_pairs(tmp_path))
    np.testing.assert_array_equal(second, read_pair(find_pairs(pairs)[1])[0])
    assert not np.array_equal(first, other_seed)
    assert "160x96" in refusal(main, "synth", "--pairs", 3, "--out", tmp_path)


@pytest.mark.parametrize("augment", [False, True])
def test_a_training_samples_disparity_leads_to_the_same_point_in_the_other_eye(pairs, augment):
    torch.manual_seed(0)
    dataset = PairDataset(find_pairs(pairs), SIZE, augment)
    for index in range(len(dataset)):
        sample = {name: value[None] for name, value in dataset[index].items()}
        left = unproject(sample["disparity_left"], sample["pixel_to_point"])[0].numpy()
        right = unproject(sample["disparity_right"], sample["pixel_to_point"], right_eye=True)[0].numpy()
        rows, columns = np.indices(SIZE, np.float32)
        columns -= sample["disparity_left"][0].nan_to_num().numpy()
        matched = cv2.remap(right, columns, rows, cv2.INTER_LINEAR, borderValue=(np.nan,) * 3)
        assert np.nanmedian(np.linalg.norm(matched - left, axis=-1)) < (5e-4 if augment else 2e-5)
        stored = read_pair(dataset.folders[index])[1][0]
        assert min(np.nanmax(abs(left[::flip, :, 2] - stored)) for flip in (1, -1)) < 1e-5


def test_a_damaged_pair_is_named(pairs, tmp_path, refusal):
    folder = shutil.copytree(pairs, tmp_path / "pairs")
    damaged = find_pairs(folder)[0] / "right.png"
    damaged.write_bytes(damaged.read_bytes()[:100])
    assert str(damaged) in refusal(train, "geometry", "--data", folder, "--out", tmp_path / "run", "--steps", 2)
