"""The one control loop. The simulator, a replayed recording and a real robot all run through it."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from robot.ensemble import Ensemble, anchor
from robot.errors import InputError
from robot.inference import History, Inference, LocalInference
from robot.interfaces import Clock, Predictor, Robot
from robot.observation import ArmState, Observation
from robot.safety import Limiter, Limits
from robot.timing import SAME_TIME_S


@dataclass(frozen=True)
class LoopSettings:
    rate_hz: float
    max_duration_s: float
    max_age_s: float = 0.8  # A chunk is dropped once its image is this old.
    blend_s: float = 0.15  # Chunks weigh exp(-age / blend_s). 0 uses the newest alone.
    inference_delay_s: float = 0.0  # A chunk becomes usable this long after it was requested.
    lead_s: float = 0.0  # Goals lie this far beyond the next tick, so that a servo has the next before it arrives.

    def __post_init__(self) -> None:
        for name, valid, rule in (
            ("rate_hz", 0 < self.rate_hz <= 1000, "above 0 and at most 1000"),
            ("max_duration_s", 0 <= self.max_duration_s < math.inf, "finite and not negative"),
            ("max_age_s", 0 <= self.max_age_s < math.inf, "finite and not negative"),
            ("blend_s", not math.isnan(self.blend_s), "a number"),
            ("inference_delay_s", 0 <= self.inference_delay_s < math.inf, "finite and not negative"),
            ("lead_s", 0 <= self.lead_s < math.inf, "finite and not negative"),
        ):
            if not valid:
                raise InputError(f"{name} must be {rule}, not {getattr(self, name)}.")


@dataclass(frozen=True)
class LoopResult:
    steps: int  # Observations made.
    duration_s: float
    timed_out: bool  # False if `on_step` ended the rollout.
    holds: dict[str, int]  # Ticks spent holding, by reason: "no_chunk" or "invalid_chunk".
    limited: dict[str, int]  # Commands changed, by limit.


def run_loop(
    robot: Robot,
    clock: Clock,
    predictor: Predictor | Inference,
    settings: LoopSettings,
    limits: Limits,
    on_step: Callable[[Observation], bool],
    on_plan: Callable[[Ensemble], None] | None = None,
    on_hold: Callable[[str], None] | None = None,
    origin: Mapping[str, ArmState] | None = None,
) -> LoopResult:
    """Run one rollout, and leave the robot holding however it ends.

    `on_step` sees each tick's observation, and returns True to end the rollout.
    `on_plan` then sees the chunks that the tick's command is blended from, and `on_hold` why there is none.
    The workspace lies around `origin`, or else around the arms as they are first observed.
    """
    try:
        inference = (
            predictor if isinstance(predictor, Inference) else LocalInference(predictor, settings.inference_delay_s)
        )
        history, ensemble = History(settings.max_age_s), Ensemble(settings.blend_s, settings.max_age_s)
        holds: Counter[str] = Counter()
        start, observation, steps = clock.now(), _observe(robot), 1
        limiter = Limiter(limits, origin or observation.arms)
        while not (stopped := on_step(observation)) and clock.now() - start < settings.max_duration_s - SAME_TIME_S:
            inference.submit(history.add(observation), clock.now())
            now = clock.now()
            plans = [anchor(chunk, seen) for chunk, seen in inference.poll(now)]
            valid = [plan for plan in plans if plan is not None]
            invalid = len(valid) < len(plans)
            ensemble.plans = [] if invalid else ensemble.plans + valid
            ensemble.expire(now)
            if on_plan:
                on_plan(ensemble)

            # Ticks that a slow predictor has used up are skipped, never caught up on.
            next_tick = start + (math.floor((now - start + SAME_TIME_S) * settings.rate_hz) + 1) / settings.rate_hz
            arrive_at = next_tick + settings.lead_s
            if goals := ensemble.goals_at(arrive_at):
                robot.command(limiter.limit(goals, observation.arms, arrive_at - now), arrive_at=arrive_at)
            else:
                reason = "invalid_chunk" if invalid else "no_chunk"
                if on_hold:
                    on_hold(reason)
                robot.hold()
                limiter.hold()
                holds[reason] += 1
            clock.sleep_until(next_tick)
            observation, steps = _observe(robot), steps + 1
        return LoopResult(steps, clock.now() - start, not stopped, dict(holds), dict(limiter.counts))
    finally:
        robot.hold()


def _observe(robot: Robot) -> Observation:
    observation = robot.observe()
    for name, arm in observation.arms.items():
        if not (np.isfinite(arm.setpoint_pose).all() and math.isfinite(arm.setpoint_jaw)):
            raise InputError(
                f"{name} reports a setpoint that is not finite, so the rollout has stopped. Check the arm."
            )
    return observation
