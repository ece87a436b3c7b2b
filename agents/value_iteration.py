"""Value iteration (Bellman 1957) on a model that the environment exposes."""

from typing import Any

import numpy as np

from ..core.records import Positive, Task
from ..core.schedules import Position
from ..environments.mdp import Mdp
from ..networks.torsos import NetworkBuilder
from .base import AgentSettings, Context, Offline
from .features import FeatureSettings, Tiles
from .linear_policy import LinearPolicy
from .losses import FORBIDDEN


class ValueIterationSettings(AgentSettings, frozen=True):
    tolerance: Positive = 1e-9


class ValueIteration(Offline):
    """It plans, and never acts: `learn` is one sweep over all states. The table is in float64 until it is published."""

    settings_type = ValueIterationSettings

    settings: ValueIterationSettings

    def __init__(self, context: Context, settings: ValueIterationSettings) -> None:
        super().__init__(context, settings)
        self.converged = False
        self._q_values: np.ndarray | None = None

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: Any) -> LinearPolicy:
        return LinearPolicy(task, Tiles(task, FeatureSettings()))

    def plan_on(self, mdp: Mdp) -> None:
        self._mdp, self._reward = mdp, mdp.expected(self.as_learned(*mdp.as_steps())[0].reward)

    def begin(self) -> None:
        self._q_values = np.where(self._mdp.allowed, self.policy.network.get_weights()[0], -np.inf)

    def publish(self) -> None:
        if self._q_values is not None:
            self.policy.network.set_weights([np.maximum(self._q_values, FORBIDDEN).astype(np.float32)])

    def learn(self, position: Position) -> dict[str, float]:
        assert self._q_values is not None
        values = self._q_values.max(axis=1)
        self._q_values = self._mdp.back_up(self._reward, values, self.settings.discount)
        change = float(np.abs(self._q_values.max(axis=1) - values).max())
        self.converged = change <= self.settings.tolerance
        return {"loss/largest_change": change}
