"""Recording one teleoperated demonstration."""

from robot.dvrk.monitor import Monitor
from robot.dvrk.operator import ENDINGS, HOW_TO_END, Demonstration, Operator, ask_outcome
from robot.dvrk.recorder import Recorder
from robot.episode import Hold
from robot.interfaces import Clock


def capture(
    monitor: Monitor, clock: Clock, operator: Operator, recorder: Recorder, rate_hz: float, max_duration_s: float
) -> None:
    """Steps with stale or invalid data, or with the camera pedal down, are marked as holds, which nothing imitates."""
    operator.typed()
    operator.say(f"Recording {recorder.path}. {HOW_TO_END}")
    start = due = clock.now()
    demonstration, ending, reason = Demonstration(), None, None
    while not (ending or operator.interrupted or recorder.failure) and clock.now() - start < max_duration_s:
        observation = monitor.observe()
        fault = monitor.data_fault(observation.time)
        if fault and fault.reason != reason:
            recorder.add_hold(Hold(observation.time, fault.reason))
            operator.say(f"Not usable ({fault.reason}): {fault.message}")
        reason = fault.reason if fault else None
        recorder.add(demonstration.mark(observation, not fault))
        operator.show(f"RECORDING | {observation.time - start:.0f} s | {reason or 'data is good'}")
        ending = next((line for line in operator.typed() if line in ENDINGS), None)
        due = max(due + 1 / rate_hz, clock.now() + 0.1 / rate_hz)
        clock.sleep_until(due)
    if not recorder.failure:
        recorder.success = ask_outcome(operator, ending)
