"""What every loop is given, and what it yields."""

import time
from typing import NamedTuple

from ...core.schedules import Budget, Position, advance, is_spent, share_used

# A measure: the steps that the run counted while a worker had its weights.
STALENESS = "workers/staleness"


class Clock:
    """Counts a run's steps and wall time against its budget, from `start`, which was at time `started`."""

    def __init__(self, budget: Budget, start: Position, started: float) -> None:
        self._budget, self._start, self._started = budget, start, started
        self.position = self._fitted_at = start

    def tick(self, steps: int = 0) -> Position:
        seconds = self._start.seconds + time.monotonic() - self._started
        self.position = advance(self._budget, self._fitted_at, self.position.steps + steps, seconds)
        return self.position

    def refit(self, budget: Budget) -> None:
        self._budget, self._fitted_at = budget, self.position

    def used_at(self, position: Position) -> float:
        """The share of what was left of the budget at the start."""
        return share_used(self._budget, self._start, position.steps, position.seconds)

    @property
    def steps_left(self) -> int | None:
        return None if self._budget.steps is None else self._budget.steps - self.position.steps

    @property
    def spent(self) -> bool:
        return is_spent(self._budget, self.position)


class Outcome(NamedTuple):
    """Of one step of the batch: the metrics of any update, and the episodes that ended."""

    metrics: dict[str, float]
    returns: list[float]
    lengths: list[int]
    # Anything else to average for TensorBoard.
    measures: dict[str, list[float]] = {}
