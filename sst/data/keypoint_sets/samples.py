"""Training batches: frames scaled, shifted, mirrored, tiled, blended, recoloured and partly covered."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from policies.pose.dense import PART_STRIDE, UNKNOWN_PART
from policies.pose.skeleton import Skeleton, State
from robot.camera import Size
from sst.data.keypoint_sets.labels import Frame, Labels, joined
from sst.data.keypoint_sets.pictures import fitted, read_image
from sst.data.keypoint_sets.rendered import read_parts
from sst.pose_settings import Augmentation

_OCCLUDER_RADII = (0.03, 0.12)  # Of the image's shorter side.


@dataclass(frozen=True)
class Sample:
    image: np.ndarray  # (H, W, 3) uint8 RGB
    parts: np.ndarray  # (H, W) uint8
    labels: Labels


@dataclass(frozen=True)
class Samples:
    """Calling it gathers a batch for `PoseModel.loss`, with chance drawn from torch's global generator."""

    frames: list[Frame]
    skeleton: Skeleton
    size: Size
    augment: Augmentation

    def __call__(self, numbers: np.ndarray) -> dict[str, Tensor]:
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        samples = [self.sample(rng, number) for number in numbers]
        labels, middle = [sample.labels for sample in samples], slice(PART_STRIDE // 2, None, PART_STRIDE)
        arrays = {
            "images": np.stack([sample.image for sample in samples]),
            "parts": np.stack([sample.parts[middle, middle] for sample in samples]),
            "classes": _padded([tools.classes for tools in labels], -1, np.int64),
            "boxes": _padded([tools.boxes for tools in labels], 0, np.float32),
            "points": _padded([tools.points for tools in labels], 0, np.float32),
            "states": _padded([tools.states for tools in labels], State.UNLABELLED, np.int64),
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def sample(self, rng: np.random.Generator, number: int) -> Sample:
        sample = self._composed(rng, number)
        if rng.random() < self.augment.mixup:
            other, share = self._composed(rng, int(rng.integers(len(self.frames)))), rng.beta(32, 32)
            image = cv2.addWeighted(sample.image, share, other.image, 1 - share, 0)
            sample = Sample(image, np.full(self.size, UNKNOWN_PART, np.uint8), joined([sample.labels, other.labels]))
        if self.augment.occluders:
            sample = _occluded(rng, sample, self.augment.occluders)
        return replace(sample, image=_recoloured(rng, sample.image, self.augment.hsv))

    def _composed(self, rng: np.random.Generator, number: int) -> Sample:
        height, width = self.size
        windows, numbers = [(0, 0, width, height)], [number]
        if rng.random() < self.augment.mosaic:
            x, y = (rng.uniform(0.25, 0.75, 2) * (width, height)).astype(int)
            windows = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
            numbers += rng.integers(len(self.frames), size=3).tolist()
        image, parts, labels = np.empty((*self.size, 3), np.uint8), np.empty(self.size, np.uint8), []
        for (left, top, right, bottom), chosen in zip(windows, numbers, strict=True):
            tile = self._tile(rng, self.frames[chosen], np.array([right - left, bottom - top]))
            image[top:bottom, left:right], parts[top:bottom, left:right] = tile.image, tile.parts
            points, boxes = tile.labels.points + np.array([left, top]), tile.labels.boxes + np.tile([left, top], 2)
            labels.append(replace(tile.labels, points=points, boxes=boxes))
        return Sample(image, parts, joined(labels))

    def _tile(self, rng: np.random.Generator, frame: Frame, extent: np.ndarray) -> Sample:
        """A frame seen through a window of this width and height. Beyond the frame is black, as at prediction."""
        image, fit_scale, fit_offset = fitted(read_image(frame), self.size)
        own, full, labels = np.array(image.shape[1::-1]), np.array(self.size[::-1]), frame.labels
        scale = np.full(2, 1 + self.augment.scale * rng.uniform(-1, 1))
        if self.skeleton.mirrored and rng.random() < self.augment.flip:
            scale[0], labels = -scale[0], labels.reordered(self.skeleton.places(self.skeleton.mirrored))
        if rng.random() < self.augment.upend:
            scale = -scale
        centre = (extent - 1) / 2 + rng.uniform(-1, 1, 2) * (self.augment.shift * full + (full - extent) / 2)
        offset, reach = centre - scale * (own - 1) / 2, np.abs(scale) * own / 2
        window = np.concatenate([centre - reach, centre + reach]).clip(-0.5, np.tile(extent - 0.5, 2))

        def warped(picture: np.ndarray, flags: int) -> np.ndarray:
            return cv2.warpAffine(picture, np.column_stack([np.diag(scale), offset]), extent.tolist(), flags=flags)

        if frame.mask is None:
            parts = np.full(extent[::-1], UNKNOWN_PART, np.uint8)
        else:
            parts = read_parts(frame.mask)
            if parts.shape != image.shape[:2]:
                parts = cv2.resize(parts, own.tolist(), interpolation=cv2.INTER_NEAREST_EXACT)
            parts = warped(parts, cv2.INTER_NEAREST)
        labels = labels.moved(scale * fit_scale, scale * fit_offset + offset, window)
        return Sample(warped(image, cv2.INTER_LINEAR), parts, labels)


def _padded(arrays: list[np.ndarray], filler: int, dtype: type) -> np.ndarray:
    stacked: np.ndarray = np.full((len(arrays), max(1, *map(len, arrays)), *arrays[0].shape[1:]), filler, dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked


def _recoloured(rng: np.random.Generator, image: np.ndarray, most: tuple[float, float, float]) -> np.ndarray:
    if not any(most):
        return image
    (hue, saturation, value), levels = rng.uniform(-1, 1, 3) * most, np.arange(256)
    table = np.dstack([np.rint(levels + 180 * hue) % 180, levels * (1 + saturation), levels * (1 + value)])
    hsv = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table.clip(0, 255).astype(np.uint8))
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def _occluded(rng: np.random.Generator, sample: Sample, share: float) -> Sample:
    """Covers keypoints with ovals cut from elsewhere in the image, away from the instruments."""
    image, labels, covered = sample.image.copy(), sample.labels, np.zeros(sample.parts.shape, np.uint8)
    located, extent = labels.states > State.OUTSIDE, np.array(covered.shape[::-1])
    points = labels.points[located]
    for point in points[rng.random(len(points)) < share]:
        radii = rng.uniform(*_OCCLUDER_RADII, 2) * extent.min()
        centre = point + rng.uniform(-0.6, 0.6, 2) * radii.min()
        sources = rng.uniform(radii.max(), extent - radii.max(), (8, 2))
        clearance = np.linalg.norm(sources[:, None] - points, axis=-1).min(1)
        lit = sample.image[sources[:, 1].astype(int), sources[:, 0].astype(int)].any(-1)
        oval = np.zeros_like(covered)
        cv2.ellipse(oval, (centre.tolist(), (2 * radii).tolist(), rng.uniform(0, 180)), 1, cv2.FILLED)
        across, down = (centre - sources[(clearance * lit).argmax()]).astype(int)
        cv2.copyTo(np.roll(sample.image, (down, across), (0, 1)), oval, image)
        covered |= oval
    columns, rows = np.moveaxis(np.rint(labels.points).astype(int).clip(0, extent - 1), -1, 0)
    hidden, unsure = located & (covered[rows, columns] > 0), labels.states == State.IN_VIEW
    states = np.select([hidden, unsure], [State.OCCLUDED, State.VISIBLE], labels.states)
    return Sample(image, np.where(covered, UNKNOWN_PART, sample.parts), replace(labels, states=states))
