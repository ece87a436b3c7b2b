"""A3C's loop: workers that each run `interact`, and learn into weights that all of them share.

On one machine those are in shared memory. On Ray the learner holds them, and adds each rollout's change.
"""

from collections.abc import Generator
from functools import partial
from pathlib import Path

import numpy as np

from ...agents.a3c import A3c
from ...core.scratch import scratch_folder
from ..loops.clock import STALENESS, Clock, Outcome
from .acting import Acting, Recipe, Stint, idle_outcome
from .host import Site
from .relay import ENDLESS, Order, Relay
from .workers import Workers

# A worker with shared memory reports this often, and is then told how far the run has come.
STINT_SECONDS = 0.1


class NearLearner(Acting):
    def __init__(self, recipe: Recipe, shared: Path, site: Site) -> None:
        super().__init__(recipe, site, learns=True)
        self.agent.shared = _mapped(shared)
        self.agent.pull()

    def work(self, order: Order, _: None) -> Stint:
        return self.act(order, STINT_SECONDS)


class FarLearner(Acting):
    def __init__(self, recipe: Recipe, site: Site) -> None:
        super().__init__(recipe, site, learns=True)

    def work(self, order: Order, shared: np.ndarray) -> Stint:
        self.agent.shared = shared.copy()
        self.agent.pull()
        stint = self.act(order)
        return stint._replace(product=self.agent.change_since(shared) if stint.outcome.metrics else None)


def interact_asynchronously(
    agent: A3c, recipe: Recipe, workers: Workers, clock: Clock
) -> Generator[Outcome, None, None]:
    """At each yield, `agent` has the shared weights."""
    agent.shared = agent.as_shared()
    if workers.on_ray:
        with workers.crew(partial(FarLearner, recipe), uses_keras=True) as crew:
            yield from follow(agent, Relay(crew, clock, recipe.num_envs, agent.settings.rollout_steps, 1), True, clock)
        return
    with scratch_folder() as folder:
        agent.shared.tofile(path := folder / "shared")
        agent.shared = _mapped(path)
        with workers.crew(partial(NearLearner, recipe, path), uses_keras=True) as crew:
            yield from follow(agent, Relay(crew, clock, recipe.num_envs, ENDLESS, 1), False, clock)


def follow(agent: A3c, relay: Relay, far: bool, clock: Clock) -> Generator[Outcome, None, None]:
    while True:
        if not (arrived := relay.exchange(lambda: agent.shared.copy() if far else None)):
            yield idle_outcome(clock)
        for order, stint in arrived:
            measures = {STALENESS: [float(clock.position.steps - order.position.steps)]} if far else {}
            if stint.product is not None:
                agent.push(*stint.product)
            agent.pull()
            clock.tick(stint.steps)
            yield stint.outcome._replace(measures=measures)


def _mapped(path: Path) -> np.ndarray:
    return np.asarray(np.memmap(path, np.float32, "r+"))
