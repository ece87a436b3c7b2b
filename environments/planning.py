"""Policy iteration on a model, for a discount below 1."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from .mdp import Mdp

TOLERANCE = 1e-9


class Plan(NamedTuple):
    q_values: np.ndarray
    values: np.ndarray
    # `Planner.visits` of its policy.
    visits: Callable[[np.ndarray], np.ndarray]


class Planner:
    """Each plan starts from the values of the last."""

    def __init__(self, mdp: Mdp, discount: float) -> None:
        self._mdp, self._discount, self._values = mdp, discount, np.zeros(len(mdp.start))

    def plan(self, reward: np.ndarray, soft: bool = False) -> Plan:
        """For `reward` by state and action. A `soft` policy is exp(Q − V), and also earns its entropy."""
        while True:
            q_values = self._mdp.back_up(reward, self._values, self._discount)
            values = np.logaddexp.reduce(q_values, axis=1) if soft else q_values.max(axis=1)
            greedy = np.arange(q_values.shape[1]) == q_values.argmax(axis=1)[:, None]
            policy = np.exp(q_values - values[:, None]) if soft else greedy
            if not np.abs(values - self._values).max() > TOLERANCE * (1 + np.abs(values).max()):
                return Plan(q_values, values, partial(self.visits, policy))
            self._values = self._values + self._equations(policy).solve(values - self._values)

    def visits(self, policy: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The discounted number of times that each action is taken in each state, from so many `starts` in each."""
        return self._equations(policy).solve(starts, "T")[:, None] * policy

    def _equations(self, policy: np.ndarray) -> Any:
        """I − γ P under the policy, factorised."""
        mdp, own = self._mdp, np.arange(len(policy))
        chances = policy.ravel()[mdp.pair] * mdp.probability * ~mdp.terminal
        places = np.append(own, mdp.pair // policy.shape[1]), np.append(own, mdp.successor)
        return splu(sparse.csc_array((np.append(np.ones(len(own)), -self._discount * chances), places)))
