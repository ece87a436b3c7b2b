"""TRPO's vine sampling: short rollouts that branch from the states of the main ones."""

import numpy as np

from ...agents.trpo import Trpo
from ...core.records import Arrays
from ...environments.batch import EnvironmentBatch
from .clock import Clock


def grow_vines(agent: Trpo, trunk: EnvironmentBatch, clock: Clock, observation: Arrays) -> None:
    """When it is due, tries several actions in each environment's present state. The steps count against the budget.

    After that action, a state's branches share all random numbers, so that their returns differ by it alone.
    """
    settings, rng, copies = agent.settings, agent.context.rng, agent.settings.vine_actions
    if (agent.rollout.steps + 1) % settings.vine_every:
        return
    branches = trunk.branch(copies)
    roots = {name: array.repeat(copies, axis=0) for name, array in observation.items()}
    outputs = agent.act(roots)
    action = agent.policy.sample(outputs, rng)
    vine = roots | {name: outputs[name] for name in agent.policy.parameters} | {"action": agent.as_stored(action)}
    returns, weight = np.zeros(branches.size), np.ones(branches.size)
    present = roots
    for left in reversed(range(settings.vine_steps)):
        step, terminal = agent.as_learned(present, action, branches.step(action))
        clock.tick(branches.size)
        returns += weight * step.reward
        weight *= settings.discount * ~terminal
        cut = step.truncated | (left == 0)
        if (weight * cut).any():
            returns += weight * cut * agent.act(step.successor)["value"]
        weight *= ~cut
        if not weight.any():
            break
        present = step.observation
        action = agent.policy.sample(agent.act(present), rng, group=copies)
    agent.vines.append(vine | {"return": returns.astype(np.float32)})
