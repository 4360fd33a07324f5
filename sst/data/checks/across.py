"""What shows only when episodes are compared."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from sst.data.checks.episode import Checked, Measures
from sst.data.checks.findings import IDLE_ARM, LAG, RATE, Finding
from sst.data.checks.rates import ARMS, RATE_TOLERANCE


def findings_across(checked: Sequence[Checked]) -> Iterator[Finding]:
    episodes = {str(x.source): x.measures for x in checked if x.measures}
    if episodes:
        yield from _idle_arms(episodes)
        yield from _odd_rates(episodes)
    if any(finding.kind == LAG for x in checked for finding in x.findings):
        yield from _shared_lag(list(episodes.values()))


def _idle_arms(episodes: dict[str, Measures]) -> Iterator[Finding]:
    """One-handed tasks are common, so an idle arm is a fault only where the same task usually needs it."""
    moves: dict[str, Counter[str]] = defaultdict(Counter)
    counts = Counter(x.task for x in episodes.values())
    for x in episodes.values():
        moves[x.task].update(x.moving_arms)
    for source, x in episodes.items():
        for arm in x.idle_arms if x.moving_arms else ():
            if 2 * moves[x.task][arm] >= counts[x.task]:
                message = (
                    f"{arm} is idle, but moves in {moves[x.task][arm]} of this task's {counts[x.task]} episodes. "
                    "Check that its recording did not stall."
                )
                yield Finding(IDLE_ARM, message, subject=arm, episode=source)
    used = {arm for x in episodes.values() for arm in x.moving_arms}
    for arm in sorted({arm for x in episodes.values() for arm in x.idle_arms} - used) if used else ():
        yield Finding(IDLE_ARM, f"{arm} is idle throughout. Training leaves it out of the policy.", "note", arm)


def _odd_rates(episodes: dict[str, Measures]) -> Iterator[Finding]:
    usual = np.percentile([x.rates_hz[ARMS] for x in episodes.values()], 50, method="higher")
    for source, x in episodes.items():
        if abs(x.rates_hz[ARMS] - usual) > RATE_TOLERANCE * usual:
            message = (
                f"Its true rate is {x.rates_hz[ARMS]:.1f} Hz, and the usual one here is {usual:.1f} Hz. Train at no "
                "more than the lower rate, or move it out of the dataset."
            )
            yield Finding(RATE, message, subject="episodes", episode=source)


def _shared_lag(episodes: Sequence[Measures]) -> Iterator[Finding]:
    lags = [x.lag_ms for x in episodes if x.lag_ms is not None]
    if len(lags) < 2:
        return
    middle, frame_ms = round(float(np.median(lags))), 1000 / np.median([x.rates_hz[ARMS] for x in episodes])
    remedy = (
        f"`sst-data import --lag-ms {middle}` corrects them all to within a frame."
        if np.abs(np.subtract(lags, middle)).max() <= frame_ms
        else "No one value corrects them all: import each with its own --lag-ms."
    )
    yield Finding(LAG, f"The {len(lags)} measured lags run from {min(lags)} to {max(lags)} ms. {remedy}", "note")
