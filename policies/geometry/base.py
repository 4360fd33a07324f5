"""What every geometry backbone offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

PATCH = 16  # Image sides are multiples of this, and each token covers this many pixels a side.


class Reconstruction(NamedTuple):
    """On the left image's pixel grid."""

    points: Tensor  # (B, H, W, 3) in the left camera's frame
    disparity: Tensor  # (B, H, W), the left column minus the right one, in pixels
    confidence: Tensor  # (B, H, W), at least 1; larger is surer


class Geometry(nn.Module, ABC):
    """Images are (B, H, W, 3) uint8 RGB.

    `pixel_to_point` is (B, 4, 4) and maps (column, row, disparity, 1) to a homogeneous point: in metres where the pair
    is calibrated, in normalised (x, y, disparity) space where it is not.
    """

    level_widths: tuple[int, ...]  # The channels of each token level.
    detail_width: int = 0  # The channels of `detail`; 0 where the backbone has none, and so gives no landmarks.
    autocast = False  # Whether `features` may compute in a reduced precision.

    @abstractmethod
    def features(self, left: Tensor, right: Tensor, pixel_to_point: Tensor) -> dict[str, Tensor]:
        """What a policy reads, channels last, and no more than that.

        `tokens`: (B, rows, columns, sum(level_widths)); where each view has a grid, they stand side by side.
        With `detail_width`, also `detail`, (B, H/4, W/4, detail_width), and `points`, (B, H/4, W/4, 3).
        """

    @abstractmethod
    def reconstruct(self, left: Tensor, right: Tensor, pixel_to_point: Tensor) -> Reconstruction: ...

    @abstractmethod
    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """The training loss on rectified pairs.

        `batch` has `left`, `right`, `pixel_to_point`, and each eye's true `disparity_left` and `disparity_right`:
        (B, H, W), both as left column minus right column, NaN where unknown.
        """


def unproject(disparity: Tensor, pixel_to_point: Tensor, stride: int = 1, right_eye: bool = False) -> Tensor:
    """(B, h, w) disparities, each for the centre of a `stride`-pixel cell, to (B, h, w, 3) left-camera points."""
    _, h, w = disparity.shape
    rows, columns = (torch.arange(n, device=disparity.device) * stride + (stride - 1) / 2 for n in (h, w))
    columns = columns + disparity if right_eye else columns.expand_as(disparity)
    pixels = torch.stack([columns, rows[:, None].expand_as(disparity), disparity, torch.ones_like(disparity)], -1)
    points = torch.einsum("bij,bhwj->bhwi", pixel_to_point.to(pixels.dtype), pixels)
    # A disparity at or beyond infinity would put the point behind the camera. The last row is in 1/metres.
    return points[..., :3] / points[..., 3:].clamp(min=1.0)
