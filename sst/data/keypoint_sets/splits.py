"""Which frames are held out. Neighbouring frames look alike, so a video or a patient is never on both sides."""

import hashlib
import math
import re
from dataclasses import dataclass

from robot.errors import InputError
from sst.data.keypoint_sets.labels import Frame
from sst.pose_settings import SplitSettings


@dataclass(frozen=True)
class Split:
    training: list[Frame]
    held_out: list[Frame]
    rule: str


def split_frames(frames: list[Frame], settings: SplitSettings) -> Split:
    """It depends neither on a seed nor on where the set is kept, so that it can be made again."""
    if not settings.hold_out or len(frames) < 3:
        return Split(frames, [], "nothing is held out")
    groups = [_group(frame, settings.group) for frame in frames]
    sides = [
        {g for g, frame in zip(groups, frames, strict=True) if frame.for_testing == side} for side in (False, True)
    ]
    names = sides[0] | sides[1]
    if all(sides) and (len(names) == 1 or sides[0].isdisjoint(sides[1])):
        return _divided(frames, [frame.for_testing for frame in frames], "by the set's own split")
    if len(names) == 1:
        count = min(math.ceil(settings.hold_out * len(frames)), len(frames) // 3)
        return Split(frames[: -2 * count], frames[-count:], "the end of the only video, after a gap")
    draws = {name: hashlib.sha256(b"%d" % place).digest() for place, name in enumerate(dict.fromkeys(groups))}
    shuffled = sorted(names, key=draws.__getitem__)
    held_out = set(shuffled[: min(math.ceil(settings.hold_out * len(names)), len(names) - 1)])
    reason = ", because the set's own split has some on both sides" if all(sides) else ""
    rule = f"{len(held_out)} of {len(names)} videos, patients or pairs{reason}"
    return _divided(frames, [group in held_out for group in groups], rule)


def _divided(frames: list[Frame], held_out: list[bool], rule: str) -> Split:
    training, rest = ([frame for frame, h in zip(frames, held_out, strict=True) if h == side] for side in (False, True))
    return Split(training, rest, rule)


def _group(frame: Frame, pattern: str | None) -> str:
    if pattern is None:
        return frame.video
    found = re.findall(pattern, frame.path.as_posix())
    if not found:
        raise InputError(f"--split.group {pattern} finds nothing in {frame.path}. It must match every image's path.")
    return str(found[-1])
