"""Maximum-entropy inverse reinforcement learning (Ziebart et al. 2008), with the causal entropy of Ziebart 2010."""

import math

import numpy as np
from scipy import optimize

from ..core.records import Arrays, Positive
from ..core.schedules import Position
from .base import Context
from .inverse_rl import InverseRl, InverseSettings

ITERATIONS = 50


class MaxEntropySettings(InverseSettings, frozen=True):
    prior_deviation: Positive = 100.0


class MaxEntropy(InverseRl):
    """A step is some iterations of L-BFGS."""

    settings_type = MaxEntropySettings

    settings: MaxEntropySettings

    def __init__(self, context: Context, settings: MaxEntropySettings) -> None:
        super().__init__(context, settings)
        # Above −log(actions), the entropy alone would pay for never finishing.
        self._offset = -2 * math.log(max(2, context.task.action_count))

    def study(self, demonstrations: Arrays) -> None:
        mdp = self._mdp
        states, self._pairs = mdp.numbers_of(demonstrations)
        visits = np.bincount(self._pairs, minlength=mdp.allowed.size)
        self._expert = self._feature_counts(visits)
        # The likelihood would take the weight of what the expert never met to −∞, and flattens out on the way.
        avoided = (self._expert == 0) & (self._features.sum(axis=0) > 0)
        self._prior_mean = -self.settings.prior_deviation * avoided
        # Visits that no earlier step accounts for. Without chance or a discount, these are the episodes' starts.
        self._starts = (
            np.bincount(states, minlength=len(mdp.start)) - self.settings.discount * visits @ mdp.continuation
        )

    def likelihood(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The sum of log π over the demonstrations, and its gradient: their feature counts less the policy's."""
        plan = self._planner.plan(self._by_pair(self._rewards(weights)), soft=True)
        log_policy = plan.q_values - plan.values[:, None]
        return float(log_policy.ravel()[self._pairs].sum()), self._expert - self._feature_counts(
            plan.visits(self._starts)
        )

    def learn(self, position: Position) -> dict[str, float]:
        deviation = self.settings.prior_deviation

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            (total, gradient), away = self.likelihood(weights), (weights - self._prior_mean) / deviation
            return away @ away / 2 - total, away / deviation - gradient

        start, options = np.array(self.weights, float), {"maxiter": ITERATIONS, "maxcor": ITERATIONS}
        found = optimize.minimize(loss, start, method="L-BFGS-B", jac=True, options=options)
        self.weights.assign(found.x.astype(np.float32))
        self.converged = found.nit < ITERATIONS
        return {"loss/policy": float(found.fun) / len(self._pairs)}
