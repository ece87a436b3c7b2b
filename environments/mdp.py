"""The model that an environment with finitely many states exposes as `P`, and planning on it."""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from scipy import sparse

from ..core.errors import UserError
from ..core.records import ACTION, MASK, Arrays, DiscreteActions, Step, Task
from ..core.user_module import describe_failure
from .gymnasium_batch import Environment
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


@dataclass(frozen=True, eq=False)
class Mdp:
    """States and actions count from 0. The outcomes of pair p = state × actions + action are first[p]:first[p + 1]."""

    task: Task
    first: np.ndarray
    # By outcome.
    probability: np.ndarray
    successor: np.ndarray
    reward: np.ndarray
    terminal: np.ndarray
    # [states, actions].
    allowed: np.ndarray
    # Each state's chance to begin an episode.
    start: np.ndarray
    # [rows, columns] of letters, where the states are the cells of a map.
    layout: np.ndarray | None

    @property
    def first_action(self) -> int:
        assert isinstance(self.task.actions, DiscreteActions)
        return self.task.actions.start

    @cached_property
    def pair(self) -> np.ndarray:
        """Each outcome's."""
        return np.repeat(np.arange(self.allowed.size), np.diff(self.first))

    @cached_property
    def continuation(self) -> Any:
        """[pairs, states]: the chance that the episode goes on there."""
        entries = (self.probability * ~self.terminal, self.successor, self.first)
        return sparse.csr_array(entries, shape=(self.allowed.size, len(self.start)))

    def observations(self, states: np.ndarray | None = None) -> Arrays:
        """As a batch of environments would give them; by default, every state's."""
        (part,), states = self.task.parts, np.arange(len(self.start)) if states is None else states
        batch = {part.name: (states + part.starts[0]).astype(part.working_dtype)}
        return batch | ({MASK: self.allowed[states]} if self.task.masked else {})

    def numbers_of(self, steps: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The states and the pairs of a batch of observations with their ACTION."""
        (part,) = self.task.parts
        states = steps[part.name].astype(int) - part.starts[0]
        return states, states * self.task.action_count + steps[ACTION] - self.first_action

    def as_steps(self) -> tuple[Arrays, np.ndarray, Step]:
        """Each outcome as an observation, an action and the step that followed."""
        state, action = np.divmod(self.pair, self.task.action_count)
        never, after = np.zeros_like(self.terminal), self.observations(self.successor)
        step = Step(self.reward, self.terminal, never, never, after, after)
        return self.observations(state), action + self.first_action, step

    def expected(self, by_outcome: np.ndarray) -> np.ndarray:
        """[states, actions]."""
        return np.bincount(self.pair, self.probability * by_outcome, self.allowed.size).reshape(self.allowed.shape)

    def back_up(self, reward: np.ndarray, values: np.ndarray, discount: float) -> np.ndarray:
        """The values of actions, from their `expected` rewards and the values of states. Forbidden ones get −∞."""
        return np.where(self.allowed, reward + discount * (self.continuation @ values).reshape(reward.shape), -np.inf)

    def expected_return(self, actions: np.ndarray, horizon: int) -> float:
        """The mean undiscounted return of taking `actions[state]`, in episodes of at most `horizon` steps."""
        pairs = np.arange(len(actions)) * self.allowed.shape[1] + actions
        reward, onward = self.expected(self.reward).ravel()[pairs], self.continuation[pairs].T.tocsr()
        total, present = 0.0, self.start
        for _ in range(horizon):
            total, present = total + present @ reward, onward @ present
            if present.sum() < 1e-12:
                break
        return float(total)

    def reachable(self) -> np.ndarray:
        """The states in which some policy has to act."""
        goes_on = ~self.terminal & (self.probability > 0) & self.allowed.ravel()[self.pair]
        count, starts = len(self.start), np.flatnonzero(self.start)
        # One more state leads to every start.
        origins = np.append(self.pair[goes_on] // self.allowed.shape[1], np.full(len(starts), count))
        ends = np.append(self.successor[goes_on], starts)
        graph = sparse.csr_array((np.ones(len(ends)), (origins, ends)), shape=(count + 1, count + 1))
        return np.isin(np.arange(count), sparse.csgraph.breadth_first_order(graph, count, return_predecessors=False))

    def entered(self) -> np.ndarray:
        """The states that some step can lead to."""
        possible = (self.reachable()[:, None] & self.allowed).ravel()[self.pair] & (self.probability > 0)
        return np.bincount(self.successor[possible], minlength=len(self.start)) > 0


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
