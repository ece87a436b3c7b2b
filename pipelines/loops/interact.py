"""The loop of every agent that learns by acting: act, store, update."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ...agents.base import Agent
from ...core.records import Arrays
from ...environments.batch import EnvironmentBatch
from .clock import Clock, Outcome


def interact(
    agent: Agent,
    environments: EnvironmentBatch,
    seeds: Sequence[int],
    clock: Clock,
    before_step: Callable[[Arrays], None] | None = None,
    learns: bool = True,
) -> Iterator[Outcome]:
    """Steps for as long as the caller asks. At each yield nothing is in flight, so a checkpoint is whole."""
    observation = environments.reset(seeds)
    agent.replay.start(observation)
    returns, lengths = np.zeros(environments.size), np.zeros(environments.size, np.int64)
    while True:
        if before_step is not None:
            before_step(observation)
        action = agent.explore(observation, clock.position)
        environments.send(action)
        if agent.off_policy:
            metrics = agent.learn(clock.position) if learns else {}
        step = environments.receive()
        agent.store(observation, action, step)
        clock.tick(environments.size)
        if not agent.off_policy:
            metrics = agent.learn(clock.position)
        observation, ended = step.observation, step.ended
        returns += step.reward
        lengths += 1
        yield Outcome(metrics, returns[ended].tolist(), lengths[ended].tolist())
        returns[ended] = lengths[ended] = 0
