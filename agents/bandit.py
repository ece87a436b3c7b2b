"""A multi-armed bandit (Sutton and Barto 2018, chapter 2)."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core.records import Arrays, Step, Task
from ..networks.torsos import NetworkBuilder
from .base import Context
from .features import Constant
from .linear_policy import LinearPolicy
from .replay import NoReplay
from .temporal_difference import ChoiceSettings, Sarsa


class Pulls(NoReplay):
    """How often each arm had been pulled, at steps that are spaced ever more widely."""

    GROWTH = 1.02

    def __init__(self, arms: int) -> None:
        self.total, self._earlier = np.zeros(arms), [np.zeros(arms)]

    def count_in(self, arms: np.ndarray) -> None:
        np.add.at(self.total, arms, 1)
        if self.total.sum() > self.GROWTH * self._earlier[-1].sum():
            self._earlier.append(self.total.copy())

    def state(self) -> Arrays:
        return {"pulls": np.array([*self._earlier, self.total])}

    def restore(self, state: Arrays, rows: Iterable[tuple[int, Arrays]]) -> None:
        *self._earlier, self.total = state["pulls"].copy()


class MultiArmed(Sarsa):
    """A bandit: it sees no state, and values an action by its reward alone."""

    settings_type = ChoiceSettings

    def __init__(self, context: Context, settings: ChoiceSettings) -> None:
        super().__init__(context, settings)
        self.replay = self.pulls = Pulls(context.task.action_count)

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: Any) -> LinearPolicy:
        return LinearPolicy(task, Constant())

    def _keep(self, action: np.ndarray, step: Step, terminal: np.ndarray) -> None:
        self.pulls.count_in(self._next)
        super()._keep(action, step, np.ones_like(terminal))
