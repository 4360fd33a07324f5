"""A checkpoint, as the control loop's `Predictor`."""

from collections.abc import Sequence

import numpy as np
import torch

from robot.camera import same_aspect, size_text
from robot.errors import InputError
from robot.interfaces import ActionChunk
from robot.observation import LEFT, Observation
from sst.checkpoint import Checkpoint
from sst.data.feature_cache import frozen_features, join_frames
from sst.data.samples import arm_state, split_arms
from sst.instruments.stereo import SIGHTING


class PolicyPredictor:
    """Runs on a GPU where there is one."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        if checkpoint.geometry:
            checkpoint.geometry.to(self.device)
        checkpoint.policy.to(self.device)
        self.reset()

    def reset(self) -> None:
        saved = self.checkpoint
        saved.policy.reset()
        self._tracker = saved.instruments.tracker(saved.view.size) if saved.instruments else None

    @torch.inference_mode()
    def predict(self, observations: Sequence[Observation]) -> ActionChunk:
        saved, seen = self.checkpoint, observations[-1]
        shots = [self._shot(observation) for observation in self._frames(observations)]
        features = join_frames(frozen_features(saved.geometry, saved.instruments, saved.view, shots), len(shots))
        keypoints = None
        if saved.instruments and self._tracker:
            self._tracker.update(seen.time, features.pop("sightings")[0].numpy().view(SIGHTING))
            features["tools"] = torch.from_numpy(saved.instruments.tokens(self._tracker, saved.arms)[None])
            keypoints = self._tracker.keypoints(saved.view, seen.images[LEFT].rgb.shape[:2])
        batch = {name: x.to(self.device) for name, x in features.items()}
        state = saved.state_scaling.normalise(arm_state([seen.arms[name] for name in saved.arms]))
        batch["state"] = torch.from_numpy(state[None]).to(self.device)
        actions = saved.action_scaling.restore(saved.policy.predict(batch).cpu().numpy())
        by_arm = dict(zip(saved.arms, split_arms(actions, len(saved.arms))[0], strict=True))
        return ActionChunk(by_arm, saved.codec, saved.rate_hz, keypoints=keypoints)

    def _frames(self, observations: Sequence[Observation]) -> list[Observation]:
        """Those nearest to one step apart, as in training, and then the newest."""
        saved, now = self.checkpoint, observations[-1].time
        times = now - np.arange(saved.model.frames - 1, 0, -1) / saved.rate_hz
        return [
            *(observations[np.argmin([abs(x.time - time) for x in observations])] for time in times),
            observations[-1],
        ]

    def _shot(self, observation: Observation) -> list[np.ndarray]:
        saved = self.checkpoint
        for name, size in saved.wrist_sizes.items():
            image = observation.images.get(name)
            if image is None or not same_aspect(image.rgb.shape[:2], size):
                found = "there is no such camera" if image is None else f"these are {size_text(image.rgb.shape[:2])}"
                raise InputError(
                    f"The policy in {saved.run} reads {size_text(size)} images from {name}, but {found}. "
                    "Use the cameras that it was trained with."
                )
        return [observation.images[name].rgb for name in saved.cameras]
