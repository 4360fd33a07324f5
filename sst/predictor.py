"""A checkpoint, as the control loop's `Predictor`."""

from collections.abc import Sequence

import torch

from robot.interfaces import ActionChunk
from robot.observation import LEFT, RIGHT, Observation
from sst.checkpoint import Checkpoint
from sst.data.feature_cache import frozen_features
from sst.data.samples import arm_state, split_arms


class PolicyPredictor:
    """Runs on a GPU where there is one."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        checkpoint.geometry.to(self.device)
        checkpoint.policy.to(self.device)

    def reset(self) -> None:
        """SST reads only the newest observation, so it has nothing to forget."""

    @torch.inference_mode()
    def predict(self, observations: Sequence[Observation]) -> ActionChunk:
        saved, seen = self.checkpoint, observations[-1]
        batch = frozen_features(saved.geometry, saved.view, [(seen.images[LEFT].rgb, seen.images[RIGHT].rgb)])
        state = saved.state_scaling.normalise(arm_state([seen.arms[name] for name in saved.arms]))
        batch["state"] = torch.from_numpy(state[None]).to(self.device)
        actions = saved.action_scaling.restore(saved.policy.predict(batch).cpu().numpy())
        by_arm = dict(zip(saved.arms, split_arms(actions, len(saved.arms))[0], strict=True))
        return ActionChunk(by_arm, saved.codec, saved.rate_hz)
