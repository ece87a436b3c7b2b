"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, "Algorithms and Applications")."""

import math
from functools import partial
from typing import Annotated

import keras
import msgspec
import numpy as np
from keras import ops

from ..core.records import Arrays, BoxActions, Positive, Task, under_prefix
from ..core.schedules import Position
from ..networks import heads
from ..networks.encoders import Tensor
from ..networks.torsos import NetworkBuilder
from . import losses
from .actions import ActionScale, box_of
from .base import Context, penalties
from .compiled import Tensors
from .critics import Critic
from .off_policy import OffPolicy, OffPolicySettings
from .policies import Noise, SamplingPolicy, run_network
from .replay import NEXT


class SacSettings(OffPolicySettings, frozen=True):
    temperature: Positive = 0.2
    # For each dimension of the unit action. None holds the temperature.
    target_entropy: Annotated[float, msgspec.Meta(ge=-100, le=1)] | None = -1.0


class SquashedGaussianPolicy(SamplingPolicy):
    """The unit action is the tanh of a Gaussian."""

    def __init__(self, networks: NetworkBuilder, actions: BoxActions) -> None:
        self.scale = ActionScale(actions)
        self.network = networks.build(partial(heads.state_dependent_gaussian, size=self.scale.size))

    def __call__(self, inputs: Tensors) -> Tensors:
        outputs = run_network(self.network, inputs)
        return {
            "action": self.scale.within_bounds(ops.tanh(outputs["mean"])),
            "unsquashed_mean": outputs["mean"],
            "unsquashed_deviation": ops.exp(outputs["log_deviation"]),
        }

    def draw(self, outputs: Tensors, noise: Noise) -> Tensor:
        mean, deviation = outputs["unsquashed_mean"], outputs["unsquashed_deviation"]
        return self.scale.within_bounds(ops.tanh(mean + deviation * noise.normal(mean)))

    def reparameterize(self, inputs: Tensors, noise: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """The unit action that standard normal `noise` gives, and its log density."""
        outputs = run_network(self.network, inputs, training)
        return losses.squashed_gaussian_sample(outputs["mean"], outputs["log_deviation"], noise)


class Sac(OffPolicy):
    settings_type = SacSettings

    settings: SacSettings
    policy: SquashedGaussianPolicy

    def __init__(self, context: Context, settings: SacSettings) -> None:
        super().__init__(context, settings)
        self.log_temperature = keras.Variable(math.log(settings.temperature), dtype="float32", name="log_temperature")
        self.variables.append(self.log_temperature)
        self._trainable = self.policy.network.trainable_variables
        if settings.target_entropy is not None:
            self._trainable.append(self.log_temperature)
        self.optimizer = self.optimizer_for(self._trainable)
        self.critic = Critic(self, self.scale.size, twin=True)

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: SacSettings) -> SquashedGaussianPolicy:
        return SquashedGaussianPolicy(networks, box_of(task))

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        if position.steps < self.settings.learning_starts:
            return self._random_actions()
        outputs = self.act(observation)
        noise = np.exp(outputs["log_deviation"]) * self._normal(len(outputs["mean"]))
        return self.scale.from_unit(np.tanh(outputs["mean"] + noise))

    def _prepare(self, batches: Arrays) -> Arrays:
        return batches | {"noise": self._normal(self.settings.updates, 2, self.settings.batch_size)}

    def _update(self, batch: Tensors) -> Tensors:
        temperature, successor = ops.exp(self.log_temperature), under_prefix(NEXT, batch)
        next_action, next_log_density = self.policy.reparameterize(successor, batch["noise"][0])
        soft_value = self.critic.target_value(successor, next_action) - temperature * next_log_density
        metrics = self.critic.fit(batch, self.scale.to_unit(batch["action"]), soft_value)

        def loss() -> tuple[Tensor, Tensors]:
            action, log_density = self.policy.reparameterize(batch, batch["noise"][1], training=True)
            entropy = -ops.mean(log_density)
            cost = -ops.mean(self.critic.value(batch, action)) - temperature * entropy
            excess = ops.stop_gradient(entropy) - (self.settings.target_entropy or 0.0) * self.scale.size
            total = cost + self.log_temperature * excess + penalties(self.policy.network)
            return total, {"loss/policy": cost, "policy/entropy": entropy, "policy/temperature": temperature}

        metrics |= self.compiler.descend(self.optimizer, loss, self._trainable, batch["learning_rate"])
        self.critic.follow(self.settings.target_rate)
        return metrics
