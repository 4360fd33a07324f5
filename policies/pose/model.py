"""The keypoint model: its loss, and its detections."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from policies.pose.dense import DenseHead, Maps, dense_losses, snap
from policies.pose.head import Head, Outputs
from policies.pose.losses import anchor_losses
from policies.pose.overlap import area, best_order, iou, similarity
from policies.pose.skeleton import Skeleton
from policies.pose.trunk import Conv, Trunk, warm_up_norms
from policies.settings import PoseLosses, PoseSettings

MAX_DETECTIONS = 20
_SAME_BOX, _SAME_POINTS = 0.7, 0.7


@dataclass(frozen=True)
class Detections:
    """One image's N instruments, best first. Each has all K places; its kind says which of them it uses."""

    scores: Tensor  # (N,)
    classes: Tensor  # (N,)
    boxes: Tensor  # (N, 4) corners
    points: Tensor  # (N, K, 2)
    in_view: Tensor | None  # (N, K) probabilities, if the model learned them
    visibility: Tensor | None  # (N, K, 3) probabilities of outside, occluded and visible, likewise


class PoseModel(nn.Module):
    """Images are (B, H, W, 3) uint8 RGB, with sides that are multiples of 32."""

    orders: Tensor

    def __init__(self, skeleton: Skeleton, settings: PoseSettings, losses: PoseLosses) -> None:
        super().__init__()
        self.skeleton, self.settings, self.losses = skeleton, settings, losses
        keypoints = len(skeleton.keypoints)
        self.trunk = Trunk(settings.scale)
        self.head = Head(self.trunk.widths, len(skeleton.kinds), keypoints, settings, losses)
        self.dense = DenseHead(self.trunk.widths[8], keypoints, losses) if losses.heat or losses.parts else None
        self.register_buffer("orders", torch.from_numpy(skeleton.orders()), persistent=False)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> tuple[Outputs, Maps | None]:
        if self.training:
            warm_up_norms(self)
        features = self.trunk(images.permute(0, 3, 1, 2) / 255)
        return self.head(features), None if self.dense is None else self.dense(features[8])

    def loss_terms(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """`batch` has `images`; (B, N) `classes`, -1 where empty; their `boxes`, `points` and `states`; and `parts`."""
        outputs, maps = self(batch["images"])
        terms = anchor_losses(outputs, batch, self.orders)
        return terms if maps is None else terms | dense_losses(maps, batch, self.orders)

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Scaled by the batch's size, which YOLO's rate for SGD and its clipping assume."""
        weighted = [getattr(self.losses, name) * term for name, term in self.loss_terms(batch).items()]
        return torch.stack(weighted).sum() * len(batch["images"])

    def folded(self) -> "PoseModel":
        """Merges each BatchNorm into its convolution. The model can then be neither trained nor saved."""
        for module in list(self.eval().modules()):
            if isinstance(module, Conv):
                module.fold()
        return self.requires_grad_(False).to(memory_format=torch.channels_last)

    @torch.no_grad()
    def detect(self, images: Tensor, threshold: float) -> list[Detections]:
        outputs, maps = self(images)
        # Summed, so that doubt about an instrument's kind does not hide it.
        scores, boxes = outputs.classes.sigmoid().sum(-1).clamp_max(1), outputs.boxes()
        found = []
        for image in range(len(images)):
            kept = image, suppress(scores[image], boxes[image], outputs.points[image], self.orders, threshold)
            points = outputs.points[kept]
            if self.losses.heat:
                points = snap(points, boxes[kept], maps.heat[image], maps.votes[image])
            in_view = outputs.confidence[kept][..., 0].sigmoid() if self.losses.confidence else None
            visibility = outputs.visibility[kept].softmax(-1) if self.losses.occlusion else None
            in_view = in_view if visibility is None else 1 - visibility[..., 0]
            classes = outputs.classes[kept].argmax(-1)
            found.append(Detections(scores[kept], classes, boxes[kept], points, in_view, visibility))
        return found


def suppress(scores: Tensor, boxes: Tensor, points: Tensor, orders: Tensor, threshold: float) -> Tensor:
    """The anchors to keep, best first. Each removes those of any class with nearly its box or its keypoints."""
    waiting = scores.argsort(descending=True, stable=True)[: int((scores >= threshold).sum())]
    kept = waiting[:0]
    while len(waiting) and len(kept) < MAX_DETECTIONS:
        kept, best, waiting = torch.cat([kept, waiting[:1]]), waiting[:1], waiting[1:]
        others, _ = best_order(
            points[best].expand_as(points[waiting]), points[waiting], torch.ones_like(points[waiting, :, 0]), orders
        )
        alike = similarity(others, points[best], area(boxes[best])).mean(-1)
        waiting = waiting[(iou(boxes[best], boxes[waiting]) <= _SAME_BOX) & (alike <= _SAME_POINTS)]
    return kept
