"""Keypoint metrics, and the way back to an image's own pixels, on cases worked by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from policies.pose.model import Detections
from sst.data.keypoint_sets.labels import make_labels
from sst.detector import Detector
from sst.evaluation.pose_scores import PoseScores

TWINS = np.array([[0, 1, 2], [0, 2, 1]])
BOXES = [[0, 0, 100, 100], [200, 0, 300, 100], [400, 0, 500, 100]]
ROWS = [[(10, 10, 2), (50, 50, 1), (90, 50, 2)], [(210, 10, 2), (0, 0, 0), (0, 0, -1)]]
LABELS = make_labels((100, 500), 3, [0, 0], ROWS, BOXES[:2])
NOTHING = make_labels((100, 500), 3, [], [], [])


def detections(scores, boxes, points, states):
    visibility = torch.eye(3)[torch.tensor(states, dtype=int).reshape(-1, 3)]
    boxes, points = torch.tensor(boxes).float().reshape(-1, 4), torch.tensor(points).float().reshape(-1, 3, 2)
    return Detections(torch.tensor(scores), torch.zeros(len(scores), dtype=int), boxes, points, None, visibility)


def test_a_false_detection_then_a_match_with_its_twins_exchanged_and_a_miss():
    scores = PoseScores(TWINS, 0.25)
    points = [[(400, 0)] * 3, [(13, 14), (90, 50), (50, 52)]]
    scores.add(detections([0.9, 0.8], [BOXES[2], BOXES[0]], points, [[2, 2, 2], [1, 2, 1]]), LABELS)
    scores.add(detections([], [], [], []), NOTHING)
    result = scores.result()
    assert result.pop("visibility_confusion") == [[0, 0, 0], [0, 1, 0], [0, 1, 1]]
    expected = {"images": 2, "instruments": 2, "detections": 2, "recall": 0.5, "precision": 0.5, "class_accuracy": 1}
    expected |= {"rmse_visible": 12.5**0.5, "rmse_occluded": 2, "rmse_all": (29 / 3) ** 0.5}
    expected |= {"median_visible": 2.5, "median_occluded": 2, "median_all": 2, "oks_map": 0.5 * 51 / 101}
    assert result == pytest.approx(expected | {"visibility_accuracy": 2 / 3, "occluded_recall": 1})


def test_a_doubtful_detection_counts_only_for_the_map_and_at_the_levels_that_it_reaches():
    scores = PoseScores(TWINS, 0.25)
    # exp(-30^2 / (8 (1/3)^2 0.53 100^2)) is 0.826, which passes seven of the ten levels.
    scores.add(detections([0.1], [BOXES[1]], [[(240, 10), (0, 0), (0, 0)]], [[2, 0, 0]]), LABELS)
    result = scores.result()
    assert (result["recall"], result["rmse_all"], result["visibility_accuracy"]) == (0, None, None)
    assert result["oks_map"] == pytest.approx(0.7 * 51 / 101)


@pytest.mark.parametrize("shape", [(300, 200), (101, 700), (40, 50)])
def test_detections_come_back_in_the_images_own_pixels(shape):
    def centroid(images, threshold):
        light = images[0, ..., 0].float()
        point = torch.stack([light.sum(0) @ torch.arange(128.0), light.sum(1) @ torch.arange(64.0)]) / light.sum()
        return [detections([1.0], [point.tolist() * 2], [point.tolist()] * 3, [2] * 3)]

    image = np.zeros((*shape, 3), np.uint8)
    image[10:31, 20:41] = 255
    description = SimpleNamespace(size=(64, 128), knows_outside=True, knows_occlusion=False)
    found = Detector(SimpleNamespace(detect=centroid, orders=torch.empty(0)), description)([image], 0.5)[0]
    assert found.points[0, 0].tolist() == pytest.approx([30, 20], abs=0.15) and found.visibility is None
    assert found.boxes[0].tolist() == pytest.approx([30, 20] * 2, abs=0.15)
