"""Instrument keypoints in images of any size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from policies.pose.model import Detections, PoseModel
from sst.data.keypoint_sets.pictures import fitted
from sst.pose_files import PoseDescription, load_pose


@dataclass(frozen=True)
class Detector:
    model: PoseModel  # In evaluation mode.
    description: PoseDescription

    def __call__(self, images: Sequence[np.ndarray], threshold: float) -> list[Detections]:
        """From (H, W, 3) uint8 RGB to detections in each image's own pixels, on the CPU."""
        size = self.description.size
        canvases, moves = np.zeros((len(images), *size, 3), np.uint8), []
        for canvas, image in zip(canvases, images, strict=True):
            small, scale, offset = fitted(image, size)
            top, left = np.subtract(size, small.shape[:2]) // 2
            canvas[top : top + small.shape[0], left : left + small.shape[1]] = small
            moves.append(torch.from_numpy(np.array([scale, offset + np.array([left, top])], np.float32)))
        found = self.model.detect(torch.from_numpy(canvases).to(self.model.orders.device), threshold)
        return [self._restored(tools, *move) for tools, move in zip(found, moves, strict=True)]

    def _restored(self, tools: Detections, scale: torch.Tensor, offset: torch.Tensor) -> Detections:
        """Without the probabilities that training gave no meaning."""
        in_view = tools.in_view if self.description.knows_outside else None
        visibility = tools.visibility if self.description.knows_occlusion else None
        return Detections(
            tools.scores.cpu(),
            tools.classes.cpu(),
            (tools.boxes.cpu() - offset.repeat(2)) / scale.repeat(2),
            (tools.points.cpu() - offset) / scale,
            None if in_view is None else in_view.cpu(),
            None if visibility is None else visibility.cpu(),
            None if tools.errors is None else tools.errors.cpu() / scale.mean(),
        )


def load_detector(name: str) -> Detector:
    model, description = load_pose(name)
    return Detector(model.folded().to("cuda" if torch.cuda.is_available() else "cpu"), description)
