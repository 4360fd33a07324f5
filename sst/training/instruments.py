"""The instruments in a policy's demonstrations: whose each is, and the tokens that it gives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot.camera import Size
from sst.data.demonstrations import Demonstrations
from sst.instruments.arms import fit_bearings
from sst.instruments.stereo import in_view
from sst.instruments.tokens import Instruments
from sst.progress import note

_USUALLY = 0.9


def follow_instruments(
    instruments: Instruments,
    demos: Demonstrations,
    steps: Sequence[np.ndarray],
    sightings: np.ndarray,
    size: Size,
) -> tuple[Instruments, np.ndarray, dict[str, float]]:
    """`sightings` are at the `steps` of the training episodes, then of the validation ones.

    Returns the instruments with their bearings, each step's tokens, and how often each arm's tip is found in view.
    """
    by_episode, tips = np.split(sightings, np.cumsum([len(rows) for rows in steps])[:-1]), instruments.finder.tips
    trained = list(zip(demos.training, steps, strict=False))
    paths = {arm: [x.arms[arm].measured_pose[rows, :3, 3] for x, rows in trained] for arm in demos.arms}
    bearings = fit_bearings(by_episode[: len(trained)], paths, demos.idle_arms, tips, size)
    instruments, tokens, seen = replace(instruments, bearings=bearings), [], dict.fromkeys(demos.arms, 0)
    for episode, rows, frames in zip(demos.training + demos.validation, steps, by_episode, strict=True):
        tracker = instruments.tracker(size)
        for time, frame in zip(episode.time[rows], frames, strict=True):
            tracker.update(time, frame)
            tokens.append(instruments.tokens(tracker, demos.arms))
            for arm in seen.keys() & tracker.tools.keys():
                seen[arm] += bool(in_view(tracker.tools[arm][tips]).any())
    shares = {arm: count / len(tokens) for arm, count in seen.items()}
    note("Tips found in view: " + ", ".join(f"{arm} in {share:.0%} of the frames" for arm, share in shares.items()))
    if min(shares.values()) < _USUALLY:
        note(
            "The policy learns to do without them, but on a dVRK the visibility guard holds an arm whose tip is not "
            "found. Fine-tune the keypoint model on your instruments and give it as --pose, or set keypoints.enabled "
            "to false in the rig file."
        )
    return instruments, np.stack(tokens), shares
