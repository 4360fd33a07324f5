"""What the control loop asks of a predictor, and when it gets the answer."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from robot.frames import interpolate
from robot.interfaces import ActionChunk, Predictor
from robot.observation import LEFT, ArmState, Observation
from robot.timing import SAME_TIME_S, locate, mix

RECENT_OBSERVATIONS = 4


class History:
    """Remembers the arms for `span_s`, to pair each image with the arms as they were when it was captured."""

    def __init__(self, span_s: float) -> None:
        self._span_s = span_s
        self._states: deque[Observation] = deque()
        self._recent: deque[Observation] = deque(maxlen=RECENT_OBSERVATIONS)

    def add(self, observation: Observation) -> tuple[Observation, ...]:
        """The recent observations, this one last, each moved back to its left image's time."""
        self._states.append(replace(observation, images={}))
        while len(self._states) > 1 and self._states[1].time < observation.time - self._span_s:
            self._states.popleft()
        time = min(observation.images[LEFT].time, observation.time) if LEFT in observation.images else observation.time
        before, after, fraction = locate(np.array([state.time for state in self._states]), time)
        state = self._states[int(before)]
        if fraction:
            state = _between(state, self._states[int(after)], float(fraction))
        self._recent.append(replace(observation, time=time, arms=state.arms, endoscope_pose=state.endoscope_pose))
        return tuple(self._recent)


@runtime_checkable
class Inference(Protocol):
    """A predictor whose answers come later, so that the arms keep moving while it works."""

    def submit(self, observations: Sequence[Observation], now: float) -> None: ...

    def poll(self, now: float) -> Iterable[tuple[ActionChunk, Observation]]:
        """The chunks that have become ready, oldest first, each with the observation that it answers."""


class LocalInference:
    """Runs the predictor in this process. Requests overlap: each is answered `delay_s` after it was made."""

    def __init__(self, predictor: Predictor, delay_s: float) -> None:
        self._predictor, self._delay_s = predictor, delay_s
        self._pending: deque[tuple[float, ActionChunk, Observation]] = deque()
        predictor.reset()

    def submit(self, observations: Sequence[Observation], now: float) -> None:
        self._pending.append((now + self._delay_s, self._predictor.predict(observations), observations[-1]))

    def poll(self, now: float) -> Iterator[tuple[ActionChunk, Observation]]:
        while self._pending and self._pending[0][0] < now + SAME_TIME_S:
            yield self._pending.popleft()[1:]


def _between(start: Observation, end: Observation, fraction: float) -> Observation:
    pairs = {name: (start.arms[name], arm) for name, arm in end.arms.items()}
    ends = np.array([[(arm.measured_pose, arm.setpoint_pose) for arm in pair] for pair in pairs.values()])
    poses = interpolate(ends[:, 0], ends[:, 1], fraction)
    arms = {
        name: ArmState(
            measured,
            setpoint,
            float(mix(a.measured_jaw, b.measured_jaw, fraction)),
            float(mix(a.setpoint_jaw, b.setpoint_jaw, fraction)),
            None if a.joints is None or b.joints is None else mix(a.joints, b.joints, fraction),
            b.commander,
        )
        for (name, (a, b)), (measured, setpoint) in zip(pairs.items(), poses, strict=True)
    }
    return replace(end if fraction > 0.5 else start, arms=arms)
