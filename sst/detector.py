"""Instrument keypoints in images of any size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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
        return [_restored(self.meaningful(tools), *move) for tools, move in zip(found, moves, strict=True)]

    def meaningful(self, tools: Detections) -> Detections:
        """Without the probabilities that training gave no meaning."""
        return replace(
            tools,
            in_view=tools.in_view if self.description.knows_outside else None,
            visibility=tools.visibility if self.description.knows_occlusion else None,
        )


def _restored(found: Detections, scale: torch.Tensor, offset: torch.Tensor) -> Detections:
    tools = replace(found, **{name: x.cpu() for name, x in vars(found).items() if x is not None})
    return replace(
        tools,
        boxes=(tools.boxes - offset.repeat(2)) / scale.repeat(2),
        points=(tools.points - offset) / scale,
        errors=None if tools.errors is None else tools.errors / scale.mean(),
    )


def load_detector(name: str) -> Detector:
    model, description = load_pose(name)
    return Detector(model.folded().to("cuda" if torch.cuda.is_available() else "cpu"), description)
