"""The loop of everything that learns from a fixed set of examples."""

from collections.abc import Callable, Generator

from .clock import Clock, Outcome

# From the share of the schedule that has passed, to the metrics of some updates and the examples that they used.
Updates = Callable[[float], tuple[dict[str, float], int]]


def fit(update: Updates, clock: Clock) -> Generator[Outcome, None, None]:
    """Updates for as long as the caller asks. A step is one example."""
    while True:
        metrics, examples = update(clock.position.fraction)
        clock.tick(examples)
        yield Outcome(metrics, [], [])
