"""Networks that learn values from replay, and the slow copies that give their targets."""

from functools import reduce

import keras
from keras import ops

from ..core.records import ACTION
from ..networks import heads
from ..networks.encoders import Tensor
from . import losses
from .base import Agent, penalties
from .compiled import Tensors
from .policies import run_network


def slow_copy(agent: Agent, network: keras.Model, blank: keras.Model) -> keras.Model:
    blank.set_weights(network.get_weights())
    return agent.track(blank)


def follow(copy: keras.Model, network: keras.Model, rate: float) -> None:
    """θ⁻ ← θ⁻ + τ (θ − θ⁻), running statistics included."""
    for slow, weight in zip(copy.weights, network.weights, strict=True):
        slow.assign(slow.value + rate * (weight.value - slow.value))


class Critic:
    """Q(s, a) for unit actions, or V(s) with an `action_size` of 0. Of twins, the lower value counts."""

    def __init__(self, agent: Agent, action_size: int, twin: bool = False) -> None:
        def build() -> keras.Model:
            return agent.context.networks.build(heads.value, action_size)

        self._compiler = agent.compiler
        self.networks = [agent.track(build()) for _ in range(1 + twin)]
        self.targets = [slow_copy(agent, network, build()) for network in self.networks]
        self._trainable = [variable for network in self.networks for variable in network.trainable_variables]
        self.optimizer = agent.optimizer_for(self._trainable)

    def value(self, observation: Tensors, action: Tensor = None) -> Tensor:
        return lowest(self.networks, observation, action)

    def target_value(self, observation: Tensors, action: Tensor = None) -> Tensor:
        return lowest(self.targets, observation, action)

    def fit(self, batch: Tensors, action: Tensor, next_value: Tensor, weight: Tensor = 1.0) -> Tensors:
        """One step towards reward + discount × `next_value`."""
        target = ops.stop_gradient(batch["reward"] + batch["discount"] * next_value)

        def loss() -> tuple[Tensor, Tensors]:
            values = [run_network(network, batch | {ACTION: action}, training=True) for network in self.networks]
            error = sum(ops.mean(weight * losses.half_square(target - value)) for value in values)
            metrics = {"loss/critic": error / len(values), "value/critic": ops.mean(values[0])}
            return error + sum(penalties(network) for network in self.networks), metrics

        return self._compiler.descend(self.optimizer, loss, self._trainable, batch["learning_rate"])

    def follow(self, rate: float) -> None:
        for target, network in zip(self.targets, self.networks, strict=True):
            follow(target, network, rate)


def lowest(networks: list[keras.Model], observation: Tensors, action: Tensor) -> Tensor:
    return reduce(ops.minimum, (run_network(network, observation | {ACTION: action}) for network in networks))
