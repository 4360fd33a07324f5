"""What the names of a LeRobot dataset's features say about which numbers are poses and jaws."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

Order = Literal["xyzw", "wxyz"]
Vectors = Mapping[str, list[str]]  # By key, the name of each number.

_POSE = [f"position.{axis}" for axis in "xyz"] + [f"orientation.{axis}" for axis in "xyzw"]
_NOT_A_STATE = re.compile(r"vel|effort|force|torque|twist|wrench|cali|rcm|suj|ecm|mtm|master|camera|endoscope|meta")
_RELATIVE = re.compile(r"delta|relative|\brel\b|\bdpsm|\bd[xyz]\b")
_ABSOLUTE = re.compile(r"\bsp\b|setpoint|absolute")


class NamedPose(NamedTuple):
    arm: str | None  # Such as PSM1, if the names say.
    is_action: bool
    is_absolute: bool  # Whether the names say so.
    columns: str  # As `--read.measured` takes them, with the jaw's if exactly one is named.
    is_plain: bool  # False if several numbers could be its jaw.


def jhu_names(arm: str, setpoint: bool) -> list[str]:
    """The columns of JHU's recorder, which Open-H keeps: metres, then a quaternion, then the jaw in radians."""
    pose, jaw = ("sp", "jaw_sp") if setpoint else ("pose", "jaw")
    return [f"{arm.lower()}_{pose}.{name}" for name in _POSE] + [f"{arm.lower()}_{jaw}"]


def split_poses(vectors: Vectors) -> dict[str, list[str]]:
    """Some sets store a pose as seven features, `KEY.position.x` and so on. By KEY, the names that follow it."""
    stems = [key.removesuffix(f".{_POSE[0]}") for key in vectors if key.endswith(f".{_POSE[0]}")]
    return {stem: _POSE for stem in stems if all(len(vectors.get(f"{stem}.{name}", ())) == 1 for name in _POSE)}


def quaternion_order(names: list[str]) -> Order | None:
    """Of four names such as `qw` or `orientation.x`."""
    matches = [re.search(r"(?:\b|q|quat)([wxyz])$", _words(name)) for name in names]
    letters = "".join(match[1] if match else "?" for match in matches)
    return "xyzw" if letters == "xyzw" else "wxyz" if letters == "wxyz" else None


def named_poses(vectors: Vectors) -> Iterator[NamedPose]:
    """Each x, y and z that a quaternion, or a roll, a pitch and a yaw, follows. Not those named as deltas."""
    for key, names in vectors.items():
        ends = [_words(name).rpartition(" ")[2] for name in names]
        for first in range(len(names)):
            label = _words(f"{key} {names[first]}")
            if ends[first : first + 3] != ["x", "y", "z"] or _NOT_A_STATE.search(label) or _RELATIVE.search(label):
                continue
            if quaternion_order(names[first + 3 : first + 7]):
                last = first + 6
            elif ends[first + 3 : first + 6] == ["roll", "pitch", "yaw"]:
                last = first + 5
            else:
                continue
            arm, is_action = _arm(key, names[first]), _is_action(label)
            jaws = [jaw for jaw in _jaws(vectors) if (jaw.arm, jaw.is_action) == (arm, is_action)]
            jaws = [jaw for jaw in jaws if jaw.key == key] or jaws
            if not arm:
                jaws = [jaw for jaw in jaws if (jaw.key, jaw.column) == (key, last + 1)] or jaws
            columns = f"{key}:{first}-{first + 2},{first + 3}-{last}"
            if len(jaws) == 1:
                columns += f",{jaws[0].column}" if jaws[0].key == key else f",{jaws[0].key}:{jaws[0].column}"
            yield NamedPose(arm, is_action, bool(_ABSOLUTE.search(label)), columns, len(jaws) < 2)


class _Jaw(NamedTuple):
    arm: str | None
    is_action: bool
    key: str
    column: int


def _jaws(vectors: Vectors) -> Iterator[_Jaw]:
    for key, names in vectors.items():
        for column, name in enumerate(names):
            label = _words(f"{key} {name}")
            if re.search("jaw|gripper", label) and not (_NOT_A_STATE.search(label) or _RELATIVE.search(label)):
                yield _Jaw(_arm(key, name), _is_action(label), key, column)


def _is_action(label: str) -> bool:
    return bool(re.search(r"^action|\bsp\b|setpoint|desired|target|command", label))


def _arm(key: str, name: str) -> str | None:
    match = re.search(r"\bpsm ?([1-3])\b", _words(f"{name} {key}"))
    return f"PSM{match[1]}" if match else None


def _words(name: str) -> str:
    return " ".join(re.findall("[a-z0-9]+", name.lower()))
