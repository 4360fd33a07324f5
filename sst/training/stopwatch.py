"""The time that a run has taken, across resumptions, and how much of its budget that is."""

from time import monotonic, process_time

from robot.errors import InputError


class Stopwatch:
    """Runs from the moment it is made. With `processor`, it runs only while this process computes."""

    def __init__(self, budget_minutes: float | None = None, processor: bool = False) -> None:
        self.budget_minutes, self._now = budget_minutes, process_time if processor else monotonic
        self._started, self._earlier, self._preparation = self._now(), 0.0, 0.0

    @property
    def minutes(self) -> float:
        return self._earlier + (self._now() - self._started) / 60

    def begin_steps(self) -> None:
        """The schedule is spread over what is left."""
        self._preparation = self.minutes
        if self.budget_minutes is not None and self._preparation >= self.budget_minutes:
            raise InputError(
                f"Reading and caching took {self._preparation:.3g} minutes, which leaves none of --minutes "
                f"{self.budget_minutes:g} for training. Give it more."
            )

    def share(self) -> float:
        """How much of the time for steps has gone. At 1 they must end."""
        assert self.budget_minutes is not None
        return (self.minutes - self._preparation) / (self.budget_minutes - self._preparation)

    def state(self) -> list[float]:
        return [self.minutes, self._preparation]

    def resume(self, state: list[float]) -> None:
        self._earlier, self._preparation = map(float, state)
