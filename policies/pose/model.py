"""The keypoint model: its loss, and its detections."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from policies.pose.assignment import assign
from policies.pose.dense import DenseHead, dense_losses
from policies.pose.head import Head, Outputs
from policies.pose.losses import box_losses, point_losses
from policies.pose.overlap import area, best_order, iou, similarity
from policies.pose.refiner import Keypoints, Refiner
from policies.pose.skeleton import Skeleton
from policies.pose.trunk import Conv, Trunk, warm_up_norms
from policies.precision import fast_dtype
from policies.settings import PoseLosses, PoseSettings

MAX_DETECTIONS = 20
_NONE = -1
_SAME_BOX, _SAME_POINTS = 0.7, 0.7
_JITTER = 0.05  # Of a box's size, at most. Anchors err more on new images than on those that they learned from.


@dataclass(frozen=True)
class Detections:
    """One image's N instruments, best first. Each has all K places; its kind says which of them it uses."""

    scores: Tensor  # (N,)
    classes: Tensor  # (N,)
    boxes: Tensor  # (N, 4) corners
    points: Tensor  # (N, K, 2)
    in_view: Tensor | None  # (N, K) probabilities, if the model learned them
    visibility: Tensor | None  # (N, K, 3) probabilities of outside, occluded and visible, likewise
    errors: Tensor | None = None  # (N, K) the distance to expect from the truth, if the model has rounds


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
        self.refiner = (
            Refiner(self.trunk.widths, self.head.width, keypoints, self.head.layout) if settings.rounds else None
        )
        self.register_buffer("orders", torch.from_numpy(skeleton.orders()), persistent=False)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> tuple[Outputs, dict[int, Tensor]]:
        """Also the features, by stride. Convolutions train in bfloat16 where that is faster; positions never do."""
        if self.training:
            warm_up_norms(self)
        reduced = self.training and fast_dtype(images.device) == torch.bfloat16
        with torch.autocast(images.device.type, torch.bfloat16, enabled=reduced):
            features = self.trunk(images.permute(0, 3, 1, 2) / 255)
            outputs = self.head(features)
        return outputs, {stride: level.float() for stride, level in features.items()}

    def loss_terms(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """`batch` has `images`; (B, N) `classes`, -1 where empty; their `boxes`, `points` and `states`; and `parts`."""
        outputs, features = self(batch["images"])
        match = assign(outputs.anchors, outputs.classes.sigmoid(), outputs.boxes, batch["classes"], batch["boxes"])
        boxes, truth, states = (batch[name][match.image, match.tool] for name in ("boxes", "points", "states"))
        terms = box_losses(outputs, batch, match)
        for turn, found in enumerate(self._keypoints(outputs, features, match.image, match.anchor)):
            losses = point_losses(found, truth, states, area(boxes).clamp_min(1), self.orders, self.losses.occluded)
            for name, loss in losses.items():
                terms[name] = terms.get(name, 0) + loss / (self.settings.rounds if turn else 1)
        return terms if self.dense is None else terms | dense_losses(self.dense(features[8]), batch, self.orders)

    def _keypoints(
        self, outputs: Outputs, features: dict[int, Tensor], images: Tensor, anchors: Tensor
    ) -> list[Keypoints]:
        """Of some anchors: their own, then each round's."""
        at = images, anchors
        own = Keypoints(outputs.points[at], outputs.confidence[at], outputs.visibility[at])
        if self.refiner is None:
            return [own]
        points, sizes = own.points, area(outputs.boxes[at].detach()).sqrt().clamp_min(8)
        if self.training:
            points = points + (_JITTER * sizes * torch.rand_like(sizes) ** 2)[:, None, None] * torch.randn_like(points)
        return [own, *self.refiner(features, images, outputs.features[at], sizes, points, self.settings.rounds)]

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
        outputs, features = self(images)
        # Summed, so that doubt about an instrument's kind does not hide it.
        scores = outputs.classes.sigmoid().sum(-1).clamp_max(1)
        kept = [
            suppress(*one, self.orders, threshold) for one in zip(scores, outputs.boxes, outputs.points, strict=True)
        ]
        at = torch.cat([torch.full_like(some, image) for image, some in enumerate(kept)]), torch.cat(kept)
        found = self._keypoints(outputs, features, *at)[-1]
        in_view = found.confidence[..., 0].sigmoid() if self.losses.confidence else None
        visibility = found.visibility.softmax(-1) if self.losses.occlusion else None
        in_view = in_view if visibility is None else 1 - visibility[..., 0]
        errors = None if found.log_errors is None else found.log_errors.exp()
        columns = (
            scores[at] * (at[1] != _NONE),
            outputs.classes[at].argmax(-1),
            outputs.boxes[at],
            found.points,
            in_view,
            visibility,
            errors,
        )
        counts = [len(some) for some in kept]
        by_image = [[None] * len(counts) if column is None else column.split(counts) for column in columns]
        return [Detections(*fields) for fields in zip(*by_image, strict=True)]


def suppress(scores: Tensor, boxes: Tensor, points: Tensor, orders: Tensor, threshold: float) -> Tensor:
    """The anchors to keep, best first. Each removes those of any class with nearly its box or its keypoints.

    An exported graph cannot stop early, so it fills `MAX_DETECTIONS` places, the spare ones with `_NONE`.
    """
    exporting, anchors = torch.compiler.is_exporting(), torch.arange(len(scores), device=scores.device)
    if not exporting:
        anchors = anchors[scores >= threshold]
        scores, boxes, points = scores[anchors], boxes[anchors], points[anchors]
    waiting, kept = scores >= threshold, [orders.new_empty(0)]
    while len(kept) <= MAX_DETECTIONS and (exporting or waiting.any()):
        best = scores.where(waiting, -1).argmax(0, keepdim=True)
        kept.append(anchors[best].where(waiting[best], _NONE))
        others, _ = best_order(points[best].expand_as(points), points, torch.ones_like(points[..., 0]), orders)
        alike = similarity(others, points[best], area(boxes[best])).mean(-1)
        waiting = waiting & (iou(boxes[best], boxes) <= _SAME_BOX) & (alike <= _SAME_POINTS)
    return torch.cat(kept)
