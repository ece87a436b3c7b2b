"""Budgets, and the schedules that are fitted to them."""

import msgspec


class Budget(msgspec.Struct, frozen=True):
    """Totals for a run; it ends at whichever comes first."""

    steps: int | None = None
    minutes: float | None = None
    stop_when_solved: bool = False


class Position(msgspec.Struct, frozen=True):
    """How far a run has come. `fraction` goes from 0 to 1, and drives every schedule."""

    steps: int = 0
    seconds: float = 0.0
    fraction: float = 0.0


def share_used(budget: Budget, start: Position, steps: int, seconds: float) -> float:
    """How much of what was left of the budget at `start` is used; 1 when it is spent."""
    limits: list[tuple[float, float]] = []
    if budget.steps is not None:
        limits.append((steps - start.steps, budget.steps - start.steps))
    if budget.minutes is not None:
        limits.append((seconds - start.seconds, 60 * budget.minutes - start.seconds))
    return max(used / left if used < left else 1.0 for used, left in limits)


def is_spent(budget: Budget, position: Position) -> bool:
    return share_used(budget, Position(), position.steps, position.seconds) == 1


def advance(budget: Budget, start: Position, steps: int, seconds: float) -> Position:
    """Spreads what was left of the schedules over what was left of the budget, so none winds back."""
    if is_spent(budget, start):
        # A budget that was cut to export early leaves the schedules where they were.
        return Position(steps, seconds, start.fraction)
    used = share_used(budget, start, steps, seconds)
    return Position(steps, seconds, start.fraction + (1 - start.fraction) * used)


def linear(first: float, last: float, fraction: float, until: float = 1.0) -> float:
    """Goes from `first` to `last` while `fraction` goes from 0 to `until`, then stays."""
    return last if fraction >= until else first + (last - first) * fraction / until


def multiples_passed(before: int, after: int, period: int) -> int:
    """How many multiples of `period` lie in (before, after]."""
    return after // period - before // period
