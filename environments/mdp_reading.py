"""Reads the model that an environment with finitely many states exposes as `P`."""

import math
from contextlib import closing
from functools import lru_cache
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from ..core.errors import UserError
from ..core.records import MASK, DiscreteActions, Task
from ..core.user_module import describe_failure
from .gymnasium_batch import Environment
from .mdp import Mdp
from .sources import Source

# Wrappers that change no observation, action or reward.
TRANSPARENT = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
)
TRIAL_STEPS, TRIAL_RESETS = 5_000, 10_000


class NoMdp(UserError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name} exposes no model: {reason}.")


def find_mdp(source: Source) -> Mdp | None:
    try:
        return read_mdp(source)
    except NoMdp:
        return None


@lru_cache(maxsize=1)
def read_mdp(source: Source) -> Mdp:
    """`P[state][action]` lists (probability, next state, reward, terminated). It is checked against some play."""
    task = source.task
    part = task.parts[0]
    if not (len(task.parts) == 1 and part.sizes and not part.path + part.shape) or not isinstance(
        task.actions, DiscreteActions
    ):
        raise NoMdp(source.name, "its observations and actions are not both Discrete")
    with closing(source.make(draw=False)) as environment:
        owner = environment
        while not hasattr(owner, "P") and isinstance(owner, gymnasium.Wrapper):
            if type(owner) not in TRANSPARENT:
                raise NoMdp(source.name, f"its wrapper {type(owner).__name__} has no attribute P")
            owner = owner.env
        if not hasattr(owner, "P"):
            raise NoMdp(source.name, "it has no attribute P")
        try:
            mdp = _tabulate(owner, task, task.actions.start)
        except (LookupError, TypeError, ValueError) as error:
            raise NoMdp(source.name, f"its P cannot be read ({describe_failure(error)})") from error
        if (surprise := _surprise(mdp, environment)) is not None:
            raise NoMdp(source.name, f"{surprise}, which its P or its start does not allow")
    return mdp


def _tabulate(owner: Any, task: Task, first_action: int) -> Mdp:
    (count,), (first_state,) = task.parts[0].sizes, task.parts[0].starts
    states, actions = range(first_state, first_state + count), range(first_action, first_action + task.action_count)

    def entry(table: Any, key: int) -> Any:
        """A dict may leave out states that end an episode, and actions that are forbidden."""
        return table.get(key, {}) if isinstance(table, dict) else table[key]

    listed = [entry(entry(owner.P, state), action) for state in states for action in actions]
    probability, successor, reward, terminal = np.array([each for pair in listed for each in pair], float).T
    lengths = np.array([len(pair) for pair in listed])
    allowed = lengths.reshape(count, -1) > 0
    if task.masked and hasattr(owner, MASK):
        allowed &= np.array([getattr(owner, MASK)(state) for state in states], bool)
    allowed[~allowed.any(axis=1)] = True
    successor = successor.astype(np.int32) - first_state
    if (start := getattr(owner, "initial_state_distrib", None)) is None:
        seen = [owner.reset(seed=None if trial else 0)[0] - first_state for trial in range(TRIAL_RESETS)]
        start = np.bincount(seen, minlength=count)
    start, first = np.array(start, float).reshape(count), np.append(0, lengths.cumsum())
    outcomes = (np.ascontiguousarray(probability), successor, np.ascontiguousarray(reward), terminal > 0)
    mdp = Mdp(task, first, *outcomes, allowed, start / start.sum(), _layout(owner, count))
    if successor.min() < 0 or successor.max() >= count or not np.isfinite(reward).all():
        raise ValueError("a next state is outside the observation space, or a reward is not finite")
    totals = mdp.expected(np.ones(len(reward)))
    # Where episodes go on, every action that may be taken needs its outcomes.
    for state, action in np.argwhere(
        (np.abs(totals - 1) > 1e-4) & (allowed | (not task.masked)) & mdp.reachable()[:, None]
    ):
        raise ValueError(f"the chances in P[{states[state]}][{actions[action]}] add up to {totals[state, action]:g}")
    return mdp


def _layout(owner: Any, count: int) -> np.ndarray | None:
    if np.ndim(letters := getattr(owner, "desc", ())) == 2 and np.size(letters) == count:
        return np.asarray(letters).astype(str)
    shape = getattr(owner, "shape", ())
    return np.full(shape, "") if isinstance(shape, tuple) and len(shape) == 2 and math.prod(shape) == count else None


def _surprise(mdp: Mdp, environment: Environment) -> str | None:
    """Something that happens in random play, but not in the model."""
    first_state, first_action, rng = mdp.task.parts[0].starts[0], mdp.first_action, np.random.default_rng(0)
    over, (observation, info) = False, environment.reset(seed=0)
    for _ in range(TRIAL_STEPS):
        if over:
            observation, info = environment.reset()
        state = int(observation) - first_state
        if over and not mdp.start[state]:
            return f"an episode began in state {observation}"
        if mdp.task.masked and not np.array_equal(np.asarray(info.get(MASK), bool), mdp.allowed[state]):
            return f"state {observation} had the mask {info.get(MASK)}"
        choices = mdp.allowed[state].nonzero()[0]
        action = int(choices[int(rng.random() * len(choices))])
        before, (observation, reward, terminated, truncated, info) = (
            observation,
            environment.step(action + first_action),
        )
        pair, over = state * mdp.allowed.shape[1] + action, bool(terminated or truncated)
        if not any(
            mdp.successor[each] == observation - first_state
            and mdp.terminal[each] == terminated
            and math.isclose(mdp.reward[each], reward, rel_tol=1e-5, abs_tol=1e-9)
            for each in range(mdp.first[pair], mdp.first[pair + 1])
        ):
            return f"action {action + first_action} led from state {before} to {observation} and paid {reward}"
    return None
