"""From camera frames to what a policy reads. The cache, training without it and deployment all come through here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from policies.frozen import frozen_copy
from policies.geometry.base import Geometry
from policies.narrowing import narrow
from policies.settings import Precision
from robot.stereo_view import StereoView
from sst.instruments.tokens import Instruments

Shot = Sequence[np.ndarray]  # The left frame, the right one, then any wrist cameras'.
_HALF_MAX = torch.finfo(torch.float16).max


@dataclass(frozen=True)
class Extractor:
    """A policy's frozen parts. With none, it reads `images`."""

    geometry: Geometry | None = None
    narrowing: Mapping[str, Tensor] | None = None
    instruments: Instruments | None = None  # They add `sightings`, which a tracker turns into what a policy reads.

    def on(self, device: torch.device, precision: Precision) -> "Extractor":
        """Moves the geometry model there. One that measures fractions of a pixel stays in float32."""
        if self.geometry is None:
            return self
        geometry = self.geometry.to(device)
        narrowing = self.narrowing and {name: x.to(device) for name, x in self.narrowing.items()}
        geometry = frozen_copy(geometry, "features", precision) if geometry.autocast else geometry
        return replace(self, geometry=geometry, narrowing=narrowing)

    def __call__(self, view: StereoView, shots: Sequence[Shot]) -> dict[str, Tensor]:
        seen = [[*view(*shot[:2]), *(_resized(wrist, view) for wrist in shot[2:])] for shot in shots]
        features = {}
        if self.geometry:
            device = next(self.geometry.parameters()).device
            left, right = (to_device(np.stack(eye), device) for eye in zip(*seen, strict=True))
            features = self.of_pairs(left, right, to_device(view.pixel_to_point, device).expand(len(shots), 4, 4))
        if self.instruments:
            sightings = self.instruments.finder(view, [(shot[0], shot[1]) for shot in seen])
            features["sightings"] = torch.from_numpy(sightings.view(np.float32))
        return features or {"images": torch.from_numpy(np.array(seen))}

    def of_pairs(self, left: Tensor, right: Tensor, pixel_to_point: Tensor) -> dict[str, Tensor]:
        """The geometry's features, rounded as the cache stores them."""
        assert self.geometry
        stored = {}
        for name, x in self.geometry.features(left, right, pixel_to_point).items():
            if name == "tokens" and self.narrowing:
                stored[name] = narrow(x, self.narrowing)
            else:
                stored[name] = x.float() if name == "points" else x.half().clamp(-_HALF_MAX, _HALF_MAX)
        return stored


def to_device(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """From pinned memory, a copy to a GPU need not wait for the work that is queued there."""
    x = torch.as_tensor(values)
    return x.pin_memory().to(device, non_blocking=True) if device.type == "cuda" and x.is_cpu else x


def join_frames(features: Mapping[str, Tensor], frames: int) -> dict[str, Tensor]:
    """Each sample's `frames` consecutive shots, oldest first, become one, joined along the axis after the batch's."""
    return {name: x.unflatten(0, (-1, frames)).flatten(1, 2) for name, x in features.items()}


def _resized(frame: np.ndarray, view: StereoView) -> np.ndarray:
    return cv2.resize(frame, view.size[::-1], interpolation=cv2.INTER_AREA)
