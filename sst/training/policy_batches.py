"""A policy's batches, and its errors on the held-out ones."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sst.checkpoint import Checkpoint
from sst.data.feature_cache import FeatureCache
from sst.data.live_features import LiveFeatures
from sst.data.samples import Samples, split_arms
from sst.evaluation.errors import mean_errors, pose_errors
from sst.processes import device

AHEAD_S = 0.5
VALIDATION_SAMPLES = 512


@dataclass(frozen=True)
class PolicyBatches:
    checkpoint: Checkpoint
    samples: Samples
    features: FeatureCache | LiveFeatures
    tools: np.ndarray | None = None  # Each sample's tokens, for a policy that reads keypoints.

    def gather(self, indices: np.ndarray) -> dict[str, Tensor]:
        actions, valid = self.samples.actions(indices)
        features = self.features[indices]
        if self.tools is not None:
            features.pop("sightings", None)
            features["tools"] = torch.from_numpy(self.tools[indices])
        return features | {
            "state": torch.from_numpy(self.checkpoint.state_scaling.normalise(self.samples.states[indices])),
            "actions": torch.from_numpy(self.checkpoint.action_scaling.normalise(actions)),
            "valid": torch.from_numpy(valid),
        }

    def score(self, indices: np.ndarray) -> dict[str, float]:
        """Mean errors of the setpoint about `AHEAD_S` ahead, beside those of not moving, on evenly spaced samples."""
        saved = self.checkpoint
        ahead = min(max(round(AHEAD_S * saved.rate_hz), 1), saved.chunk_steps)
        indices = indices[self.samples.reach(indices).max(1, initial=0) >= ahead]
        if not len(indices):
            return {}
        indices = indices[:: math.ceil(len(indices) / VALIDATION_SAMPLES)]
        saved.policy.reset()
        actions = np.concatenate([self._predict(some) for some in np.split(indices, range(32, len(indices), 32))])
        chunks = self.samples.chunks(indices)
        predicted, _ = self.samples.codec.decode(chunks.anchors, split_arms(actions, len(saved.arms)))
        errors = pose_errors(predicted[:, :, ahead - 1], chunks.poses[:, :, ahead - 1], chunks.anchors)
        return {"ahead_s": ahead / saved.rate_hz, **(mean_errors(errors[chunks.valid[..., ahead - 1]]) or {})}

    def _predict(self, indices: np.ndarray) -> np.ndarray:
        batch = {name: x.to(device()) for name, x in self.gather(indices).items()}
        return self.checkpoint.action_scaling.restore(self.checkpoint.policy.predict(batch).cpu().numpy())
