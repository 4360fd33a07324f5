"""One thing that a check found, and the same thing found in many episodes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

# Blocking: a policy trained on it would surely be wrong or unsafe. A note is a fact, and no fault.
Severity = Literal["blocking", "warning", "note"]

# Kinds. `robot.episode_notices` has those that readers report.
RATE = "rate"
FROZEN = "frozen-camera"
IDENTICAL_EYES = "identical-eyes"
SWAPPED_EYES = "swapped-eyes"
LAG = "lag"
IDLE_ARM = "idle-arm"
NO_GRIP = "jaw-never-grips"
MOVING_ENDOSCOPE = "moving-endoscope"
CALIBRATION = "calibration"
NOT_CHECKED = "not-checked"


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str  # The cause and the remedy.
    severity: Severity = "warning"
    subject: str = ""  # The arm, camera or check that it is about, if only one.
    episode: str = ""


@dataclass(frozen=True)
class Group:
    """Findings of one kind, severity and subject. The first stands for the rest."""

    findings: list[Finding]

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def episodes(self) -> list[str]:
        return list(dict.fromkeys(finding.episode for finding in self.findings))


def grouped(findings: Iterable[Finding]) -> list[Group]:
    """The gravest first."""
    groups: dict[tuple[int, str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((get_args(Severity).index(finding.severity), finding.kind, finding.subject), []).append(
            finding
        )
    return [Group(groups[key]) for key in sorted(groups)]
