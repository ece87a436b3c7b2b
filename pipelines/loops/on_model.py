"""`interact` for a temporal-difference agent, with the environment's model sampled inside one kernel."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from ...agents.td_updates import NEXT, UNCHOSEN, Td, choose, end_episode, learn, uniform
from ...agents.temporal_difference import Sarsa
from ...core.kernels import kernel
from ...environments.mdp import Mdp
from .clock import Clock, Outcome

# The schedules stand still for a stint, so it is a small share of the steps so far, within these bounds.
STINT_SHARE, SHORTEST_STINT, LONGEST_STINT = 1 / 64, 16, 200_000
REPORTED_EPISODES = 50

WALK = np.dtype([("state", "i8"), ("action", "i8"), ("length", "i8"), ("total", "f8")])


class World(NamedTuple):
    """An `Mdp` with what the agent makes of it."""

    first: np.ndarray
    probability: np.ndarray
    successor: np.ndarray
    reward: np.ndarray
    learned_reward: np.ndarray
    terminal: np.ndarray
    allowed: np.ndarray
    cumulative_start: np.ndarray
    time_limit: int
    # By state: its features, and the action of a policy that is followed, or UNCHOSEN.
    feature_index: np.ndarray
    feature_value: np.ndarray
    followed: np.ndarray


@kernel
def _walk(td: Td, world: World, walks: np.ndarray, steps: int, returns: np.ndarray, lengths: np.ndarray) -> tuple:
    """Gives the sum of δ², and the number of episodes that ended, of which `returns` and `lengths` keep the last."""
    index, value, allowed = world.feature_index, world.feature_value, world.allowed
    walk, errors, episodes = walks[0], 0.0, 0
    state, action = walk.state, walk.action
    for _ in range(steps):
        if walk.length == 0:
            state, action = np.searchsorted(world.cumulative_start, uniform(td.stream)), UNCHOSEN
        if action == UNCHOSEN:
            action = world.followed[state]
        if action == UNCHOSEN:
            action = choose(td, index[state], value[state], allowed[state])
        pair = state * allowed.shape[1] + action
        outcome, last = world.first[pair], world.first[pair + 1] - 1
        left = uniform(td.stream) - world.probability[outcome] if outcome < last else 0.0
        while left > 0 and outcome < last:
            outcome += 1
            left -= world.probability[outcome]
        successor, terminal = world.successor[outcome], world.terminal[outcome]
        after = index[successor], value[successor], allowed[successor]
        following = choose(td, *after) if td.target == NEXT and not terminal else UNCHOSEN
        reward = world.learned_reward[outcome]
        errors += learn(td, 0, index[state], value[state], action, reward, terminal, *after, following) ** 2
        state, action = successor, following
        walk.length += 1
        walk.total += world.reward[outcome]
        if terminal or walk.length == world.time_limit:
            returns[episodes % len(returns)], lengths[episodes % len(lengths)] = walk.total, walk.length
            walk.length, walk.total, episodes = 0, 0.0, episodes + 1
            end_episode(td, 0)
    walk.state, walk.action = state, action
    return errors, episodes


def interact_on_model(agent: Sarsa, mdp: Mdp, time_limit: int | None, clock: Clock) -> Generator[Outcome, None, None]:
    observations, followed = mdp.observations(), np.full(len(mdp.start), UNCHOSEN)
    if agent.followed is not None:
        followed[:] = agent.followed(observations) - mdp.first_action
    rewards = mdp.reward, np.asarray(agent.as_learned(*mdp.as_steps())[0].reward, float)
    starts = mdp.start.cumsum() / mdp.start.cumsum()[-1]
    outcomes = mdp.first, mdp.probability, mdp.successor, *rewards, mdp.terminal
    world = World(*outcomes, mdp.allowed, starts, time_limit or 0, *agent.features.active(observations), followed)
    walks, returns, lengths = np.zeros(1, WALK), np.zeros(REPORTED_EPISODES), np.zeros(REPORTED_EPISODES, np.int64)
    longest = max(SHORTEST_STINT, LONGEST_STINT // world.feature_index.shape[1])
    while True:
        steps = min(max(int(clock.position.steps * STINT_SHARE), SHORTEST_STINT), longest, clock.steps_left or longest)
        errors, episodes = _walk(agent.at(clock.position), world, walks, steps, returns, lengths)
        clock.tick(steps)
        yield Outcome(agent.metrics(errors / steps), returns[:episodes].tolist(), lengths[:episodes].tolist())
