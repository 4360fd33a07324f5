"""What `sst-data check` found, in words for a terminal and for its page."""

import re
from pathlib import Path

import numpy as np

from sst.data.checks.findings import Finding, Group, grouped
from sst.data.checks.recordings import Outcome

_MOST_CAUSES = 5


def summary(outcome: Outcome) -> str:
    lines = [headline(outcome), *rates(outcome)]
    for group in grouped([*outcome.findings, *outcome.notes]):
        place = where(outcome, group)
        lines += ["", f"{group.first.severity}: {group.first.kind}{place and f', in {place}'}"]
        lines += [f"  {message}" for message in messages(group)]
    return "\n".join(lines)


def headline(outcome: Outcome) -> str:
    blocking = sum(finding.severity == "blocking" for finding in outcome.findings)
    found = f"{_counted(len(outcome.findings), 'finding')}, {blocking} blocking" if outcome.findings else "no findings"
    return f"Checked {_counted(len(outcome.checked), 'recording')} in {outcome.path}: {found}."


def rates(outcome: Outcome) -> list[str]:
    streams: dict[str, list[float]] = {}
    for checked in outcome.checked:
        for name, rate in checked.measures.rates_hz.items() if checked.measures else ():
            streams.setdefault(name, []).append(rate)
    medians = ", ".join(f"{name} {np.median(values):.1f} Hz" for name, values in streams.items())
    return [f"Median true rates: {medians}."] if streams else []


def messages(group: Group) -> list[str]:
    """Those of the group's first episode, and the first few other causes among those that name their own file."""
    causes: dict[str, str] = {}
    for finding in group.findings:
        if finding.episode == group.first.episode:
            causes[finding.message if finding.episode not in finding.message else _cause(finding)] = finding.message
        elif finding.episode in finding.message and len(causes) < _MOST_CAUSES:
            causes.setdefault(_cause(finding), finding.message)
    return list(causes.values())


def _cause(finding: Finding) -> str:
    return re.sub(r"\d+", "", finding.message.replace(finding.episode, ""))


def where(outcome: Outcome, group: Group) -> str:
    first, *others = group.episodes
    return short_name(outcome, first) + (f" and {len(others)} more" if others else "") if first else ""


def short_name(outcome: Outcome, source: str | Path) -> str:
    path = Path(source)
    return str(path.relative_to(outcome.path) if outcome.path in path.parents else path.name or path)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
