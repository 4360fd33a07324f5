"""MASt3R as a geometry backbone: features, precision, disparity and the training loss."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from golden_rule import GOLDEN, golden_images, golden_model, read_case
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from scipy.spatial.transform import Rotation

from policies.frozen import frozen_copy
from policies.geometry.base import unproject
from policies.geometry.mast3r.disparity import disparity_from_points
from policies.geometry.mast3r.heads import PointMap
from robot.camera import StereoCalibration
from sst.data.pair_files import StoredPair, write_pair
from sst.data.pairs import PairDataset

SMALL = GOLDEN / "golden-small.safetensors"
CASE = read_case(SMALL)
TINY = CASE | {"height": 32, "width": 48}
HEIGHT, WIDTH, FOCAL, BASELINE = 48, 64, 70.0, 0.005


@pytest.fixture(scope="module")
def model():
    return golden_model(CASE)


@pytest.mark.parametrize(("precision", "low", "high"), [("float32", 0, 3e-5), ("bfloat16", 1e-4, 3e-2)])
def test_features_are_the_hooked_levels_side_by_side(monkeypatch, precision, low, high):
    monkeypatch.setattr("policies.frozen.LARGE", 0)
    model, golden = golden_model(CASE).requires_grad_(False), load_file(SMALL)
    model.drop_heads()
    grids = [torch.cat([golden[f"view{v}.{name}"] for name in ("enc", "dec6", "dec9", "dec12")], -1) for v in (1, 2)]
    expected = torch.cat([grid.unflatten(1, (5, 7)) for grid in grids], 2)
    tokens = frozen_copy(model, "features", precision).features(*golden_images(CASE), torch.eye(4))["tokens"]
    assert tokens.shape == (2, 5, 14, sum(model.level_widths))
    assert low <= (tokens - expected).norm() / expected.norm() <= high
    assert {x.dtype for x in (tokens, *model.state_dict().values())} == {torch.float32}


def stereo_scene(seed, relief, tilt):
    """Exact point maps of a surface for two unequal, converging cameras, and the left view's true disparity."""
    rng = np.random.default_rng(seed)
    rotation, origin = Rotation.from_rotvec(rng.uniform(-0.05, 0.05, 3)).as_matrix(), np.array([BASELINE, 0, 0])
    right_focal, right_centre = FOCAL * rng.uniform(0.9, 1.1), WIDTH / 2 + rng.uniform(-5, 5)
    columns, rows = np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))

    def surface(focal, centre, rotation, origin):
        rays = np.stack([(columns - centre) / focal, (rows - HEIGHT / 2) / focal, np.ones(rows.shape)], -1) @ rotation.T
        points = origin + 0.08 * rays
        for _ in range(60):
            x, y = points[..., 0], points[..., 1]
            depth = 0.08 + tilt * (x + y / 2) + relief * np.sin(80 * x) * np.cos(60 * y)
            points = origin + rays * (depth / rays[..., 2])[..., None]
        return points

    left, right = surface(FOCAL, WIDTH / 2, np.eye(3), 0), surface(right_focal, right_centre, rotation, origin)
    seen = (left - origin) @ rotation
    disparity = columns - (right_focal * seen[..., 0] / seen[..., 2] + right_centre)
    return [torch.from_numpy(x[None]).float() for x in (left, right, disparity)]


@given(st.integers(0, 999), st.sampled_from([0, 1e-7, 1e-5, 1e-3, 8e-3]), st.floats(-0.5, 0.5), st.floats(-2, 3))
def test_exact_point_maps_give_the_true_disparity_at_any_scale(seed, relief, tilt, exponent):
    left, right, truth = stereo_scene(seed, relief, tilt)
    disparity = disparity_from_points(left * 10**exponent, PointMap(right * 10**exponent, torch.ones_like(truth)))
    assert (disparity - truth).abs().max() < 0.01


@pytest.mark.parametrize("relief", [0, 1e-4, 8e-3])
def test_disparity_withstands_noise_and_stray_points(relief):
    left, right, truth = stereo_scene(1, relief, 0.3)
    generator = torch.Generator().manual_seed(0)
    right += 5e-5 * torch.randn(right.shape, generator=generator)
    stray = torch.rand(truth.shape, generator=generator) < 0.1
    right[stray] *= torch.randn(right[stray].shape, generator=generator).mul(2).exp()
    disparity = disparity_from_points(left, PointMap(right, torch.ones_like(truth)))
    assert (disparity - truth).abs().max() < 0.1


def test_confidence_decides_between_two_halves_that_disagree():
    left, right, truth = stereo_scene(2, 5e-3, 0.1)
    confidence = torch.ones_like(truth)
    right[:, ::2, :, 0] += 0.003
    confidence[:, 1::2] = 30
    assert (disparity_from_points(left, PointMap(right, confidence)) - truth).abs().max() < 0.1


