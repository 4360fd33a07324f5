"""Recorded demonstrations through the control loop: how far is its plan from what the demonstrator did next?"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robot.ensemble import Ensemble, Plan, anchor
from robot.episode import Episode, resample
from robot.frames import interpolate
from robot.interfaces import ActionChunk, Predictor
from robot.keypoints import Keypoints
from robot.loop import LoopSettings, run_loop
from robot.observation import Commander, Observation
from robot.replay import RecordedRobot
from robot.safety import Limits
from robot.timing import SAME_TIME_S, locate
from sst.evaluation.errors import ERROR_NAMES, mean_errors, moving_arms, pose_errors
from sst.progress import progress

HORIZONS_S = {"0.5s": 0.5, "1s": 1.0}
_HEADLINE = "0.5s"
_GROUPS = {"held_out": "Held out", "training": "Training"}


@dataclass(frozen=True)
class Prediction:
    time: float  # Of its image.
    plan: Plan | None  # None if the chunk was invalid.
    keypoints: Keypoints | None


class _Watched:
    """A predictor whose answers are kept."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.predictions: list[Prediction] = []

    def reset(self) -> None:
        self._predictor.reset()

    def predict(self, observations: Sequence[Observation]) -> ActionChunk:
        chunk, seen = self._predictor.predict(observations), observations[-1]
        self.predictions.append(Prediction(seen.time, anchor(chunk, seen), chunk.keypoints))
        return chunk


@dataclass(frozen=True)
class _Replay:
    source: str
    trained_on: bool
    arms: list[str]
    errors: dict[str, np.ndarray]  # By horizon, (samples, 4).
    holds: dict[str, int]


def evaluate_replay(
    predictor: Predictor,
    episodes: Sequence[Episode],
    trained_on: Callable[[Episode], bool],
    settings: LoopSettings,
    limits: Limits,
    show: Callable[[Episode, Sequence[Prediction]], None] | None = None,
    shown: int = 0,
) -> dict[str, Any]:
    """Mean errors, ready for JSON. Each episode runs whole, whatever `settings.max_duration_s` is.

    `show` is given `shown` episodes as they were replayed, with their predictions. Held-out ones are preferred.
    """
    trained = [bool(trained_on(episode)) for episode in episodes]
    chosen = set(np.argsort(trained, kind="stable")[:shown])
    replays = []
    for number, recorded in enumerate(progress(episodes, "Replaying", len(episodes))):
        episode, watched = resample(recorded, settings.rate_hz), _Watched(predictor)
        replays.append(_replay(watched if number in chosen else predictor, episode, trained[number], settings, limits))
        if show and number in chosen:
            show(episode, watched.predictions)
    blocks = {
        "held_out": _block([replay for replay in replays if not replay.trained_on]),
        "training": _block([replay for replay in replays if replay.trained_on]),
    }
    scored_on = "held_out" if blocks["held_out"] else "training"
    headline = (blocks[scored_on] or {}).get(_HEADLINE) or {}
    return {
        "position_error_mm": headline.get("position_error_mm"),
        "stand_still_error_mm": headline.get("stand_still_error_mm"),
        "scored_on": scored_on,
        **blocks,
        "episodes": [
            {"source": replay.source, "trained_on": replay.trained_on, "arms": replay.arms, **_scores([replay])}
            for replay in replays
        ],
    }


def summarise_replay(result: dict[str, Any]) -> str:
    lines = [f"{'Episodes':<16}{'Ahead':<7}{'Policy':>22}{'Standing still':>22}"]
    holds: Counter[str] = Counter()
    for group, title in _GROUPS.items():
        if not (block := result[group]):
            continue
        holds.update(block["holds"])
        for horizon in HORIZONS_S:
            cells = "nothing to score: chunks too short, or no demonstrated motion that long"
            if errors := block[horizon]:
                cells = ("{:9.2f} mm{:6.1f} deg" * 2).format(*(errors[name] for name in ERROR_NAMES))
            label = f"{title} ({block['episodes']})"
            lines.append(f"{label:<16}{horizon:<7}{cells}")
    if holds:
        counts = ", ".join(f"{count} with {reason.replace('_', ' ')}" for reason, count in holds.items())
        lines.append(f"Ticks spent holding, scored as standing still: {counts}.")
    if result["scored_on"] == "training":
        lines.append("The policy was trained on every one of these episodes, so expect larger errors on new ones.")
    lines.append("These are mean distances from the demonstration, not a success rate.")
    return "\n".join(lines)


def _replay(
    predictor: Predictor, episode: Episode, trained_on: bool, settings: LoopSettings, limits: Limits
) -> _Replay:
    robot, moving = RecordedRobot(episode), moving_arms(episode)
    # By horizon and arm, the pose planned at each step. An arm that is held, or left alone, stands still.
    planned = {horizon: {arm: episode.arms[arm].setpoint_pose.copy() for arm in moving} for horizon in HORIZONS_S}

    def note_plan(ensemble: Ensemble) -> None:
        step = round((robot.now() - episode.time[0]) * settings.rate_hz)
        for horizon, poses in planned.items():
            goals = ensemble.goals_at(robot.now() + HORIZONS_S[horizon])
            if ensemble.plans and not goals:
                poses.clear()  # The chunks are too short for this horizon.
            for arm in poses.keys() & goals.keys():
                poses[arm][step] = goals[arm].pose

    whole = replace(settings, max_duration_s=float(episode.time[-1] - episode.time[0]))
    result = run_loop(robot, robot, predictor, whole, limits, lambda _: False, note_plan)
    errors = {horizon: _errors(episode, planned[horizon], ahead_s) for horizon, ahead_s in HORIZONS_S.items()}
    return _Replay(str(episode.source), trained_on, moving, errors, result.holds)


def _errors(episode: Episode, planned: dict[str, np.ndarray], ahead_s: float) -> np.ndarray:
    """At the steps after which the demonstrator alone commanded the arm for `ahead_s`."""
    before, after, fraction = locate(episode.time, episode.time + ahead_s)
    recorded = episode.time + ahead_s < episode.time[-1] + SAME_TIME_S
    errors = [np.empty((0, len(ERROR_NAMES)))]
    for name, plan in planned.items():
        poses, others = episode.arms[name].setpoint_pose, episode.arms[name].commander != Commander.DEMONSTRATOR
        interruptions = others.cumsum()
        scored = recorded & (interruptions[after] == interruptions)
        if scored.any():
            demonstrated = interpolate(poses[before[scored]], poses[after[scored]], fraction[scored])
            errors.append(pose_errors(plan[scored], demonstrated, poses[scored]))
    return np.concatenate(errors)


def _block(replays: list[_Replay]) -> dict[str, Any] | None:
    return {"episodes": len(replays), **_scores(replays)} if replays else None


def _scores(replays: list[_Replay]) -> dict[str, Any]:
    errors = {horizon: np.concatenate([replay.errors[horizon] for replay in replays]) for horizon in HORIZONS_S}
    holds = sum((Counter(replay.holds) for replay in replays), Counter[str]())
    return {**{horizon: mean_errors(values) for horizon, values in errors.items()}, "holds": dict(holds)}
