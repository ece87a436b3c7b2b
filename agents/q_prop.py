"""Q-Prop (Gu et al. 2017): TRPO, with the Taylor expansion of an off-policy critic as a control variate."""

from functools import partial
from typing import Literal

import numpy as np
from keras import ops

from ..core.records import Arrays, Count, Fraction, Size, concatenate, under_prefix
from ..networks.encoders import Tensor
from .base import Context, finite_means, with_rate
from .compiled import Tensors
from .critics import Critic
from .policies import GaussianPolicy
from .replay import NEXT
from .trpo import TrustRegion, TrustRegionSettings
from .uniform_replay import UniformReplay

# In one compiled call, which bounds the memory of its batches.
UPDATES_A_CALL = 32


class QPropSettings(TrustRegionSettings, frozen=True):
    variant: Literal["conservative", "aggressive", "fixed"] = "conservative"
    critic_updates: Size = 256
    replay_size: Count = 1_000_000
    target_rate: Fraction = 0.02


class QProp(TrustRegion):
    settings_type = QPropSettings

    settings: QPropSettings
    policy: GaussianPolicy
    replay: UniformReplay

    def __init__(self, context: Context, settings: QPropSettings) -> None:
        super().__init__(context, settings)
        self.replay = UniformReplay(
            context.task, context.num_envs, settings.replay_size, 1, settings.discount, context.rng
        )
        self.critic = Critic(self, self.policy.scale.size)
        self._fit_critic = self.compiler.compile(partial(self.compiler.repeat, self._critic_step))
        self._expand = self.compiler.compile(self._taylor_expansion)

    def update(self, steps: Arrays, rate: float) -> dict[str, float]:
        calls = -(-self.settings.critic_updates // UPDATES_A_CALL)
        shape = self.settings.critic_updates // calls, self.settings.batch_size
        batches = (self.replay.sample(*shape)[1] for _ in range(calls))
        metrics = finite_means(concatenate([self._fit_critic(with_rate(each, rate)) for each in batches]))
        return metrics | super().update(steps, rate)

    def policy_batch(self, steps: Arrays) -> Arrays:
        """Algorithm 1: the learning signal Â − η Ā, centred, and η ∇ₐQ. Both are divided by the deviation of Â."""
        expansion = self._expand(steps)
        sampled = steps["advantage"] - steps["advantage"].mean()
        agreement = np.sign(sampled * expansion["advantage"])
        eta = {"conservative": np.maximum(agreement, 0), "aggressive": agreement, "fixed": np.ones_like(agreement)}[
            self.settings.variant
        ]
        signal, spread = sampled - eta * expansion["advantage"], sampled.std() + np.float32(1e-8)
        return steps | {
            "advantage": (signal - signal.mean()) / spread,
            "slope": eta[:, None] * expansion["slope"] / spread,
        }

    def _surrogate(self, batch: Tensors, outputs: Tensors, ratio: Tensor) -> Tensor:
        analytic = ops.sum(batch["slope"] * (outputs["mean"] - batch["mean"]), axis=1)
        return super()._surrogate(batch, outputs, ratio) + ops.mean(analytic)

    def _taylor_expansion(self, steps: Tensors) -> Tensors:
        """∇ₐQ at the mean of the policy that acted, and the advantage Ā that it gives each action."""
        slope = self.compiler.slope(partial(self.critic.value, steps), steps["mean"])
        offset = self.policy.scale.to_unit(steps["action"]) - steps["mean"]
        return {"slope": slope, "advantage": ops.sum(slope * offset, axis=1)}

    def _critic_step(self, batch: Tensors) -> Tensors:
        successor = under_prefix(NEXT, batch)
        next_value = self.critic.target_value(successor, self.policy.run(successor)["mean"])
        metrics = self.critic.fit(batch, self.policy.scale.to_unit(batch["action"]), next_value)
        self.critic.follow(self.settings.target_rate)
        return metrics
