"""Inverse reinforcement learning on a model: a reward that is linear in features of the state that a step leads to."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

import keras
import msgspec
import numpy as np
from scipy import optimize

from ..core.records import Arrays, NonNegative, Positive, Task, under_prefix
from ..core.schedules import Position
from ..environments.demonstrations.rows import LAST
from ..environments.mdp import Mdp
from ..environments.planning import Plan, Planner
from ..networks.torsos import NetworkBuilder
from .base import Agent, AgentSettings, Context
from .compiled import Tensors
from .features import FeatureSettings, Tiles, linear_network
from .losses import FORBIDDEN
from .policies import LearnedReward
from .replay import NEXT, NoReplay
from .temporal_difference import LinearPolicy

ITERATIONS = 50


class InverseSettings(AgentSettings, frozen=True):
    discount: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.99
    reward_features: Literal["letters", "states"] = "letters"


class MaxEntropySettings(InverseSettings, frozen=True):
    prior_deviation: Positive = 100.0


class ApprenticeshipSettings(InverseSettings, frozen=True):
    tolerance: NonNegative = 1e-4


class RewardTable(LearnedReward):
    def __init__(self, task: Task) -> None:
        self.network = linear_network(task, Tiles(task, FeatureSettings()), 1)
        self.variables = self.network.variables

    def __call__(self, inputs: Tensors) -> Tensors:
        return {"reward": self.network(under_prefix(NEXT, inputs))[:, 0]}


class InverseRl(Agent):
    """It plans, and never acts. Its policy is the best one for the reward that it has recovered."""

    settings_type: ClassVar[type[InverseSettings]]
    off_policy = True

    settings: InverseSettings
    # What the reward is where the weights are 0.
    _offset = 0.0
    # The demonstrations' feature counts.
    _expert: np.ndarray

    def __init__(self, context: Context, settings: InverseSettings) -> None:
        super().__init__(context, settings)
        self.replay, self.converged = NoReplay(), False
        self.table: RewardTable = self.track(self.policy.reward)

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: Any) -> LinearPolicy:
        policy = LinearPolicy(task, Tiles(task, FeatureSettings()))
        policy.reward = RewardTable(task)
        return policy

    def plan_on(self, mdp: Mdp, features: Any) -> None:
        """`features` is [states, features], and may be sparse."""
        self._mdp, self._features, self._planner = mdp, features, Planner(mdp, self.settings.discount)
        self.weights = keras.Variable("zeros", features.shape[1:], "float32")
        self.variables.append(self.weights)

    @abstractmethod
    def study(self, demonstrations: Arrays) -> None: ...

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        return self.decide(observation)["action"]

    def publish(self) -> None:
        """Brings the reward and the policy up to date. The reward is scaled to ±1, which suits other agents."""
        rewards = self._shun_unseen_ends(self._rewards(np.array(self.weights, float)))
        rewards /= np.abs(rewards[self._mdp.entered()]).max(initial=0) or 1
        self.table.network.set_weights([rewards[:, None].astype(np.float32)])
        q_values = self._best_plan(rewards).q_values
        self.policy.network.set_weights([np.maximum(q_values, FORBIDDEN).astype(np.float32)])

    def _shun_unseen_ends(self, rewards: np.ndarray) -> np.ndarray:
        """Makes an end of a kind that the expert never met worse than going on from anywhere.

        Demonstrations only bound its reward from above, and at that bound a far start would take it as a shortcut.
        """
        mdp, least = self._mdp, min(0.0, rewards[self._mdp.entered()].min())
        ends = np.bincount(mdp.successor[mdp.terminal], minlength=len(rewards)) > 0
        ends &= ~mdp.reachable() & (abs(self._features) @ (self._expert == 0).astype(float) > 0)
        worst = least / (1 - self.settings.discount)
        lowest = self._best_plan(np.where(ends, worst, rewards)).values[mdp.reachable()].min()
        return np.where(ends, np.minimum(rewards, max(worst, lowest + least)), rewards)

    def _best_plan(self, rewards: np.ndarray) -> Plan:
        return Planner(self._mdp, self.settings.discount).plan(self._by_pair(rewards))

    def _rewards(self, weights: np.ndarray) -> np.ndarray:
        return self._features @ weights + self._offset

    def _by_pair(self, rewards: np.ndarray) -> np.ndarray:
        return self._mdp.expected(rewards[self._mdp.successor])

    def _feature_counts(self, visits: np.ndarray) -> np.ndarray:
        """The expected sum of the features that follow so many `visits` to each pair of a state and an action."""
        mdp = self._mdp
        return np.bincount(mdp.successor, visits.ravel()[mdp.pair] * mdp.probability, len(mdp.start)) @ self._features


class MaxEntropy(InverseRl):
    """Ziebart et al. 2008, with the causal entropy of Ziebart 2010. A step is some iterations of L-BFGS."""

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


class Hull(NoReplay):
    """The convex hull of some points, of which it keeps those that make up its nearest point to the origin."""

    def __init__(self) -> None:
        self.corners = np.zeros((0, 0))
        # The shortest of all the points that it was given.
        self.shortest = math.inf

    def nearest(self) -> np.ndarray:
        # Least squares with one more row, for the shares' sum, gives the answer up to its scale (Lawson and Hanson).
        system = np.vstack([self.corners.T, np.ones(len(self.corners))])
        shares = optimize.nnls(system, np.append(np.zeros(len(system) - 1), 1), maxiter=100 * len(self.corners))[0]
        point, self.corners = shares @ self.corners / shares.sum(), self.corners[shares > 0]
        return point

    def include(self, point: np.ndarray) -> None:
        self.corners = np.vstack([*self.corners, point])

    def state(self) -> Arrays:
        return {"corners": self.corners, "shortest": np.array(self.shortest)}

    def restore(self, state: Arrays, rows: Iterable[tuple[int, Arrays]]) -> None:
        self.corners, self.shortest = state["corners"], float(state["shortest"])


class Apprenticeship(InverseRl):
    """Abbeel and Ng 2004, by the largest margin. A step plans for the reward that most favours the expert."""

    settings_type = ApprenticeshipSettings

    settings: ApprenticeshipSettings

    def __init__(self, context: Context, settings: ApprenticeshipSettings) -> None:
        super().__init__(context, settings)
        # Of the expert's feature expectations less each policy's.
        self.replay = self.gaps = Hull()

    def study(self, demonstrations: Arrays) -> None:
        mdp, (states, pairs) = self._mdp, self._mdp.numbers_of(demonstrations)
        firsts = np.append(0, np.flatnonzero(demonstrations[LAST][:-1]) + 1)
        times = np.arange(len(pairs)) - np.repeat(firsts, np.diff(firsts, append=len(pairs)))
        self._starts = np.bincount(states[firsts], minlength=len(mdp.start)) / len(firsts)
        visits = np.bincount(pairs, self.settings.discount**times, mdp.allowed.size) / len(firsts)
        self._expert = self._feature_counts(visits)
        self.gaps.include(self._gap(self._planner.visits(mdp.allowed / mdp.allowed.sum(axis=1)[:, None], self._starts)))

    def learn(self, position: Position) -> dict[str, float]:
        direction = self.gaps.nearest()
        margin = float(np.linalg.norm(direction))
        weights = direction / (margin or 1)
        gap = self._gap(self._planner.plan(self._by_pair(self._rewards(weights))).visits(self._starts))
        if (distance := float(np.linalg.norm(gap))) < self.gaps.shortest:
            self.gaps.shortest = distance
            self.weights.assign(weights.astype(np.float32))
        # Either a mixture of the policies matches the expert, or no policy can bring one nearer.
        self.converged = min(margin, margin - float(gap @ weights)) <= self.settings.tolerance
        self.gaps.include(gap)
        return {"loss/margin": margin, "loss/distance": self.gaps.shortest}

    def _gap(self, visits: np.ndarray) -> np.ndarray:
        return self._expert - self._feature_counts(visits)
