"""A geometry's features, computed anew for every batch, so that the frames can vary."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from robot.episode import Episode
from robot.observation import LEFT, RIGHT
from robot.stereo_view import StereoView
from sst.data.features import Extractor
from sst.data.pair_augmentation import recolour


class LiveFeatures:
    """Numbered as a `FeatureCache` of the same `steps` is."""

    def __init__(
        self,
        extractor: Extractor,
        episodes: Sequence[Episode],
        views: Sequence[StereoView],
        steps: Sequence[np.ndarray],
        varied: int,
    ) -> None:
        """The first `varied` get other colours each time, by torch's random numbers."""
        self._extractor, self._varied = extractor, varied
        self._samples = [
            (episode, view, step)
            for episode, view, rows in zip(episodes, views, steps, strict=True)
            for step in rows.tolist()
        ]

    @torch.no_grad()
    def __getitem__(self, indices: np.ndarray) -> dict[str, Tensor]:
        features = []
        for index in indices.tolist():
            episode, view, step = self._samples[index]
            pair = [episode.rgb(eye, step) for eye in (LEFT, RIGHT)]
            if index < self._varied:
                recolour(np.random.default_rng(int(torch.randint(2**31, ()))), pair)
            features.append(self._extractor(view, [pair]))
        return {name: torch.cat([one[name] for one in features]).cpu() for name in features[0]}
