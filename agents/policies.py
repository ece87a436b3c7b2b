"""A network with the rule that turns its outputs into actions. A policy is what gets exported."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Protocol

import keras
import numpy as np
from keras import ops

from ..core.records import MASK, STATE, Arrays, BoxActions, DiscreteActions, MultiDiscreteActions, Task
from ..networks import heads
from ..networks.encoders import Tensor
from ..networks.memory import GOES_ON
from ..networks.torsos import NetworkBuilder
from . import losses
from .actions import ActionScale
from .compiled import Tensors


def run_network(network: keras.Model, inputs: Tensors, training: bool = False) -> Any:
    """Calls a network on the observation's parts among `inputs`."""
    return network({name: inputs[name] for name in network.input}, training=training)


def sample_softmax(scores: np.ndarray, mask: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """One index a row, in proportion to exp(score), by the Gumbel-max trick."""
    noisy = scores + rng.gumbel(size=scores.shape)
    return (noisy if mask is None else np.where(mask, noisy, -np.inf)).argmax(axis=1)


class Noise(Protocol):
    """Standard random tensors in the shape of another."""

    def normal(self, like: Tensor) -> Tensor: ...

    def gumbel(self, like: Tensor) -> Tensor: ...


class LearnedReward(ABC):
    """It is exported beside the policy that was learned with it."""

    variables: list[keras.Variable]

    @abstractmethod
    def __call__(self, inputs: Tensors) -> Tensors:
        """The `reward` of steps, from the observation's parts, ACTION, TERMINATED and the parts under NEXT."""


class Policy(ABC):
    network: keras.Model
    reward: LearnedReward | None = None
    # The width of STATE, which a policy with a memory takes and returns.
    state_size = 0

    @abstractmethod
    def __call__(self, inputs: Tensors) -> Tensors:
        """The greedy `action`, ready for the environment, and what it was chosen from."""

    def others(self) -> dict[str, Callable[[Tensors], Tensors]]:
        """A game's further signatures, which take the same inputs."""
        return {}


class SamplingPolicy(Policy):
    @abstractmethod
    def draw(self, outputs: Tensors, noise: Noise) -> Tensor:
        """Draws actions from what a call returned, for the export's sampling signature."""


class StochasticPolicy(SamplingPolicy):
    """Its network gives a distribution's `parameters`; beside them a `value` and STATE, if it was built so."""

    parameters: ClassVar[tuple[str, ...]]

    def __init__(self, networks: NetworkBuilder, head: Callable[[Tensor], Tensors], value: bool, memory: int) -> None:
        def outputs(features: Tensor) -> Tensors:
            return head(features) | ({"value": heads.value(features)} if value else {})

        self.network = networks.build(outputs, memory=memory)
        self.state_size = 2 * memory

    def __call__(self, inputs: Tensors) -> Tensors:
        outputs = self.run(inputs)
        return self._describe(outputs) | ({STATE: outputs[STATE]} if self.state_size else {})

    def run(self, inputs: Tensors, training: bool = False) -> Tensors:
        """The network's outputs, which the other methods take. Without a STATE, every row starts an episode."""
        if self.state_size:
            rows = ops.shape(next(array for name, array in inputs.items() if name != STATE))[0]
            inputs = {STATE: ops.zeros((rows, self.state_size)), GOES_ON: ops.ones((rows,))} | inputs
        return run_network(self.network, inputs, training)

    @abstractmethod
    def sample(self, outputs: Arrays, rng: np.random.Generator, group: int = 1) -> np.ndarray:
        """Draws actions for the environment. Each `group` of rows in turn shares its random numbers."""

    @abstractmethod
    def terms(self, outputs: Tensors, action: Tensor) -> tuple[Tensor, Tensor]:
        """log π(action) and the entropy."""

    @abstractmethod
    def divergence(self, old: Tensors, new: Tensors) -> Tensor:
        """KL(old ‖ new), for each row."""

    @abstractmethod
    def _describe(self, outputs: Tensors) -> Tensors: ...


class GreedyPolicy(Policy):
    def __init__(self, networks: NetworkBuilder, actions: DiscreteActions, dueling: bool) -> None:
        self.network = networks.build(partial(heads.q_values, actions=actions.count, dueling=dueling))
        self.start = actions.start

    def __call__(self, inputs: Tensors) -> Tensors:
        q_values = run_network(self.network, inputs)
        best = ops.argmax(losses.masked(q_values, inputs.get(MASK)), axis=1)
        return {"action": best + self.start, "q_values": q_values}


class CategoricalPolicy(StochasticPolicy):
    """Each element of a MultiDiscrete action is drawn by itself, from a row of logits as long as the longest."""

    parameters = ("logits",)

    def __init__(
        self, networks: NetworkBuilder, actions: DiscreteActions | MultiDiscreteActions, value: bool, memory: int
    ) -> None:
        if isinstance(actions, DiscreteActions):
            counts, self._starts = np.array(actions.count), np.array(actions.start, np.int32)
        else:
            counts = np.reshape(actions.counts, actions.shape)
            self._starts = np.array(actions.starts, np.int32).reshape(actions.shape)
        self._width = int(counts.max())
        self._exists = np.arange(self._width) < counts[..., None]
        super().__init__(networks, partial(heads.logits, actions=self._exists.size), value, memory)

    def run(self, inputs: Tensors, training: bool = False) -> Tensors:
        outputs = super().run(inputs, training)
        logits = ops.reshape(outputs["logits"], (-1, *self._exists.shape))
        return outputs | {"logits": losses.masked(logits, inputs.get(MASK) if self._exists.all() else self._exists)}

    def sample(self, outputs: Arrays, rng: np.random.Generator, group: int = 1) -> np.ndarray:
        logits = outputs["logits"]
        noise = rng.gumbel(size=logits[::group].shape).repeat(group, axis=0)
        return (logits + noise).argmax(axis=-1) + self._starts

    def draw(self, outputs: Tensors, noise: Noise) -> Tensor:
        scores = ops.log(outputs["probabilities"])
        return ops.argmax(scores + noise.gumbel(scores), axis=-1) + self._starts

    def terms(self, outputs: Tensors, action: Tensor) -> tuple[Tensor, Tensor]:
        index = ops.reshape(action - self._starts, (-1,))
        log_probability, entropy = losses.categorical_terms(self._by_element(outputs), index)
        return self._total(log_probability), self._total(entropy)

    def divergence(self, old: Tensors, new: Tensors) -> Tensor:
        return self._total(losses.categorical_divergence(self._by_element(old), self._by_element(new)))

    def _describe(self, outputs: Tensors) -> Tensors:
        logits = outputs["logits"]
        return {"action": ops.argmax(logits, axis=-1) + self._starts, "probabilities": ops.softmax(logits)}

    def _by_element(self, outputs: Tensors) -> Tensor:
        return ops.reshape(outputs["logits"], (-1, self._width))

    def _total(self, by_element: Tensor) -> Tensor:
        return ops.sum(ops.reshape(by_element, (-1, self._starts.size)), axis=1)


class GaussianPolicy(StochasticPolicy):
    """Its parameters are of unit actions. Samples are not clipped here, so their density stays true."""

    parameters = ("mean", "log_deviation")

    def __init__(
        self, networks: NetworkBuilder, actions: BoxActions, value: bool = False, memory: int = 0, **head: Any
    ) -> None:
        self.scale = ActionScale(actions)
        super().__init__(networks, partial(heads.gaussian, size=self.scale.size, **head), value, memory)

    def sample(self, outputs: Arrays, rng: np.random.Generator, group: int = 1) -> np.ndarray:
        noise = rng.standard_normal(outputs["mean"][::group].shape, np.float32).repeat(group, axis=0)
        return self.scale.from_unit(outputs["mean"] + np.exp(outputs["log_deviation"]) * noise)

    def draw(self, outputs: Tensors, noise: Noise) -> Tensor:
        return outputs["mean"] + outputs["deviation"] * noise.normal(outputs["mean"])

    def terms(self, outputs: Tensors, action: Tensor) -> tuple[Tensor, Tensor]:
        return losses.gaussian_terms(outputs["mean"], outputs["log_deviation"], self.scale.to_unit(action))

    def divergence(self, old: Tensors, new: Tensors) -> Tensor:
        return losses.gaussian_divergence(old["mean"], old["log_deviation"], new["mean"], new["log_deviation"])

    def _describe(self, outputs: Tensors) -> Tensors:
        scale = self.scale
        return {
            "action": scale.within_bounds(outputs["mean"]),
            "mean": scale.shaped(outputs["mean"] * scale.radius + scale.centre),
            "deviation": scale.shaped(ops.exp(outputs["log_deviation"]) * scale.radius),
        }


class DeterministicPolicy(Policy):
    """The unit action is the `mean` among the head's outputs."""

    def __init__(self, networks: NetworkBuilder, actions: BoxActions, head: Callable[[Tensor, int], Tensors]) -> None:
        self.scale = ActionScale(actions)
        self.network = networks.build(lambda features: head(features, self.scale.size))

    def __call__(self, inputs: Tensors) -> Tensors:
        outputs = run_network(self.network, inputs)
        action = {"action": self.scale.within_bounds(outputs["mean"])}
        return action | ({"value": outputs["value"]} if "value" in outputs else {})


def stochastic_policy(networks: NetworkBuilder, task: Task, value: bool = False, memory: int = 0) -> StochasticPolicy:
    if isinstance(task.actions, BoxActions):
        return GaussianPolicy(networks, task.actions, value, memory)
    return CategoricalPolicy(networks, task.actions, value, memory)
