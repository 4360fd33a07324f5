"""The keypoint network, against published sizes and losses worked by hand."""

import math
from dataclasses import replace

import pytest
import torch

from policies.pose.assignment import assign
from policies.pose.dense import Maps, dense_losses
from policies.pose.head import BINS, Outputs
from policies.pose.losses import box_losses, confidence_loss, distribution_loss, occlusion_loss, point_losses
from policies.pose.model import PoseModel, suppress
from policies.pose.overlap import complete_iou
from policies.pose.refiner import Keypoints, Refiner
from policies.pose.skeleton import Skeleton, ToolKind
from policies.settings import PoseLosses, PoseSettings
from sst.data.keypoint_sets.rendered import SKELETON

STOCK = PoseLosses(confidence=1, occlusion=0)
AS_IS, EITHER = torch.tensor([[0, 1]]), torch.tensor([[0, 1], [1, 0]])


def tensor(values):
    return torch.tensor(values, dtype=torch.float32)


@pytest.mark.parametrize(
    ("scale", "published"), [("n", 3295470), ("s", 11626046), ("m", 26464462), ("l", 44489196), ("x", 69491724)]
)
def test_parameter_counts_are_the_published_ones(scale, published):
    names = tuple(map(str, range(17)))
    with torch.device("meta"):
        model = PoseModel(Skeleton(names, (ToolKind("person", names),)), PoseSettings(scale), STOCK)
    # The published counts include the bins' 16 fixed values, which are not parameters here.
    assert sum(parameter.numel() for parameter in model.parameters()) + BINS == published


def test_complete_iou():
    a, b = tensor([0, 0, 2, 2]), tensor([1, 0, 5, 2])
    shape = 4 / math.pi**2 * (math.atan(2) - math.atan(1)) ** 2
    assert complete_iou(a, b).item() == pytest.approx(0.2 - 4 / 29 - shape**2 / (0.8 + shape))


def test_the_distribution_loss_weighs_the_two_nearest_bins():
    chances = torch.full((BINS,), 0.25 / 14)
    chances[2:4] = tensor([0.5, 0.25])
    loss = distribution_loss(chances.log().expand(4, -1), tensor([2.25, 2, 3, 40]))
    assert loss.item() == pytest.approx((1.25 * math.log(2) + math.log(2) + math.log(4) + math.log(56)) / 4)


def test_the_confidence_and_occlusion_losses():
    states = torch.tensor([0, 1, 2, 3, -1])
    assert confidence_loss(torch.full((5,), math.log(3)), states).item() == pytest.approx(-math.log(0.25 * 0.75**3) / 4)
    logits = tensor([0.2, 0.3, 0.5]).log().expand(5, 3)
    assert occlusion_loss(logits, states).item() == pytest.approx(-math.log(0.2 * 0.3 * 0.5 * 0.8) / 4)


def test_a_label_without_visibility_favours_neither_occluded_nor_visible():
    logits = torch.zeros(1, 3, requires_grad=True)
    occlusion_loss(logits, torch.tensor([3])).backward()
    assert logits.grad[0].tolist() == pytest.approx([1 / 3, -1 / 6, -1 / 6])