def test_reconstruction_is_the_left_view(model):
    golden = load_file(SMALL)
    points, disparity, confidence = model.reconstruct(*golden_images(CASE), torch.eye(4))
    torch.testing.assert_close(points, golden["view1.pts3d"], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(confidence, golden["view1.conf"], atol=1e-4, rtol=1e-4)
    assert disparity.shape == confidence.shape and disparity.isfinite().all()


def training_batch(baseline=BASELINE, metric=True):
    left, right = golden_images(TINY)
    disparity = torch.linspace(3, 6, 48).repeat(2, 32, 1)
    disparity[0, :10] = disparity[1] = torch.nan
    pixel_to_point = torch.tensor([[1, 0, 0, -24], [0, 1, 0, -16], [0, 0, 0, FOCAL], [0, 0, 1 / baseline, 0]])
    disparities = {"disparity_left": disparity, "disparity_right": disparity.clone()}
    rig = {"pixel_to_point": pixel_to_point.expand(2, 4, 4), "metric": torch.tensor([metric, True])}
    return {"left": left, "right": right} | rig | disparities


def test_every_trainable_parameter_gets_a_finite_gradient_despite_unknown_pixels(model):
    model.requires_grad_(False).requires_grad_(True)
    names, parameters = zip(*((name, x) for name, x in model.named_parameters() if x.requires_grad), strict=True)
    gradients = torch.autograd.grad(model.loss(training_batch()), parameters)
    assert not [name for name, x in zip(names, gradients, strict=True) if not (x.isfinite().all() and x.any())]


@pytest.mark.parametrize("metric_loss", [False, True])
@pytest.mark.parametrize("metric_pair", [False, True])
def test_scale_counts_only_for_a_metric_pair_under_the_metric_loss(model, monkeypatch, metric_loss, metric_pair):
    monkeypatch.setattr(model, "metric", metric_loss)
    with torch.no_grad():
        near, far = (model.loss(training_batch(scale * BASELINE, metric_pair)) for scale in (1, 4))
    assert torch.allclose(near, far) != (metric_loss and metric_pair)


def test_gradient_checkpointing_keeps_less_and_gives_the_same_gradients(model, monkeypatch):
    def run():
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
            loss = model.loss(training_batch())
        return sum(kept), torch.autograd.grad(loss, [x for x in model.parameters() if x.requires_grad])

    plain_size, plain = run()
    monkeypatch.setattr(model, "gradient_checkpointing", True)
    size, gradients = run()
    assert size < plain_size / 10
    assert all(map(torch.equal, gradients, plain))


def test_exact_metric_points_from_converged_eyes_cost_nothing_and_give_negative_disparities(
    model, monkeypatch, tmp_path
):
    parallel = StereoCalibration.rectified((HEIGHT, WIDTH), FOCAL, BASELINE)
    right_eye = replace(parallel.right, matrix=parallel.right.matrix + 4.4 * np.eye(3, k=2))
    pixels = np.stack([*np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)), np.ones((HEIGHT, WIDTH))], -1)
    depths, views = [], []
    for eye, x in (parallel.left, 0), (right_eye, BASELINE):
        rays = pixels @ np.linalg.inv(eye.matrix).T
        depths.append((0.08 + 0.5 * x) / (1 - 0.5 * rays[..., 0]))  # The plane z = 0.08 + x / 2.
        points = torch.from_numpy(rays * depths[-1][..., None] + (x, 0, 0))[None].float()
        views.append(PointMap(points, torch.ones(1, HEIGHT, WIDTH)))
    images = np.zeros((2, HEIGHT, WIDTH, 3), np.uint8)
    write_pair(tmp_path / "pair", StoredPair(images, np.stack(depths), replace(parallel, right=right_eye)))
    batch = PairDataset([tmp_path / "pair"], (HEIGHT, WIDTH), False).batch([0])
    monkeypatch.setattr(model, "forward", lambda left, right: views)
    monkeypatch.setattr(model, "metric", True)

    assert model.loss(batch) < 2e-4
    points, disparity, _ = model.reconstruct(batch["left"], batch["right"], batch["pixel_to_point"])
    assert disparity.min() < -0.5 and disparity.max() > 0.5
    torch.testing.assert_close(disparity, batch["disparity_left"], atol=0.01, rtol=0)
    torch.testing.assert_close(unproject(disparity, batch["pixel_to_point"]), points, atol=1e-4, rtol=0)


def test_a_batch_without_targets_teaches_nothing(model):
    batch = training_batch()
    batch["disparity_left"][:] = batch["disparity_right"][:] = torch.nan
    loss = model.loss(batch)
    assert loss == 0 and not torch.autograd.grad(loss, model.enc_norm.weight)[0].any()


def test_heads_and_loss_stay_in_float32_under_autocast(model):
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        levels, _ = model.levels(*golden_images(TINY))
        points = model.downstream_head1(levels).points
        assert model.loss(training_batch()).dtype == torch.float32
    torch.testing.assert_close(points, model.downstream_head1(levels).points)
