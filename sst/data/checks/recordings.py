"""Every check of everything under a path, in parallel."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from robot import episode_notices as kinds
from robot.episode import Episode
from robot.errors import InputError
from sst.data.checks.across import findings_across
from sst.data.checks.episode import Checked, check_one
from sst.data.checks.findings import LAG, Finding
from sst.data.checks.pairs import check_pairs, find_pair_folders
from sst.data.checks.traces import Traces
from sst.data.episodes import Refused, find_sources, layout_of, read_one, read_source
from sst.data.reading import ReadSettings
from sst.parallel import map_jobs

MOST_PLOTTED = 12
_NOT_A_RECORDING = (kinds.UNREADABLE, kinds.NEEDS_SETTING, kinds.NO_ARMS)


@dataclass(frozen=True)
class Outcome:
    path: Path
    checked: Sequence[Checked]  # Without their traces.
    plotted: Sequence[Checked]  # The first, and the first to show each kind of fault.
    findings: Sequence[Finding]
    notes: Sequence[Finding]

    @property
    def blocking(self) -> bool:
        return any(finding.severity == "blocking" for finding in self.findings)

    def to_json(self) -> dict[str, Any]:
        lags = {str(x.source): x.measures.lag_ms for x in self.checked if x.measures}
        return {
            "findings": [asdict(x) | ({"lag_ms": lags[x.episode]} if x.kind == LAG else {}) for x in self.findings],
            "notes": list(map(asdict, self.notes)),
            "blocking": self.blocking,
            "checked": [{"source": str(x.source)} | (asdict(x.measures) if x.measures else {}) for x in self.checked],
        }


def check_recordings(path: Path, calibration: Sequence[Path], read: ReadSettings, workers: int | None) -> Outcome:
    """Raises an `InputError` only if nothing there can be read as a recording, or a calibration's file cannot."""
    for file in calibration:
        if not file.is_file():
            raise InputError(f"{file} is not a file. Name the calibration's files after --calibration.")
    checked: list[Checked] = []
    plotted: list[Checked] = []
    shown: set[str] = set()
    for one in _check_each(path, calibration, read, workers):
        faults = {finding.kind for finding in one.findings if finding.severity != "note"}
        if (one.measures or one.traces.eyes is not None) and (not plotted or faults - shown):
            plotted, shown = [*plotted, one][:MOST_PLOTTED], shown | faults
        checked.append(replace(one, traces=Traces()))
    found = [finding for one in checked for finding in one.findings]
    if not plotted and all(finding.kind in _NOT_A_RECORDING for finding in found):
        causes = list(dict.fromkeys(finding.message for finding in found))
        more = [f"Nothing else there can be read either ({len(causes) - 5} more)."] if len(causes) > 5 else []
        raise InputError("\n".join(causes[:5] + more))
    found += findings_across(checked)
    notes = [finding for finding in found if finding.severity == "note"]
    return Outcome(path, checked, plotted, [finding for finding in found if finding.severity != "note"], notes)


def _check_each(path: Path, calibration: Sequence[Path], read: ReadSettings, workers: int | None) -> Iterator[Checked]:
    try:
        sources = find_sources(path)
    except InputError as error:
        if not (folders := find_pair_folders(path)):
            hint = " Nor does it hold images or folders named for the left and right eyes." if path.is_dir() else ""
            raise InputError(f"{error}{hint}") from None
        yield from map_jobs(partial(check_pairs, calibration_files=calibration), folders, "Checking pairs", workers)
        return
    jobs: list[tuple[Path, int | None]] = []
    try:
        for source, layout in sources:
            split = layout.dataset and not isinstance(episodes := _opened(source, read), Refused)
            jobs += [(source, index) for index in range(len(episodes))] if split else [(source, None)]
        for some in map_jobs(partial(_check_job, calibration, read), jobs, "Checking episodes", workers):
            yield from some
    finally:
        _opened.cache_clear()


@lru_cache(maxsize=1)
def _opened(source: Path, read: ReadSettings) -> Sequence[Episode] | Refused:
    layout = layout_of(source)
    return read_source(source, layout, read) if layout else Refused(source, kinds.UNREADABLE, f"{source} has gone.")


def _check_job(calibration: Sequence[Path], read: ReadSettings, job: tuple[Path, int | None]) -> list[Checked]:
    """One of a dataset's episodes, or else everything in the source."""
    source, index = job
    if isinstance(episodes := _opened(source, read), Refused):
        return [_refused(episodes)]
    found = (read_one(source, episodes, i) for i in (range(len(episodes)) if index is None else [index]))
    return [_refused(x) if isinstance(x, Refused) else check_one(x, calibration) for x in found]


def _refused(refused: Refused) -> Checked:
    return Checked(refused.source, [Finding(refused.kind, refused.message, "blocking", episode=str(refused.source))])