def test_assignment():
    """Twelve anchors in a row. Anchor n predicts the first box, cut to a share of 1 - n / 20 about its centre."""
    anchors, first = tensor([[10 + n, 50] for n in range(12)] + [[200, 50]]), tensor([0, 0, 100, 100])
    shares = tensor([1 - n / 20 for n in range(12)] + [1])
    boxes = 50 + (first - 50) * shares.sqrt()[:, None]
    scores = torch.full((1, 13, 2), 0.25)
    scores[0, 1, 1] = 0.0625
    match = assign(anchors, scores, boxes[None], torch.tensor([[1, -1]]), first.expand(1, 2, 4))
    assert match.anchor.tolist() == list(range(10)) and not match.tool.any()
    assert match.quality[:3].tolist() == pytest.approx([1, 0.5 * 0.95**6, 0.9**6], rel=1e-4)

    contested = assign(anchors, scores, boxes[None], torch.tensor([[0, 0]]), torch.stack([first, boxes[5]])[None])
    assert contested.anchor[contested.tool == 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(("orders", "swap"), [(AS_IS, False), (EITHER, False), (EITHER, True)])
def test_all_losses_on_one_instrument(orders, swap):
    """The first anchor predicts 16 pixels each way, and the true box reaches 32: an IoU of 1/4."""
    sides = torch.zeros(1, 2, 4, BINS)
    sides[..., 2] = 20
    points = tensor([[[43, 44], [60, 20]]]).expand(1, 2, 2, 2)
    visibility = tensor([[0.2, 0.3, 0.5], [0.1, 0.6, 0.3]]).log().expand(1, 2, 2, 3)
    anchors, strides = tensor([[36, 36], [100, 100]]), tensor([[8], [8]])
    confidence, scores = torch.zeros(1, 2, 2, 1), torch.ones(1, 2, 1)
    outputs = Outputs(anchors, strides, sides, scores, points, confidence, visibility, torch.empty(1, 2, 0))
    order = [1, 0] if swap else [0, 1]
    batch = {
        "classes": torch.tensor([[0]]),
        "boxes": tensor([[[4, 4, 68, 68]]]),
        "points": tensor([[[[40, 40], [60, 20]]]])[:, :, order],
        "states": torch.tensor([[[2, 1]]])[:, :, order],
    }
    expected = {
        "classes": 2 * math.log(1 + math.e) - 0.25,
        "box": 0.75 * 0.25,
        "distribution": 20 * 0.25,
        "keypoints": (1 - math.exp(-25 / (8 * 0.5**2 * 64**2))) / 2,
        "distance": 5 / 2 / 64,
        "confidence": math.log(2),
        "occlusion": -math.log(0.5 * 0.6) / 2,
    }
    match = assign(anchors, scores.sigmoid(), outputs.boxes, batch["classes"], batch["boxes"])
    assert match.anchor.tolist() == [0]
    found = Keypoints(points[:, 0], confidence[:, 0], visibility[:, 0])
    losses = point_losses(found, batch["points"][0], batch["states"][0], tensor([64**2]), orders, occluded=1)
    losses |= box_losses(outputs, batch, match)
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, rel=1e-4)


def test_a_rounds_losses():
    """A visible keypoint is 5 pixels off and expects 2; an occluded one is right, expects 1, and counts thrice."""
    visibility, log_errors = tensor([[[0.2, 0.3, 0.5], [0.1, 0.6, 0.3]]]).log(), tensor([[2, 1]]).log()
    found = Keypoints(tensor([[[43, 44], [60, 20]]]), torch.empty(1, 2, 0), visibility, log_errors)
    losses = point_losses(found, tensor([[[40, 40], [60, 20]]]), torch.tensor([[2, 1]]), tensor([1]), AS_IS, occluded=3)
    expected = {"refined": (5 + 0.5 * (math.log(2) + 5 / 2)) / 2, "occlusion": -math.log(0.5 * 0.6**3) / 2}
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected)


def test_the_dense_losses():
    maps = Maps(tensor([[4, 4], [400, 4]]), torch.zeros(1, 1, 2), tensor([[[[6, 6], [0, 0]]]]), torch.zeros(1, 4, 1, 2))
    batch = {"points": tensor([[[[4, 4]]]]), "states": torch.tensor([[[2]]]), "parts": torch.tensor([[[3, 255]]])}
    losses = {name: loss.item() for name, loss in dense_losses(maps, batch, torch.tensor([[0]])).items()}
    assert losses == pytest.approx({"heat": 2 * 0.25 * math.log(2) + 4 / 8, "parts": math.log(4) / 2})


