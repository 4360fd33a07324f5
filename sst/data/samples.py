"""A policy's samples: at each step of an episode, the arms' state and the chunk of actions that followed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot.actions import ActionCodec
from robot.episode import ArmTrack, Episode
from robot.observation import ArmState, Commander

STATE_WIDTH = 2  # For each arm.


def arm_state(arms: Sequence[ArmState | ArmTrack]) -> np.ndarray:
    """Each arm's measured and setpoint jaw, (..., arms * 2). Poses are left out: a dVRK's can be centimetres off."""
    return np.stack([jaw for arm in arms for jaw in (arm.measured_jaw, arm.setpoint_jaw)], -1)


class Chunks(NamedTuple):
    anchors: np.ndarray  # (B, arms, 4, 4)
    poses: np.ndarray  # (B, arms, steps, 4, 4); where not valid, the last valid one again
    jaws: np.ndarray  # (B, arms, steps)
    valid: np.ndarray  # (B, arms, steps)


class Samples:
    """The steps at which a demonstrator moves at least one arm next. Chunks are cut only when asked for."""

    def __init__(
        self, episodes: Sequence[Episode], arms: Sequence[str], codec: ActionCodec, steps: int, every: int = 1
    ) -> None:
        """Of each episode's samples, one in `every` is taken. Its chunk still has every step."""
        self.codec, self.steps = codec, steps
        tracks = [[episode.arms[name] for name in arms] for episode in episodes]
        reaches = [np.stack([_demonstrated_ahead(arm.commander) for arm in track], 1) for track in tracks]
        self.episode_steps = [np.flatnonzero(reach.any(1))[::every] for reach in reaches]
        # These run through all the episodes' steps, and `_rows` picks the samples from them.
        self._reach = np.concatenate(reaches)
        self._poses = np.concatenate([np.stack([arm.setpoint_pose for arm in track], 1) for track in tracks])
        self._jaws = np.concatenate([np.stack([arm.setpoint_jaw for arm in track], 1) for track in tracks])
        starts = np.cumsum([0, *map(len, reaches)])
        self._rows = np.concatenate([start + rows for start, rows in zip(starts, self.episode_steps, strict=False)])
        self.states = np.concatenate([arm_state(track) for track in tracks])[self._rows]

    def __len__(self) -> int:
        return len(self._rows)

    def reach(self, indices: np.ndarray) -> np.ndarray:
        """(B, arms): how many steps ahead are valid, were chunks endless."""
        return self._reach[self._rows[indices]]

    def chunks(self, indices: np.ndarray) -> Chunks:
        rows = self._rows[indices]
        ahead, reach = np.arange(1, self.steps + 1), self.reach(indices)[..., None]
        future = rows[:, None, None] + np.minimum(ahead, reach), np.arange(reach.shape[1])[:, None]
        return Chunks(self._poses[rows], self._poses[future], self._jaws[future], ahead <= reach)

    def actions(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The actions and where they are valid, both (B, steps, arms * codec width)."""
        chunks = self.chunks(indices)
        actions = self.codec.encode(chunks.anchors, chunks.poses, chunks.jaws)
        return join_arms(actions), join_arms(np.broadcast_to(chunks.valid[..., None], actions.shape))


def join_arms(actions: np.ndarray) -> np.ndarray:
    """(B, arms, steps, width) to (B, steps, arms * width), as a policy has them."""
    return np.concatenate(list(actions.swapaxes(0, 1)), -1)


def split_arms(actions: np.ndarray, arms: int) -> np.ndarray:
    return np.stack(np.split(actions, arms, -1), 1)


def _demonstrated_ahead(commander: np.ndarray) -> np.ndarray:
    """For each step, how many of the following ones are the demonstrator's, without a break."""
    steps = np.arange(len(commander))
    breaks = np.append(np.flatnonzero(commander != Commander.DEMONSTRATOR), len(commander))
    return breaks[np.searchsorted(breaks, steps, side="right")] - steps - 1
