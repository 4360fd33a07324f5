"""Whether the eyes are swapped, without a calibration.

Swapping turns near into far. The disparity's sign cannot show that alone, because converged eyes see both signs.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.stats import rankdata

from robot.eye_alignment import MIN_MATCHES, Pair, match_eyes
from sst.data.checks.film import optical_flow, to_grey
from sst.data.checks.findings import NOT_CHECKED, SWAPPED_EYES, Finding

_WIDTH = 192
_MOVED_PX, _RELIEF_PX, _OTHER_SURFACE = 0.75, 0.4, 15  # The last is in grey levels.
_MIN_PIXELS, _MIN_VOTES, _MAJORITY = 60, 3, 0.8
_FAR_BEHIND = -0.03  # A median disparity, in widths.
_DARK_IS_NEAR = -0.25  # A rank correlation of disparity with brightness.
_REMEDY = "exchange the left and right images, or their names in --read.cameras."


def eye_order_findings(pairs: Sequence[Pair], later: Sequence[np.ndarray] = ()) -> Iterator[Finding]:
    """`later` holds the left frame of a moment after each pair, if they come from a still endoscope's video."""
    votes = _nearness_votes(pairs, later) if later else []
    behind = votes.count(False)
    if len(votes) >= _MIN_VOTES and behind >= _MAJORITY * len(votes):
        message = (
            f"The eyes are swapped: at {behind} of {len(votes)} moments, what moves lies behind the scene that it "
            f"covers, and instruments are in front. To correct it, {_REMEDY}"
        )
        yield Finding(SWAPPED_EYES, message, subject="motion")
    elif len(votes) < _MIN_VOTES or behind > (1 - _MAJORITY) * len(votes):
        yield _from_light(pairs)


def _nearness_votes(pairs: Sequence[Pair], later: Sequence[np.ndarray]) -> list[bool]:
    """For each moment that can tell: is what moves nearer than what the same pixels show at other moments?"""
    greys = np.stack([to_grey(left, _WIDTH) for left, _ in pairs])
    disparities = np.stack(
        [_disparity(grey, to_grey(pair[1], _WIDTH)) for grey, pair in zip(greys, pairs, strict=True)]
    )
    flows = np.stack([optical_flow(grey, to_grey(rgb, _WIDTH)) for grey, rgb in zip(greys, later, strict=True)])
    moving = np.linalg.norm(flows, axis=-1) > _MOVED_PX
    votes = []
    for grey, disparity, moves in zip(greys, disparities, moving, strict=True):
        uncovered = moves & ~moving & (np.abs(greys.astype(np.int16) - grey) > _OTHER_SURFACE)
        relief = np.where(uncovered, disparity - disparities, 0)
        nearer, further = ((sign * relief > _RELIEF_PX).any(axis=0).sum() for sign in (1, -1))
        if max(nearer, further) >= max(_MIN_PIXELS, 2 * min(nearer, further)):
            votes.append(bool(nearer > further))
    return votes


def _disparity(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """NaN where matching the other way disagrees."""
    right = cv2.convertScaleAbs(right, alpha=left.mean() / max(right.mean(), 1))
    there, back = optical_flow(left, right), optical_flow(right, left)
    ends = (there + np.indices(left.shape)[::-1].transpose(1, 2, 0)).astype(np.float32)
    errors = np.linalg.norm(there + cv2.remap(back, ends[..., 0], ends[..., 1], cv2.INTER_LINEAR), axis=-1)
    return np.where(errors < 1, -there[..., 0], np.nan)


def _from_light(pairs: Sequence[Pair]) -> Finding:
    """The lamp is beside the lenses, so near things tend to be bright. Pale tissue far away can outweigh that."""
    if cues := [cue for pair in pairs if (cue := _light_cue(*pair))]:
        disparity, correlation = np.median(cues, axis=0)
        if disparity < _FAR_BEHIND and correlation < _DARK_IS_NEAR:
            message = (
                f"The eyes may be swapped: the scene is {-disparity:.0%} of the width further right in the right eye, "
                "and its bright parts come out as the far ones, though light falls off with depth. Neither is proof. "
                f"Cover one lens to find out, and if they are, {_REMEDY}"
            )
            return Finding(SWAPPED_EYES, message, subject="light")
    message = "The eyes' order is unconfirmed. That needs a calibration, or video of a tool moving over a still scene."
    return Finding(NOT_CHECKED, message, "note", "eye order")


def _light_cue(left: np.ndarray, right: np.ndarray) -> tuple[float, float] | None:
    """The median disparity in widths, and its rank correlation with brightness over the parts of the picture."""
    here, there = match_eyes(left, right)
    if len(here) < MIN_MATCHES:
        return None
    places = here / left.shape[1::-1]
    light = cv2.resize(left.max(axis=2), (128, 96), interpolation=cv2.INTER_AREA).astype(np.float32)
    x, y = (places * (128, 96)).astype(int).clip(0, (127, 95)).T
    values = np.column_stack([(here - there)[:, 0] / left.shape[1], cv2.GaussianBlur(light, (0, 0), 3)[y, x]])
    cells = (places * (12, 9)).astype(int) @ (1, 100)
    parts = np.array([np.median(values[cells == cell], axis=0) for cell in np.unique(cells)])
    if len(parts) < 10 or not np.ptp(parts, axis=0).all():
        return None
    return float(np.median(parts[:, 0])), float(np.corrcoef(rankdata(parts, axis=0).T)[0, 1])
