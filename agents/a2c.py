"""Advantage actor-critic (Mnih et al. 2016), in its synchronous form."""

from typing import Annotated

import msgspec
import numpy as np
from keras import ops

from ..core.records import STATE, Arrays, NonNegative, Size, Task
from ..networks.encoders import Tensor
from ..networks.torsos import NetworkBuilder
from . import losses
from .base import Context, finite_means, penalties
from .compiled import Tensors
from .on_policy import OnPolicy, OnPolicySettings, standardized
from .policies import StochasticPolicy, stochastic_policy


class A2cSettings(OnPolicySettings, frozen=True):
    rollout_steps: Size = 5
    value_weight: NonNegative = 1.0
    standardize_advantages: bool = True
    shared_torso: bool = False
    memory: Annotated[int, msgspec.Meta(ge=0, le=4096)] = 0


class A2c(OnPolicy):
    """One gradient step for each rollout."""

    settings_type = A2cSettings

    settings: A2cSettings

    def __init__(self, context: Context, settings: A2cSettings) -> None:
        super().__init__(context, settings)
        self._networks = [network for network in (self.policy.network, self.baseline) if network is not None]
        self._trainable = [variable for network in self._networks for variable in network.trainable_variables]
        self.optimizer = self.optimizer_for(self._trainable)
        self._compiled_step = self.compiler.compile(self._step)

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: A2cSettings) -> StochasticPolicy:
        return stochastic_policy(networks, task, settings.shared_torso or settings.memory > 0, settings.memory)

    def update(self, steps: Arrays, rate: float) -> dict[str, float]:
        return finite_means(self._compiled_step(self._as_one_batch(steps, rate)))

    def _weighted(self, steps: Arrays) -> Arrays:
        return (
            steps | {"advantage": standardized(steps["advantage"])} if self.settings.standardize_advantages else steps
        )

    def _as_one_batch(self, steps: Arrays, rate: float) -> Arrays:
        batch = {name: array for name, array in self._weighted(steps).items() if name not in self.policy.parameters}
        if STATE in batch:
            batch[STATE] = batch[STATE][:: self.settings.rollout_steps]
        return batch | {"learning_rate": np.array(rate, np.float32)}

    def _step(self, batch: Tensors) -> Tensors:
        gradients, metrics = self._gradients(batch)
        self.compiler.apply(self.optimizer, gradients, batch["learning_rate"])
        return metrics

    def _gradients(self, batch: Tensors) -> tuple[list[Tensor], Tensors]:
        self.return_scale.observe(batch["return"])
        return self.compiler.batch_gradients(self._loss, batch, self._trainable)

    def _loss(self, batch: Tensors) -> tuple[Tensor, Tensors]:
        outputs = self._run(batch, training=True)
        log_probability, entropy = self.policy.terms(outputs, batch["action"])
        metrics = self._policy_loss(log_probability, batch) | {
            "loss/baseline": self._value_loss(outputs["value"], batch["return"]),
            "policy/entropy": ops.mean(entropy),
            "value/return": ops.mean(batch["return"]),
        }
        total = metrics["loss/policy"] + self.settings.value_weight * metrics["loss/baseline"]
        total -= self.settings.entropy_bonus * metrics["policy/entropy"]
        return total + sum(penalties(network) for network in self._networks), metrics

    def _policy_loss(self, log_probability: Tensor, batch: Tensors) -> Tensors:
        """`loss/policy`, and any other metrics."""
        return {"loss/policy": ops.mean(losses.policy_gradient_loss(log_probability, batch["advantage"]))}
