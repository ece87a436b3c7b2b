"""What the agents share that learn continuous actions from replay."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..core.errors import UserError
from ..core.records import Arrays, Count, Fraction, Natural, NonNegative, Part, Size, Task
from ..core.schedules import Position
from .actions import bounded_scale
from .base import Agent, AgentSettings, Context
from .compiled import Tensors
from .critics import slow_copy
from .policies import run_network
from .uniform_replay import UniformReplay


class OffPolicySettings(AgentSettings, frozen=True):
    """Periods count environment steps, summed over the batch of environments."""

    n_steps: Size = 1
    batch_size: Size = 128
    update_every: Count = 32
    updates: Size = 32
    learning_starts: Natural = 5_000
    replay_size: Count = 1_000_000
    target_rate: Fraction = 0.01


class DeterministicSettings(OffPolicySettings, frozen=True):
    noise: NonNegative = 0.2
    noise_persistence: Fraction = 0.0


def state_vector(task: Task, user: str) -> Part:
    """The observation's only part, for a `user` that models how it changes."""
    part = task.parts[0]
    if len(task.parts) > 1 or part.is_image or part.working_dtype != "float32":
        raise UserError(
            f"{user} models the dynamics, and needs observations that are one Box of numbers and no image, not "
            f"{task}. Flatten them in a wrapper, or do without the model."
        )
    return part


class OffPolicy(Agent):
    """Every `update_every` steps, one compiled call makes `updates` steps of `_update`."""

    off_policy = True

    settings: OffPolicySettings
    replay: UniformReplay

    def __init__(self, context: Context, settings: OffPolicySettings, notes: Sequence[str] = ()) -> None:
        super().__init__(context, settings)
        self.scale = bounded_scale(context.task)
        sizes = context.num_envs, settings.replay_size, settings.n_steps
        self.replay = UniformReplay(context.task, *sizes, settings.discount, context.rng, notes)
        self.act = self.compiler.compile(partial(run_network, self.policy.network))
        self.update = self.compiler.compile(partial(self.compiler.repeat, self._update))

    def learn(self, position: Position) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for _ in range(self.rounds_due(position, self.settings.update_every, self.settings.learning_starts)):
            metrics = self._round(position)
        return metrics

    def _round(self, position: Position) -> dict[str, float]:
        return self._learn_from(self.replay.sample(self.settings.updates, self.settings.batch_size)[1], position)

    def _learn_from(self, batches: Arrays, position: Position) -> dict[str, float]:
        return self.fit_batches(lambda rated: self.update(self._prepare(rated)), batches, position)

    def _prepare(self, batches: Arrays) -> Arrays:
        """Adds what `_update` needs beside the transitions."""
        return batches

    @abstractmethod
    def _update(self, batch: Tensors) -> Tensors: ...

    def _normal(self, *rows: int) -> np.ndarray:
        """Noise for unit actions. Drawn here, it follows the seed on either backend, and through a resume."""
        return self.context.rng.standard_normal((*rows, self.scale.size), np.float32)

    def _random_actions(self) -> np.ndarray:
        return self.scale.from_unit(self.context.rng.uniform(-1, 1, (self.context.num_envs, self.scale.size)))


class Deterministic(OffPolicy):
    """A deterministic policy with its slow copy. It explores with white or Ornstein-Uhlenbeck noise."""

    settings: DeterministicSettings

    def __init__(self, context: Context, settings: DeterministicSettings) -> None:
        super().__init__(context, settings)
        self.online = self.policy.network
        self.target = slow_copy(self, self.online, self.make_policy(context.networks, context.task, settings).network)
        self.optimizer = self.optimizer_for(self.online.trainable_variables)
        self._noise = self._normal(context.num_envs)

    def start_from(self, weights: list[np.ndarray]) -> None:
        super().start_from(weights)
        self.target.set_weights(weights)

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        if position.steps < self.settings.learning_starts:
            return self._random_actions()
        kept = self.settings.noise_persistence
        self._noise = kept * self._noise + math.sqrt(1 - kept**2) * self._normal(len(self._noise))
        return self._noisy_actions(observation, self._noise)

    def _noisy_actions(self, observation: Arrays, noise: np.ndarray) -> np.ndarray:
        return self.scale.from_unit((self.act(observation)["mean"] + self.settings.noise * noise).clip(-1, 1))