def test_a_keypoint_is_refined_from_its_own_image_alone():
    torch.manual_seed(0)
    refiner = Refiner({4: 3, 8: 3, 16: 3}, 5, 2, [2, 0, 3])
    torch.nn.init.normal_(refiner.out.weight)
    features = {stride: torch.randn(3, 3, 64 // stride, 96 // stride) for stride in (4, 8, 16)}
    detection = torch.randn(1, 5), tensor([40]), tensor([[[30, -9], [95, 63]]])  # At the top and bottom edges.
    together = refiner(features, torch.tensor([1]), *detection, 1)[0]
    alone = refiner({stride: x[1:2] for stride, x in features.items()}, torch.tensor([0]), *detection, 1)[0]
    other = refiner(features, torch.tensor([2]), *detection, 1)[0]
    torch.testing.assert_close(vars(together), vars(alone), atol=1e-3, rtol=0)
    assert (other.points - together.points).abs().max() > 1


def test_suppression_keeps_one_detection_of_each_instrument():
    boxes = tensor([[0, 0, 50, 50], [1, 0, 50, 50], [0, 0, 50, 25], [30, 30, 90, 90], [200, 0, 250, 50]])
    points = tensor([[[5, 5], [45, 45]], [[99, 0], [0, 99]], [[45, 45], [5, 5]], [[90, 30], [90, 90]], [[0, 0]] * 2])
    assert suppress(tensor([0.9, 0.8, 0.7, 0.6, 0.1]), boxes, points, EITHER, 0.25).tolist() == [0, 3]


def random_batch():
    generator = torch.Generator().manual_seed(0)
    return {
        "images": torch.randint(256, (2, 64, 96, 3), generator=generator, dtype=torch.uint8),
        "classes": torch.tensor([[0], [3]]),
        "boxes": tensor([[[0, 0, 96, 64]], [[10, 10, 80, 60]]]),
        "points": 64 * torch.rand(2, 1, 7, 2, generator=generator),
        "states": torch.tensor([[[2, 2, 1, 1, 2, 2, 2]], [[0, 2, -1, 3, 1, 2, -1]]]),
        "parts": torch.randint(4, (2, 16, 24), generator=generator),
    }


@pytest.mark.parametrize(
    ("losses", "rounds"),
    [(STOCK, 0), (PoseLosses(occlusion=0, parts=1), 0), (PoseLosses(confidence=1, distance=1, heat=1, parts=1), 2)],
)
def test_every_parameter_gets_a_gradient(losses, rounds):
    torch.manual_seed(0)
    model, batch = PoseModel(SKELETON, PoseSettings(rounds=rounds), losses), random_batch()
    if rounds:
        torch.nn.init.normal_(model.refiner.out.weight, std=0.01)  # It starts at zero.
    # An instrument is taught to the level whose first boxes, 15 strides wide, are most like its own.
    batch["classes"], reach = torch.tensor([[0, 1, 2]] * 2), tensor([[60], [120], [240]])
    batch["boxes"] = (48 + reach * tensor([-1, -1, 1, 1])).expand(2, 3, 4)
    batch["points"], batch["states"] = batch["points"].expand(2, 3, 7, 2), batch["states"].expand(2, 3, 7)
    model.loss(batch).backward()
    assert not [name for name, parameter in model.named_parameters() if not parameter.grad.any()]


def test_one_empty_batch_sets_the_statistics_and_folding_keeps_the_outputs():
    torch.manual_seed(0)
    model, batch = PoseModel(SKELETON, PoseSettings(), replace(STOCK, heat=1)), random_batch()
    terms = model.loss_terms(batch | {"classes": torch.full((2, 1), -1), "states": torch.full((2, 1, 7), -1)})
    assert terms["classes"] > 0 and terms["box"] == terms["keypoints"] == terms["confidence"] == 0

    assert 0 < model.trunk.to_8[0][1].running_var.max() < 0.2
    before, after = model.eval()(batch["images"])[0], model.folded()(batch["images"])[0]
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in model.modules())
    torch.testing.assert_close(vars(after), vars(before), atol=0.02, rtol=1e-3)
