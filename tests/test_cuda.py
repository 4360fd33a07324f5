"""A GPU gives the CPU's answers. The other tests train and predict on a GPU by themselves, where there is one."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from golden_rule import GOLDEN, golden_images, golden_model, read_case, write_golden_checkpoint
from training_data import SIZE, write_episode

from robot.episode_file import read_episode
from robot.stereo_view import StereoView
from sst.checkpoint import load_checkpoint
from sst.cli import train
from sst.detector import load_detector
from sst.geometry_files import load_geometry
from sst.instruments.stereo import ToolFinder
from sst.precision import paths
from sst.predictor import PolicyPredictor

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(scope="module")
def seen():
    random_pair = pytest.importorskip("surgical3d.scenes", reason="the renderer needs Python 3.11").random_pair
    pairs = [random_pair(100, index, (144, 256)) for index in range(4)]
    views = [StereoView((144, 256), (144, 256), pair.calibration) for pair in pairs]
    return [(view, view(*pair.images)) for view, pair in zip(views, pairs, strict=True)]


def test_the_shipped_geometrys_points(seen):
    model = load_geometry(None).model
    for view, pair in seen:
        inputs = [torch.from_numpy(x[None]) for x in (*pair, view.pixel_to_point)]
        with torch.inference_mode():
            cpu, gpu = (model.to(at).features(*(x.to(at) for x in inputs))["points"].cpu() for at in ("cpu", "cuda"))
        assert (cpu - gpu).norm(dim=-1).median() < 1e-4


def test_the_shipped_keypoints_in_space(seen):
    finder, found = ToolFinder(load_detector("shipped")), []
    for device in ("cpu", "cuda"):
        finder.detector.model.to(device)
        found.append(np.stack([finder(view, [pair])["point"] for view, pair in seen]))
    apart = np.linalg.norm(found[0] - found[1], axis=-1)
    assert np.isfinite(apart).sum() >= 10 and np.nanmedian(apart) < 1e-4


def test_mast3rs_tokens():
    case = read_case(GOLDEN / "golden-small.safetensors")
    model, images = golden_model(case).requires_grad_(False), golden_images(case)
    cpu, gpu = (model.to(at).levels(*(x.to(at) for x in images))[0][-1].cpu() for at in ("cpu", "cuda"))
    assert (cpu - gpu).norm() < 2e-3 * cpu.norm()


def test_a_replayed_graph_follows_each_frame_as_eager_float32_does(tmp_path, run_json):
    write_golden_checkpoint(tmp_path / "mast3r.pth", "small")
    for number in range(4):
        write_episode(tmp_path / "demos" / f"{number}.h5", number)
    flags = ("--config", "sst", "--geometry", tmp_path / "mast3r.pth", "--size", *SIZE, "--chunk-steps", 4)
    flags += ("--model.width", 48, "--model.layers", 1, "--lr", 1e-3, "--steps", 150, "--batch-size", 8)
    run_json(train.main, "policy", *flags, "--data", tmp_path / "demos", "--out", tmp_path / "run")
    saved, probes = load_checkpoint(tmp_path / "run"), [read_episode(tmp_path / f"demos/{n}.h5") for n in (0, 1)]
    predictors = [PolicyPredictor(saved, name) for name in ("float32", "bfloat16")]
    exact, replayed = (np.stack([paths(predictor, probe) for probe in probes]) for predictor in predictors)
    assert abs(exact - replayed).mean() < abs(exact[0] - exact[1]).mean() / 10


def test_the_renderer_draws_the_same_pair(tmp_path):
    pytest.importorskip("warp", reason="the renderer needs Python 3.11")
    draw = "import numpy, sys, surgical3d.scenes as s; numpy.save(sys.argv[1], s.random_pair(1, 0, (72, 128)).images)"
    for device in ("cpu", "cuda"):
        environment = os.environ | {"SST_RENDER_DEVICE": device}
        subprocess.run([sys.executable, "-c", draw, tmp_path / device], env=environment, check=True)
    cpu, gpu = (np.load(tmp_path / f"{device}.npy").astype(int) for device in ("cpu", "cuda"))
    assert (abs(cpu - gpu) > 2).mean() < 0.01
