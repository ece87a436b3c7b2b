"""A worker that runs `interact` with an agent and environments of its own."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np

from ...agents.base import mean_metrics
from ...core.schedules import Budget, Position
from ...environments.sources import Source
from ..loops.clock import Clock, Outcome
from ..loops.interact import interact
from .host import Site
from .relay import Order


@dataclass(frozen=True)
class Recipe:
    """What a worker's agent and environments are made from."""

    build: Callable[[np.random.Generator], Any]
    source: Source
    num_envs: int
    # So many of the run's seeds for training.
    draw_seeds: Callable[[int], list[int]]


class Stint(NamedTuple):
    steps: int
    outcome: Outcome
    # For the learner to take in.
    product: Any = None


class RelayedClock(Clock):
    """A worker's: it stands where the run's clock stood at the order."""

    def tick(self, steps: int = 0) -> Position:
        return self.position


class Acting:
    def __init__(self, recipe: Recipe, site: Site, learns: bool) -> None:
        own = recipe.num_envs + 1
        agent_seed, *seeds = recipe.draw_seeds((site.serial + 1) * own)[-own:]
        keras.utils.set_random_seed(agent_seed)
        self.agent = recipe.build(np.random.default_rng(agent_seed))
        self._environments = recipe.source.open_here(recipe.num_envs)
        self._clock = RelayedClock(Budget(), Position(), 0.0)
        self._loop = interact(self.agent, self._environments, seeds, self._clock, learns=learns)

    def act(self, order: Order, seconds: float = math.inf) -> Stint:
        self._clock.position, end = order.position, time.monotonic() + seconds
        outcomes = [next(self._loop)]
        while len(outcomes) < order.most_steps and time.monotonic() < end:
            outcomes.append(next(self._loop))
        returns = [value for outcome in outcomes for value in outcome.returns]
        lengths = [value for outcome in outcomes for value in outcome.lengths]
        joined = Outcome(mean_metrics(outcome.metrics for outcome in outcomes), returns, lengths)
        return Stint(len(outcomes) * self._environments.size, joined)

    def close(self) -> None:
        self._environments.close()


def idle_outcome(clock: Clock) -> Outcome:
    """For when nothing has arrived: the Trainer has a clock and signals to watch while the workers start."""
    clock.tick()
    return Outcome({}, [], [])
