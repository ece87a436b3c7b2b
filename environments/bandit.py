"""A multi-armed bandit. An episode is one pull."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from ..core.errors import UserError, unknown

KINDS = ("gaussian", "bernoulli")
MAX_ARMS = 100_000


class Bandit(gymnasium.Env[Any, Any]):
    """Without `means`, the `arms` get theirs by the seed `testbed`: from N(0, 1), or from 0 to 1 for coins."""

    def __init__(
        self,
        means: Sequence[float] | None = None,
        arms: int = 10,
        kind: str = "gaussian",
        deviation: float = 1.0,
        testbed: int = 0,
    ) -> None:
        if kind not in KINDS:
            raise unknown("kind of bandit", str(kind), KINDS)
        count = arms if means is None else np.size(means)
        if not 2 <= count <= MAX_ARMS:
            raise UserError(f"A bandit has from 2 to {MAX_ARMS:,} arms, not {count}. Set env.arms or env.means.")
        self._coins, self._deviation, rng = kind == "bernoulli", deviation, np.random.default_rng(testbed)
        drawn = rng.random(count) if self._coins else rng.standard_normal(count)
        self.means = drawn if means is None else np.array(means, float).ravel()
        if self._coins and not ((self.means >= 0) & (self.means <= 1)).all():
            raise UserError(f"The means of a Bernoulli bandit are chances, from 0 to 1, and env.means is {means}.")
        self.observation_space, self.action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(count)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        mean, rng = self.means[action], self.np_random
        return 0, float(rng.random() < mean if self._coins else rng.normal(mean, self._deviation)), True, False, {}
