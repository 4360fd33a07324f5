"""The checks that training runs before its first step."""

from collections.abc import Iterable, Iterator

from robot.episode import Episode
from robot.episode_notices import BLOCKING
from robot.errors import InputError
from sst.data.checks.arms import unit_findings
from sst.data.checks.cameras import EYES, camera_findings
from sst.data.checks.film import read_film
from sst.data.checks.findings import Finding

_SAMPLED_FRAMES = 7  # A freeze of a third of an episode, which blocks, covers two of them.


def refuse_blocking(episodes: Iterable[Episode]) -> None:
    """Raise an `InputError` for the first episode that would surely give a wrong or unsafe policy.

    Calibrations are left to `sst.data.setups.fit_views`, which judges each on all the episodes that share it.
    """
    for episode in episodes:
        for finding in _findings(episode):
            if finding.severity == "blocking":
                raise InputError(f"{episode.source}: {finding.message} `sst-data check` lists every fault.")


def _findings(episode: Episode) -> Iterator[Finding]:
    yield from (Finding(x.kind, x.message, "blocking") for x in episode.info.notices if x.kind in BLOCKING)
    yield from unit_findings(episode)
    # Samples only raise a suspicion. Every frame decides, as in `sst-data check`.
    if _eye_findings(episode, _SAMPLED_FRAMES):
        yield from _eye_findings(episode, None)


def _eye_findings(episode: Episode, most: int | None) -> list[Finding]:
    return camera_findings(episode, {eye: read_film(episode, eye, most) for eye in EYES if eye in episode.cameras})
