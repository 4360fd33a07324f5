"""MASt3R as a geometry backbone."""

from collections.abc import Mapping

import torch
from torch import Tensor

from policies.geometry.base import Geometry, Reconstruction, unproject
from policies.geometry.mast3r.config import Mast3rConfig
from policies.geometry.mast3r.disparity import disparity_from_points
from policies.geometry.mast3r.heads import Head, PointMap
from policies.geometry.mast3r.losses import confidence_loss
from policies.geometry.mast3r.trunk import Trunk

# Checkpoints hold these, but the loss does not reach them.
_UNTRAINED = ("mask_token", "refinenet4.resConfUnit1", "head_local_features")


class Mast3r(Trunk, Geometry):
    """The left image is view 1. The network takes no calibration, so `pixel_to_point` only makes the loss's targets."""

    autocast = True
    metric = False  # Whether the loss teaches the scale, so that the points are in metres.

    def __init__(self, config: Mast3rConfig) -> None:
        super().__init__(config)
        self.level_widths = config.hook_widths
        self.downstream_head1: Head | None = Head(config)
        self.downstream_head2: Head | None = Head(config)
        self.requires_grad_(True)

    def requires_grad_(self, requires_grad: bool = True) -> "Mast3r":
        """Unfreezes only what gets a gradient, as distributed training demands."""
        for name, parameter in self.named_parameters():
            parameter.requires_grad_(requires_grad and not any(part in name for part in _UNTRAINED))
        return self

    def drop_heads(self) -> None:
        """Keep only what `features` needs."""
        self.downstream_head1 = self.downstream_head2 = None

    def forward(self, left: Tensor, right: Tensor) -> tuple[PointMap, PointMap]:
        if self.downstream_head1 is None or self.downstream_head2 is None:
            raise RuntimeError("This MASt3R was loaded without its heads, and gives only features")
        one, two = self.levels(left, right)
        return self._run(self.downstream_head1, one), self._run(self.downstream_head2, two)

    @torch.no_grad()
    def features(self, left: Tensor, right: Tensor, pixel_to_point: Tensor) -> dict[str, Tensor]:
        grids = [torch.cat([levels[hook] for hook in self.config.hooks], -1) for levels in self.levels(left, right)]
        return {"tokens": torch.cat(grids, 2)}

    @torch.no_grad()
    def reconstruct(self, left: Tensor, right: Tensor, pixel_to_point: Tensor) -> Reconstruction:
        """The points are in the network's own scale: metres if `metric`. The disparity does not depend on it."""
        one, two = self(left, right)
        confidence = one.confidence + (1 - self.config.conf_range[0])
        return Reconstruction(one.points, disparity_from_points(one.points, two), confidence)

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        views = self(batch["left"], batch["right"])
        with torch.autocast(batch["left"].device.type, enabled=False):
            left = unproject(batch["disparity_left"], batch["pixel_to_point"])
            right = unproject(batch["disparity_right"], batch["pixel_to_point"], right_eye=True)
            return confidence_loss(views, [left, right], self.metric and batch["metric"])
