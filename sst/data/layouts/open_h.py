"""Open-H-Embodiment's dVRK sets: what each site's layout is known to mean, and which splits can be believed."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from robot.episode_notices import LABEL_LEFT_OUT, Notice
from robot.observation import LEFT, RIGHT
from sst.data.layouts.lerobot_names import Order, Vectors

STATE, ACTION = "observation.state", "action"
JHU_CAMERAS = {
    LEFT: "endoscope.left",
    RIGHT: "endoscope.right",
    "wrist_psm2": "wrist.left",
    "wrist_psm1": "wrist.right",
}


@dataclass(frozen=True)
class Site:
    """None is what its publishers leave open."""

    name: str
    sizes: Mapping[str, int]  # With `streams`, what it is recognised by.
    streams: tuple[str, ...]  # The left eye comes first.
    right_eye: str | None
    measured: tuple[str, str]  # The columns of two arms.
    setpoint: tuple[str, ...]  # Empty where the actions are deltas, or only the next state.
    quaternion: Order | None = None
    length_unit: Literal["m"] | None = None
    angle_unit: Literal["rad"] | None = None
    arms: str | None = None  # What it calls the two arms, unless they are PSM1 and PSM2.


def side_by_side(key: str, arms: int = 2) -> tuple[Any, ...]:
    """The columns of arms that each have a position, a quaternion and a jaw."""
    return tuple(f"{key}:{x}-{x + 2},{x + 3}-{x + 6},{x + 7}" for x in range(0, 8 * arms, 8))


def _ucsd(size: int, measured: tuple[str, str]) -> Site:
    arms = "the retracting and the cutting arm"
    return Site("UCSD", {STATE: size, ACTION: 16}, ("left", "right"), "right", measured, (), "wxyz", arms=arms)


_HAMLYN = (f"{STATE}.left_arm_cartesian", f"{STATE}.right_arm_cartesian", "action.cartesian_absolute")
_BERKELEY = ("observation.cartesian_state", "action.cartesian_state")

# JHU's own sets need no entry: their names say everything.
_SITES = (
    Site(
        "Obuda",
        {STATE: 23, ACTION: 23},
        ("endoscope.left", "wrist.left", "wrist.right"),
        "endoscope.right",
        side_by_side(STATE),
        side_by_side(ACTION),
        "xyzw",
        "m",
        "rad",
    ),
    Site(
        "Hamlyn",
        dict(zip(_HAMLYN, (8, 8, 16), strict=True)),
        ("color",),
        None,
        side_by_side(_HAMLYN[0], 1) + side_by_side(_HAMLYN[1], 1),
        side_by_side(_HAMLYN[2]),
        "wxyz",
        arms="the left and the right arm",
    ),
    Site(
        "Stanford",
        {STATE: 26, ACTION: 14},
        ("camera_left", "camera_right"),
        "camera_right",
        (f"{STATE}:7-9,10-12,6", f"{STATE}:20-22,23-25,19"),
        (f"{ACTION}:1-3,4-6,0", f"{ACTION}:8-10,11-13,7"),
        angle_unit="rad",
    ),
    Site(
        "Berkeley",
        {STATE: 14} | dict.fromkeys(_BERKELEY, 16),
        ("left", "right"),
        "right",
        side_by_side(_BERKELEY[0]),
        (),
        "xyzw",
    ),
    _ucsd(62, (f"{STATE}:40-42,43-46,18", f"{STATE}:47-49,50-53,38")),
    _ucsd(28, (f"{STATE}:14-16,17-20,6", f"{STATE}:21-23,24-27,13")),
    Site(
        "Turin",
        {STATE: 12, ACTION: 14},
        ("endoscope.left", "endoscope.right"),
        "endoscope.right",
        (f"{ACTION}:0-2,3-6", f"{ACTION}:7-9,10-13"),  # Its actions are the measured poses.
        (),
    ),
)


def find_site(vectors: Vectors, streams: Collection[str]) -> Site | None:
    for site in _SITES:
        sized = all(len(vectors.get(key, ())) == size for key, size in site.sizes.items())
        if sized and set(site.streams) <= set(streams):
            return site
    return None


def split_labels(splits: Any, index: int, count: int) -> tuple[dict[str, str], bool | None, list[Notice]]:
    """The labels and the outcome that `splits` in info.json gives episode `index` of `count`."""
    ranges = {}
    for name, text in splits.items() if isinstance(splits, dict) else ():
        match = re.fullmatch(r"\s*(\d{1,9})\s*:\s*(\d{1,9})\s*", str(text))
        ranges[name.lower()] = range(int(match[1]), int(match[2])) if match else range(count + 1)
    special = sorted(ranges.keys() & {"recovery", "failure", "fail"})
    if any(span.stop > count for span in ranges.values()):
        message = f"The splits in info.json are not ranges of its {count} episodes, so none is marked as "
        return {}, None, [Notice(LABEL_LEFT_OUT, f"{message}{' or '.join(special)}.")] if special else []
    inside = {name for name, span in ranges.items() if index in span}
    usual = inside & {"train", "val", "validation", "test"}
    labels = {"split": usual.pop()} if len(usual) == 1 else {}
    notices = []
    if ranges.get("perfect") and ranges.get("recovery"):
        message = "Open-H's converter writes its perfect and recovery splits without sorting the episodes, so there is "
        notices.append(Notice(LABEL_LEFT_OUT, f"{message}no recovery label. If they are right, delete 'perfect'."))
    elif "recovery" in ranges:
        labels["recovery"] = str("recovery" in inside).lower()
    return labels, False if inside & {"failure", "fail"} else None, notices
