"""Actors that feed an off-policy agent's replay, as in Ape-X (Horgan et al. 2018)."""

from collections.abc import Generator
from functools import partial

import numpy as np

from ...agents.base import Agent, mean_metrics
from ...agents.uniform_replay import UniformReplay
from ..loops.clock import STALENESS, Clock, Outcome
from .acting import Acting, Recipe, Stint, idle_outcome
from .crew import Crew
from .host import Site
from .relay import Order, Relay
from .workers import Workers


class Actor(Acting):
    """Explores, and sends the rows that its agent has stored. Its replay holds one order's worth."""

    def __init__(self, recipe: Recipe, site: Site) -> None:
        super().__init__(recipe, site, learns=False)

    def work(self, order: Order, weights: list[np.ndarray]) -> Stint:
        self.agent.policy.network.set_weights(weights)
        first = self.agent.replay.count
        return self.act(order)._replace(product=self.agent.replay.excerpt(first))


def learn_from_actors(
    agent: Agent, recipe: Recipe, workers: Workers, order_steps: int, clock: Clock
) -> Generator[Outcome, None, None]:
    with workers.crew(partial(Actor, recipe), uses_keras=True) as crew:
        yield from feed(agent, crew, order_steps, clock)


def feed(agent: Agent, crew: Crew, order_steps: int, clock: Clock) -> Generator[Outcome, None, None]:
    """For each step, the agent makes the updates that it would make alone."""
    assert isinstance(agent.replay, UniformReplay)
    width = agent.context.num_envs
    relay = Relay(crew, clock, width, order_steps)
    while True:
        if not (arrived := relay.exchange(agent.policy.network.get_weights)):
            yield idle_outcome(clock)
        for order, stint in arrived:
            measures = {STALENESS: [float(clock.position.steps - order.position.steps)]}
            agent.replay.extend(stint.product)
            metrics = mean_metrics(agent.learn(clock.tick(width)) for _ in range(stint.steps // width))
            yield stint.outcome._replace(metrics=metrics, measures=measures)
