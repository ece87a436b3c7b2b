"""REINFORCE (Williams 1992), with or without a learned baseline."""

from collections.abc import Iterator

import keras
import numpy as np
from keras import ops

from ..core.errors import NotFinite
from ..core.records import Arrays, Count, NonNegative, Size, Task, numbered, take
from ..core.schedules import Position
from ..networks import heads
from ..networks.encoders import Tensor, running_scale
from ..networks.torsos import NetworkBuilder
from . import losses
from .base import Agent, AgentSettings, Context, penalties
from .compiled import Tensors
from .policies import StochasticPolicy, run_network, stochastic_policy
from .rollout import EpisodeRollout, discounted_returns


class ReinforceSettings(AgentSettings, frozen=True):
    baseline: bool = True
    episodes_per_update: Count = 16
    entropy_bonus: NonNegative = 0.0
    horizon: Count = 5_000
    chunk_size: Size = 512


class Reinforce(Agent):
    """One gradient step for each batch of episodes, summed over chunks so that shapes and memory are fixed."""

    settings_type = ReinforceSettings

    settings: ReinforceSettings
    policy: StochasticPolicy
    replay: EpisodeRollout

    def __init__(self, context: Context, settings: ReinforceSettings) -> None:
        super().__init__(context, settings)
        self.baseline = self.track(context.networks.build(heads.value)) if settings.baseline else None
        self._networks: list[keras.Model] = [n for n in (self.policy.network, self.baseline) if n is not None]
        self._trainable = [v for network in self._networks for v in network.trainable_variables]
        self.return_scale = self.track(running_scale(memory=100))
        self.optimizer = self.optimizer_for(self._trainable)
        self.replay = EpisodeRollout(context.task, context.num_envs, settings.horizon)
        self._act = self.compiler.compile(self.policy.run)
        self._values = self.compiler.compile(self._predict_values)
        self._gradients = self.compiler.compile(self._chunk_gradients)
        self._apply = self.compiler.compile(self._apply_gradients)

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: ReinforceSettings) -> StochasticPolicy:
        return stochastic_policy(networks, task)

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        return self.policy.sample(self._act(observation), self.context.rng)

    def learn(self, position: Position) -> dict[str, float]:
        if self.replay.episodes < self.settings.episodes_per_update:
            return {}
        rate = self.context.optimizer.rate_at(position.fraction)
        return self.update(*self.replay.drain(), rate) | {"schedule/learning_rate": rate}

    def returns_and_advantages(self, steps: Arrays, finals: Arrays) -> tuple[np.ndarray, np.ndarray]:
        tail = np.zeros(len(steps["reward"]), np.float32)
        if self.baseline is not None:
            # A time limit is not the end of the return.
            tail[steps["last"]] = self._value_of(finals)
            tail[steps["terminal"]] = 0
        stop = steps["last"] | steps["terminal"]
        returns = discounted_returns(steps["reward"], stop, tail, self.settings.discount)
        return returns, returns if self.baseline is None else returns - self._value_of(steps)

    def update(self, steps: Arrays, finals: Arrays, rate: float) -> dict[str, float]:
        returns, advantages = self.returns_and_advantages(steps, finals)
        size = float(np.sqrt(np.mean(np.square(advantages, dtype=np.float64)))) + 1e-8
        total: Arrays = {}
        for chunk in self._chunks(steps | {"return": returns, "advantage": advantages / size}):
            total = {name: total.get(name, 0) + part for name, part in self._gradients(chunk).items()}
        if not all(np.isfinite(part).all() for part in total.values()):
            raise NotFinite("The policy's gradient became NaN or infinite. Lower optimizer.learning_rate.")
        metrics = {name: float(total.pop(name)) for name in list(total) if not name.isdecimal()}
        self._apply(total | {"learning_rate": np.array(rate, np.float32)})
        return metrics | {"value/return": float(returns.mean())}

    def _chunks(self, arrays: Arrays) -> Iterator[Arrays]:
        """Even slices through the whole batch. Padding repeats real rows, with a `weight` of 0."""
        count, size = len(next(iter(arrays.values()))), self.settings.chunk_size
        chunks = -(-count // size)
        for first in range(chunks):
            rows = first + chunks * np.arange(size)
            yield take(arrays, rows % count) | {"weight": (rows < count).astype(np.float32) / count}

    def _value_of(self, arrays: Arrays) -> np.ndarray:
        observations = {part.name: arrays[part.name] for part in self.context.task.parts}
        values = np.stack([self._values(chunk)["value"] for chunk in self._chunks(observations)], axis=1)
        return values.ravel()[: len(next(iter(observations.values())))]

    def _predict_values(self, chunk: Tensors) -> Tensors:
        return {"value": self.return_scale.undo(run_network(self.baseline, chunk))}

    def _chunk_gradients(self, chunk: Tensors) -> Tensors:
        """The metrics by name, and the gradients by index."""
        self.return_scale.observe(chunk["return"])

        def loss() -> tuple[Tensor, Tensors]:
            log_probability, entropy = self.policy.terms(self.policy.run(chunk, training=True), chunk["action"])
            each = {"loss/policy": losses.policy_gradient_loss(log_probability, chunk["advantage"])}
            if self.baseline is not None:
                value = run_network(self.baseline, chunk, training=True)
                each["loss/baseline"] = losses.half_square(self.return_scale(chunk["return"]) - value)
            penalty = sum(penalties(network) for network in self._networks)
            total = sum(each.values()) - self.settings.entropy_bonus * entropy + penalty
            each["policy/entropy"] = entropy
            means = {name: ops.sum(term * chunk["weight"]) for name, term in each.items()}
            return ops.sum(total * chunk["weight"]), means

        gradients, means = self.compiler.gradients(loss, self._trainable)
        return means | numbered(gradients)

    def _apply_gradients(self, arrays: Tensors) -> Tensors:
        gradients = [arrays[str(index)] for index in range(len(self._trainable))]
        self.compiler.apply(self.optimizer, gradients, arrays["learning_rate"])
        return {}
