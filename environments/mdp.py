"""A model with finitely many states, as arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..core.records import ACTION, MASK, Arrays, DiscreteActions, Step, Task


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
