"""Inverse reinforcement learning on a model: a reward that is linear in features of the state that a step leads to."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

import keras
import msgspec
import numpy as np

from ..core.records import Arrays, Task, under_prefix
from ..environments.mdp import Mdp
from ..environments.planning import Plan, Planner
from ..networks.torsos import NetworkBuilder
from .base import AgentSettings, Context, Offline
from .compiled import Tensors
from .features import FeatureSettings, Tiles, linear_network
from .linear_policy import LinearPolicy
from .losses import FORBIDDEN
from .policies import LearnedReward
from .replay import NEXT


class InverseSettings(AgentSettings, frozen=True):
    discount: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.99
    reward_features: Literal["letters", "states"] = "letters"


class RewardTable(LearnedReward):
    def __init__(self, task: Task) -> None:
        self.network = linear_network(task, Tiles(task, FeatureSettings()), 1)
        self.variables = self.network.variables

    def __call__(self, inputs: Tensors) -> Tensors:
        return {"reward": self.network(under_prefix(NEXT, inputs))[:, 0]}


class InverseRl(Offline):
    """It plans, and never acts. Its policy is the best one for the reward that it has recovered."""

    settings_type: ClassVar[type[InverseSettings]]

    settings: InverseSettings
    # What the reward is where the weights are 0.
    _offset = 0.0
    # The demonstrations' feature counts.
    _expert: np.ndarray

    def __init__(self, context: Context, settings: InverseSettings) -> None:
        super().__init__(context, settings)
        self.converged = False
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
