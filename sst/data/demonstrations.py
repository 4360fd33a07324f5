"""Choosing the episodes that one policy can learn from, and splitting them."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from robot.camera import Size, StereoCalibration, same_aspect, size_text
from robot.episode import Episode, resample
from robot.errors import InputError
from robot.observation import LEFT, RIGHT, Commander
from sst.data.selection import Selection, labels_of, values_of
from sst.evaluation.errors import moving_arms
from sst.progress import note

HELD_OUT = 0.1


@dataclass(frozen=True)
class Demonstrations:
    """Episodes that agree with each other, all at `rate_hz`."""

    training: list[Episode]
    validation: list[Episode]
    rate_hz: float
    arms: tuple[str, ...]  # Those that move.
    idle_arms: tuple[str, ...]
    fingerprints: frozenset[str]  # Of the training episodes, as recorded and as resampled.


def prepare(
    episodes: Sequence[Episode], rate_hz: float | None, seed: int, hold_out: Sequence[str] = ()
) -> Demonstrations:
    """`rate_hz` of None keeps the recordings' median rate. `hold_out` is a `Selection`'s words, or one label."""
    episodes = _usable(episodes)
    _check_agreement(episodes)
    if lacking := sum(not episode.info.has_setpoints for episode in episodes):
        note(f"{lacking} of {len(episodes)} episodes have no setpoints; their measured poses and jaws stand in.")
    rate_hz = rate_hz or float(np.median([episode.info.rate_hz for episode in episodes]))

    # Splitting by content keeps copies of an episode on one side, and the split the same when files are renamed.
    named = sorted(((fingerprint(episode), episode) for episode in episodes), key=lambda pair: pair[0])
    distinct = sorted({name for name, _ in named})
    held_out = _by_labels(named, hold_out, seed) if hold_out else _drawn(distinct, seed)
    training = [resample(episode, rate_hz) for name, episode in named if name not in held_out]
    validation = [resample(episode, rate_hz) for name, episode in named if name in held_out]
    if not validation:
        note("With only one episode, none is held out and there is no validation.")

    arms = tuple(sorted({name for episode in training for name in moving_arms(episode)}))
    idle = tuple(sorted(set(episodes[0].arms) - set(arms)))
    if not arms:
        raise InputError(
            f"No arm is moved by a demonstrator in {training[0].source} or any other training episode, so there is "
            "nothing to imitate. Point --data at demonstrations, rather than at a policy's rollouts."
        )
    if idle:
        note(f"Idle in the demonstrations, so left out of the policy and never commanded: {', '.join(idle)}.")
    fingerprints = frozenset((set(distinct) - held_out) | set(map(fingerprint, training)))
    return Demonstrations(training, validation, rate_hz, arms, idle, fingerprints)


def _drawn(values: Sequence[str], seed: int) -> set[str]:
    count = max(1, round(HELD_OUT * len(values))) if len(values) > 1 else 0
    return set(np.random.default_rng(seed).permutation(values)[:count])


def _by_labels(named: Sequence[tuple[str, Episode]], words: Sequence[str], seed: int) -> set[str]:
    """The fingerprints to hold out. A label alone draws among its values, so that none is on both sides."""
    labels, said = [labels_of(episode.info) for _, episode in named], " ".join(["--hold-out", *words])
    if len(words) == 1 and "=" not in (label := words[0].lower()):
        drawn = _drawn(values := values_of(labels, label, said), seed)
        if not drawn:
            raise InputError(f"{said}: the only {label} is {values[0]}, so it cannot split the episodes.")
        note(f"Holding out {label} {', '.join(sorted(drawn))}.")
        taken = [each.get(label) in drawn for each in labels]
    else:
        (selection := Selection(words, "--hold-out")).check(labels)
        taken = [selection.takes(each) for each in labels]
    held_out = {name for (name, _), held in zip(named, taken, strict=True) if held}
    if held_out == {name for name, _ in named}:
        raise InputError(f"{said} leaves no episode to train on.")
    return held_out


def fingerprint(episode: Episode) -> str:
    """Identifies an episode by its setpoint positions and its first left image, wherever it is stored."""
    digest = hashlib.sha256(episode.cameras[LEFT].frames[0])
    for name in sorted(episode.arms):
        digest.update(np.rint(episode.arms[name].setpoint_pose[:, :3, 3] * 1e6).astype("<i8").tobytes())
    return digest.hexdigest()[:32]


def image_size(episode: Episode, camera: str = LEFT) -> Size:
    height, width, _ = episode.rgb(camera, 0).shape
    return height, width


def _usable(episodes: Sequence[Episode]) -> list[Episode]:
    kept = [episode for episode in episodes if episode.info.success is not False or _taken_over(episode)]
    if not kept:
        raise InputError(
            f"{episodes[0].source} and every other episode is marked as a failure. Training needs successful ones."
        )
    if len(kept) < len(episodes):
        note(f"Left out {len(episodes) - len(kept)} of {len(episodes)} episodes, which are marked as failures.")
    for episode in kept:
        for eye in (LEFT, RIGHT):
            if eye not in episode.cameras:
                raise InputError(f"{episode.source} has no {eye} images. SST needs both eyes of the endoscope.")
    return kept


def _taken_over(episode: Episode) -> bool:
    """Whether this is a policy's rollout in which a person took over. Only their steps are ever imitated."""
    commanders = np.concatenate([arm.commander[1:] for arm in episode.arms.values()])
    return Commander.POLICY in commanders and Commander.DEMONSTRATOR in commanders


def _check_agreement(episodes: Sequence[Episode]) -> None:
    first, size = episodes[0], image_size(episodes[0])
    facts: list[Callable[[Episode], str]] = [
        lambda episode: f"has the arms {', '.join(sorted(episode.arms))}",
        lambda episode: f"has poses in the frame {episode.info.pose_frame}",
        lambda episode: "has a calibration" if episode.info.calibration else "has no calibration",
    ]

    def differs(episode: Episode, theirs: str, firsts: str) -> InputError:
        return InputError(
            f"{episode.source} {theirs}, but {first.source} {firsts}. "
            "A policy is deployed on one set-up, so keep each set-up's episodes in a folder of their own."
        )

    for episode in episodes:
        for fact in facts:
            if fact(episode) != fact(first):
                raise differs(episode, fact(episode), fact(first))
        for eye in (LEFT, RIGHT):
            if not same_aspect(found := image_size(episode, eye), size):
                raise differs(episode, f"has {size_text(found)} {eye} images", f"has {size_text(size)} left ones")
        ours, theirs = first.info.calibration, episode.info.calibration
        if ours and theirs and not _alike(ours, theirs.resized(ours.size)):
            raise differs(episode, "has one calibration", "has a really different one")


def _alike(a: StereoCalibration, b: StereoCalibration) -> bool:
    """As two calibrations of one endoscope: baselines within 3%, and points seen within 1% of the image's width."""
    pixels = np.array([(x, y) for x in (0.2, 0.5, 0.8) for y in (0.2, 0.5, 0.8)]) * a.size[::-1]
    rays = a.left.rays(pixels)
    seen = [np.stack([c.left.project(rays), c.right.project(rays @ c.right_from_left[:3, :3].T)]) for c in (a, b)]
    return abs(a.baseline_m / b.baseline_m - 1) < 0.03 and np.abs(seen[0] - seen[1]).max() < 0.01 * a.size[1]
