"""Between a learner and the workers that take its steps: weights go out with each order, and the work comes back."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from ...core.schedules import Position
from ...core.threads import Halt
from ..loops.clock import Clock
from .crew import Crew

# One order waits behind the one in hand, so that a worker does not idle while the learner is busy.
QUEUE_DEPTH = 2
# No order goes out while one is this many turns of all the queues behind.
MAX_LAG = 3
ENDLESS = 2**62


class Order(NamedTuple):
    position: Position
    # Of the worker's whole batch, or moves of self-play.
    most_steps: int
    # How many orders had been answered when it went out.
    answered: int


class Relay:
    """A worker has at most `depth` orders, of at most `most_steps` times `width` steps of the run.

    So between an order and its answer, at most (MAX_LAG + 1) × depth × workers others are answered.
    The caller counts the steps that have arrived on the clock before it calls again.
    """

    def __init__(self, crew: Crew, clock: Clock, width: int, most_steps: int, depth: int = QUEUE_DEPTH) -> None:
        self._crew, self._clock, self._width, self._most_steps, self._depth = crew, clock, width, most_steps, depth
        self._answered = 0

    def exchange(self, weights: Callable[[], Any]) -> list[tuple[Order, Any]]:
        """Fills the queues, waits a moment, and gives what has arrived."""
        self._order(self._shared_once(weights), [])
        return self._collect()

    def gather(self, weights: Callable[[], Any], halt: Halt) -> list[tuple[Order, Any]]:
        """Keeps the queues full, with the same weights, until as many answers are in as there are workers."""
        arrived: list[tuple[Order, Any]] = []
        shared = self._shared_once(weights)
        while len(arrived) < max(1, self._crew.started) and not halt.is_set():
            self._order(shared, [order for order, _ in arrived])
            if arrived and not self._crew.notes():
                break
            arrived += self._collect()
        return arrived

    def _shared_once(self, weights: Callable[[], Any]) -> Callable[[], Any]:
        return cache(lambda: self._crew.share(weights()))

    def _collect(self) -> list[tuple[Order, Any]]:
        arrived = [(reply.note, reply.value) for reply in self._crew.collect() if not reply.lost]
        self._answered += len(arrived)
        return arrived

    def _order(self, shared: Callable[[], Any], uncounted: list[Order]) -> None:
        crew, clock = self._crew, self._clock
        waiting: list[Order] = crew.notes()
        if any(self._answered - order.answered > MAX_LAG * self._depth * crew.size for order in waiting):
            return
        # Steps are promised before they are taken, so that the workers end on the budget together.
        free = ENDLESS if clock.steps_left is None else max(1, math.ceil(clock.steps_left / self._width))
        free -= sum(order.most_steps for order in waiting + uncounted)
        for worker in crew.free(self._depth):
            if free <= 0:
                break
            order = Order(clock.position, min(self._most_steps, free, self._fair_share()), self._answered)
            free -= order.most_steps
            crew.submit(worker, order, "work", order, shared())

    def _fair_share(self) -> int:
        left = self._clock.steps_left
        return ENDLESS if left is None else max(1, math.ceil(left / (self._width * self._crew.size)))
