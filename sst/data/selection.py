"""Choosing episodes by their labels, with words such as `tissue=1,2`, `phase=8_*` and `recovery!=true`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from robot.episode import EpisodeInfo
from robot.errors import InputError

_LISTED = 30


class _Rule(NamedTuple):
    label: str
    excludes: bool
    patterns: list[str]


def labels_of(info: EpisodeInfo) -> dict[str, str]:
    return {"task": info.task, **{name.lower(): value for name, value in info.labels.items()}}


class Selection:
    """An episode must meet every word, and any one of a word's values. Capitals do not matter."""

    def __init__(self, words: Sequence[str], flag: str = "--select") -> None:
        self._said = " ".join([flag, *words])
        self._rules = []
        for word in words:
            if not (match := re.fullmatch(r"\s*([\w.-]+)\s*(!?)=(.+)", word.lower())):
                raise InputError(f"{flag} {word} is not understood. Write LABEL=VALUE,VALUE or LABEL!=VALUE.")
            self._rules.append(_Rule(match[1], bool(match[2]), [value.strip() for value in match[3].split(",")]))

    def takes(self, labels: Mapping[str, str]) -> bool:
        return all(
            rule.excludes != (rule.label in labels and any(_fits(labels[rule.label], x) for x in rule.patterns))
            for rule in self._rules
        )

    def check(self, episodes: Sequence[Mapping[str, str]]) -> None:
        """Refuse a label or a value that no episode has, which is likely mistyped, and a selection of nothing."""
        for rule in self._rules:
            values = values_of(episodes, rule.label, self._said)
            for pattern in rule.patterns:
                if not any(_fits(value, pattern) for value in values):
                    raise InputError(f"{self._said}: no episode's {rule.label} is {pattern}. Found: {_listed(values)}.")
        if self._rules and not any(map(self.takes, episodes)):
            raise InputError(f"{self._said}: no episode meets all of that. Join one label's values with commas.")


def values_of(episodes: Iterable[Mapping[str, str]], label: str, said: str) -> list[str]:
    """The distinct values of a label, which some episode must have."""
    found = defaultdict(set)
    for labels in episodes:
        for name, value in labels.items():
            found[name].add(value)
    if label not in found:
        raise InputError(f"{said}: no episode has the label {label}. Found: {_listed(sorted(found))}.")
    return sorted(found[label])


def _fits(value: str, pattern: str) -> bool:
    return value.lower() == pattern or fnmatchcase(value.lower(), pattern)


def _listed(values: Sequence[str]) -> str:
    return ", ".join(values[:_LISTED]) + (", ..." if len(values) > _LISTED else "")
