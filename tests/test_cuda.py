"""A GPU gives the CPU's answers. The other tests train and predict on a GPU by themselves, where there is one."""

import numpy as np
import pytest
import torch
from golden_rule import GOLDEN, golden_images, golden_model, read_case

from robot.stereo_view import StereoView
from sst.detector import load_detector
from sst.geometry_files import load_geometry
from sst.instruments.stereo import ToolFinder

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
