"""Speed must not change the answer: a reduced precision is used only where it agrees with float32."""

from typing import get_args

import numpy as np

from policies.precision import is_fast, usual_precision
from policies.settings import Precision
from robot.actions import CODECS
from robot.episode import Episode
from sst.checkpoint import PROBE, Checkpoint
from sst.predictor import PolicyPredictor
from sst.progress import note

TOLERANCE_M = 1e-4
_LEVER_M = 0.01  # About a jaw's length, which turns angles into distances.


def checked_predictor(checkpoint: Checkpoint, wanted: Precision | None = None) -> PolicyPredictor:
    """In `wanted`, or else the device's usual precision; but in a finer one if that would move a chunk's path."""
    exact = PolicyPredictor(checkpoint)
    precisions: tuple[Precision, ...] = get_args(Precision)
    first = wanted or usual_precision(exact.device)
    reduced = [name for name in precisions[precisions.index(first) : -1] if is_fast(name, exact.device)]
    if wanted and wanted != "float32" and not (checkpoint.policy.autocast and wanted in reduced):
        why = (
            f"this {exact.device.type} has no instructions for it" if checkpoint.policy.autocast else "it has landmarks"
        )
        note(f"The policy does not compute in {wanted}, since {why}.")
    if not (reduced and checkpoint.policy.autocast):
        return exact
    if checkpoint.probe is None:
        note(f"{checkpoint.run} has no {PROBE} on which to check {reduced[0]}, so it computes in float32.")
        return exact
    expected = paths(exact, checkpoint.probe)
    for precision in reduced:
        predictor = PolicyPredictor(checkpoint, precision)
        moved = np.linalg.norm(paths(predictor, checkpoint.probe) - expected, axis=-1).max()
        found = f"{precision} moves a chunk's path by up to {1000 * moved:.3f} mm on the demonstrations' frames"
        if moved <= TOLERANCE_M:
            note(f"{found}, so it is used.")
            return predictor
        note(f"{found}. That is over {1000 * TOLERANCE_M:g} mm, so a finer precision is used.")
    return exact


def paths(predictor: PolicyPredictor, probe: Episode) -> np.ndarray:
    """(..., 3) in metres: along each chunk, the tool's place, the ends of its three axes, and its jaws' opening."""
    points = []
    for step in range(len(probe)):
        chunk = predictor.predict([probe.observation(step)])
        predictor.reset()
        poses, jaws = CODECS[chunk.codec].decode(np.eye(4), np.stack(list(chunk.actions.values())))
        place, axes = poses[..., None, :3, 3], _LEVER_M * poses[..., :3, :3].swapaxes(-1, -2)
        points.append(np.concatenate([place, place + axes, _LEVER_M * jaws[..., None, None] * (1, 0, 0)], -2))
    return np.array(points)
