"""Deep Q-learning (Mnih et al. 2015), with its later improvements as switches."""

from typing import Literal

import numpy as np
from keras import ops

from ..core.errors import NotFinite
from ..core.records import (
    MASK,
    Arrays,
    Count,
    DiscreteActions,
    Fraction,
    Natural,
    Positive,
    Size,
    Task,
    under_prefix,
)
from ..core.schedules import Position, linear
from ..networks.encoders import Tensor
from ..networks.torsos import NetworkBuilder
from . import losses
from .base import Agent, AgentSettings, Context, penalties, with_rate
from .compiled import Tensors
from .policies import GreedyPolicy, run_network, sample_softmax
from .prioritized_replay import PrioritizedReplay
from .replay import NEXT
from .uniform_replay import UniformReplay

GREEDY = -1


class DqnSettings(AgentSettings, frozen=True):
    """Periods count environment steps, summed over the batch of environments."""

    double: bool = True
    dueling: bool = True
    n_steps: Size = 5
    loss: Literal["huber", "squared"] = "huber"
    batch_size: Size = 128
    update_every: Count = 64
    updates: Size = 16
    target_update_every: Count = 1_000
    learning_starts: Natural = 1_000
    replay_size: Count = 100_000
    prioritized: bool = False
    priority_exponent: Fraction = 0.6
    importance_exponent: Fraction = 0.4
    exploration: Literal["epsilon", "softmax"] = "epsilon"
    exploration_fraction: Fraction = 0.1
    epsilon_start: Fraction = 1.0
    epsilon_end: Fraction = 0.02
    random_action_steps: Count = 1
    temperature_start: Positive = 1.0
    temperature_end: Positive = 0.05


class Dqn(Agent):
    settings_type = DqnSettings
    off_policy = True

    settings: DqnSettings
    policy: GreedyPolicy
    replay: UniformReplay

    def __init__(self, context: Context, settings: DqnSettings) -> None:
        super().__init__(context, settings)
        self.online = self.policy.network
        self.target = self.track(self.make_policy(context.networks, context.task, settings).network)
        self.optimizer = self.optimizer_for(self.online.trainable_variables)
        shape = context.task, context.num_envs, settings.replay_size, settings.n_steps, settings.discount
        if settings.prioritized:
            self.replay = PrioritizedReplay(*shape, context.rng, settings.priority_exponent)
        else:
            self.replay = UniformReplay(*shape, context.rng)
        self._held = np.full(context.num_envs, GREEDY)
        self.update = self.compiler.compile(lambda batches: self.compiler.repeat(self._update, batches))
        self._copy_to_target = self.compiler.compile(self._assign_target)
        self.target.set_weights(self.online.get_weights())

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: DqnSettings) -> GreedyPolicy:
        assert isinstance(task.actions, DiscreteActions)
        return GreedyPolicy(networks, task.actions, settings.dueling)

    def start_from(self, weights: list[np.ndarray]) -> None:
        super().start_from(weights)
        self.target.set_weights(weights)

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        rng, mask = self.context.rng, observation.get(MASK)
        outputs = self.decide(observation)
        q_values, noise = outputs["q_values"], self._noise(position)
        if self.settings.exploration == "softmax":
            return sample_softmax(q_values / noise, mask, rng) + self.policy.start
        # Each environment holds a random action, or none, and draws anew after `random_action_steps` on
        # average. That leaves the share of random steps at ε, but they travel further (Dabney et al. 2021).
        rows = np.arange(len(q_values))
        drawn = np.where(rng.random(len(rows)) < noise, sample_softmax(np.zeros_like(q_values), mask, rng), GREEDY)
        anew = rng.random(len(rows)) * self.settings.random_action_steps < 1
        if mask is not None:
            anew |= (self._held != GREEDY) & ~mask[rows, self._held]
        self._held = np.where(anew, drawn, self._held)
        return np.where(self._held == GREEDY, outputs["action"], self._held + self.policy.start)

    def learn(self, position: Position) -> dict[str, float]:
        settings = self.settings
        if self.rounds_due(position, settings.target_update_every, settings.learning_starts):
            self._copy_to_target({})
        metrics: dict[str, float] = {}
        for _ in range(self.rounds_due(position, settings.update_every, settings.learning_starts)):
            metrics = self._learn_from_replay(position)
        return metrics

    def _noise(self, position: Position) -> float:
        """ε, or the softmax's temperature."""
        s = self.settings
        ends = (s.epsilon_start, s.epsilon_end)
        if s.exploration == "softmax":
            ends = (s.temperature_start, s.temperature_end)
        return linear(*ends, position.fraction, s.exploration_fraction)

    def _learn_from_replay(self, position: Position) -> dict[str, float]:
        settings, replay = self.settings, self.replay
        slots, batches = replay.sample(settings.updates, settings.batch_size)
        rate = self.context.optimizer.rate_at(position.fraction)
        if isinstance(replay, PrioritizedReplay):
            batches["weight"] = replay.weights(slots, linear(settings.importance_exponent, 1, position.fraction))
        results = self.update(with_rate(batches, rate))
        if not np.isfinite(results["error"]).all():
            raise NotFinite("The Q-values became NaN or infinite. Lower optimizer.learning_rate.")
        if isinstance(replay, PrioritizedReplay):
            replay.reprioritize(slots, results["error"])
        return {
            "loss/q": float(results["loss"].mean()),
            "value/q": float(results["value"].mean()),
            "schedule/learning_rate": rate,
            f"schedule/{'epsilon' if settings.exploration == 'epsilon' else 'temperature'}": self._noise(position),
        }

    def _update(self, batch: Tensors) -> Tensors:
        gradients, results = self.compiler.batch_gradients(self._loss, batch, self.online.trainable_variables)
        self.compiler.apply(self.optimizer, gradients, batch["learning_rate"])
        return results

    def _loss(self, batch: Tensors) -> tuple[Tensor, Tensors]:
        successor = under_prefix(NEXT, batch)
        q_t_value = run_network(self.target, successor)
        q_t_selector = run_network(self.online, successor) if self.settings.double else q_t_value
        q_tm1 = run_network(self.online, batch, training=True)
        a_tm1 = batch["action"] - self.policy.start
        error = losses.q_learning_error(
            q_tm1, a_tm1, batch["reward"], batch["discount"], q_t_value, q_t_selector, successor.get(MASK)
        )
        each = losses.huber(error) if self.settings.loss == "huber" else losses.half_square(error)
        mean = ops.mean(each * batch["weight"] if "weight" in batch else each)
        value = ops.mean(losses.pick(q_tm1, a_tm1))
        return mean + penalties(self.online), {"loss": mean, "error": error, "value": value}

    def _assign_target(self, _: Tensors) -> Tensors:
        for target, online in zip(self.target.weights, self.online.weights, strict=True):
            target.assign(online.value)
        return {}
