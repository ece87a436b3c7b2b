"""AlphaGo's reinforcement learning: REINFORCE in games against a pool of the policy's earlier selves."""

from functools import partial
from typing import Any

import keras
import numpy as np

from ..core.records import LEGAL, OBSERVATION, Arrays
from ..core.schedules import Position
from ..networks.alphago import AlphaGoNetworks
from ..networks.torsos import NetworkBuilder
from .base import Context
from .compiled import make_compiler
from .policies import run_network, sample_softmax
from .reinforce import Reinforce, ReinforceSettings

PADDING = 16


class PolicyBuilder(NetworkBuilder):
    """Gives REINFORCE the supervised policy's network, head and all."""

    def __init__(self, networks: AlphaGoNetworks) -> None:
        self._networks = networks

    def build(self, head: Any, action_size: int = 0, memory: int = 0) -> keras.Model:
        return self._networks.policy()


class Sampler:
    """Draws the moves of a policy network that is not being trained."""

    def __init__(self, network: keras.Model, xla: bool, rng: np.random.Generator) -> None:
        self.network, self._rng = network, rng
        self._logits = make_compiler(network.variables, xla).compile(partial(run_network, network))

    def __call__(self, inputs: Arrays) -> np.ndarray:
        planes = inputs[OBSERVATION]
        # Few sizes, because each one is compiled.
        size = -(-len(planes) // PADDING) * PADDING
        padded = planes if size == len(planes) else np.resize(planes, (size, *planes.shape[1:]))
        return sample_softmax(self._logits({OBSERVATION: padded})["logits"][: len(planes)], inputs[LEGAL], self._rng)


class ReinforceAgainstPool(Reinforce):
    """After each update, the `opponent` is drawn anew from the pool, which keeps the latest of the selves added."""

    def __init__(self, context: Context, settings: ReinforceSettings, pool: int, pool_every: int) -> None:
        super().__init__(context, settings)
        self._pool_every = pool_every
        self.opponent = Sampler(context.networks.build(lambda features: features), context.xla, context.rng)
        self._pool = [
            keras.Variable(np.zeros((pool, *weight.shape), np.float32), trainable=False)
            for weight in self.policy.network.weights
        ]
        self.variables.extend(self._pool)

    def start_from(self, weights: list[np.ndarray]) -> None:
        super().start_from(weights)
        self._join_pool(0)

    def learn(self, position: Position) -> dict[str, float]:
        metrics = super().learn(position)
        if metrics:
            generation, since = divmod(int(self.optimizer.iterations.numpy()), self._pool_every)
            if not since:
                self._join_pool(generation)
            self.draw_opponent()
        return metrics

    def draw_opponent(self) -> None:
        members = min(1 + int(self.optimizer.iterations.numpy()) // self._pool_every, self._pool[0].shape[0])
        member = int(self.context.rng.integers(members))
        self.opponent.network.set_weights([np.asarray(selves.value[member]) for selves in self._pool])

    def _join_pool(self, generation: int) -> None:
        for variable, weight in zip(self._pool, self.policy.network.get_weights(), strict=True):
            selves = np.array(variable.numpy())
            selves[generation % len(selves)] = weight
            variable.assign(selves)
