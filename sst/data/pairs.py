"""The samples that train a geometry model, from stereo pairs on disk."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from robot.camera import Size
from sst.data.pair_augmentation import augment_pair
from sst.data.pair_files import read_pair


class PairDataset:
    """Samples for `Geometry.loss`. Augmentation draws from torch's global generator."""

    def __init__(self, folders: list[Path], size: Size, augment: bool) -> None:
        self.folders, self.size, self.augment = folders, size, augment

    def __len__(self) -> int:
        return len(self.folders)

    def batch(self, indices: np.ndarray) -> dict[str, Tensor]:
        """Decoded in as many threads as torch has, since its own are idle meanwhile."""
        seeds = [int(torch.randint(2**62, ())) if self.augment else None for _ in indices]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return default_collate(list(pool.map(self._sample, map(int, indices), seeds)))

    def _sample(self, index: int, seed: int | None) -> dict[str, Tensor]:
        pair = read_pair(self.folders[index])
        # Stretching keeps a rectified pair rectified, whatever the change of aspect.
        pixel_to_point = pair.calibration.resized(self.size).pixel_to_point().astype(np.float32)
        images = np.stack([cv2.resize(image, self.size[::-1], interpolation=cv2.INTER_AREA) for image in pair.images])
        depths = np.stack([cv2.resize(d, self.size[::-1], interpolation=cv2.INTER_NEAREST_EXACT) for d in pair.depths])
        per_pixel, at_zero = pixel_to_point[3, 2:]
        disparities = (1 / depths - at_zero) / per_pixel
        if seed is not None:
            rng = np.random.default_rng(seed)
            images, disparities, pixel_to_point = augment_pair(rng, images, disparities, pixel_to_point)
        arrays = {
            "left": images[0],
            "right": images[1],
            "disparity_left": disparities[0],
            "disparity_right": disparities[1],
            "pixel_to_point": pixel_to_point,
            "metric": np.array(pair.metric),
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}
