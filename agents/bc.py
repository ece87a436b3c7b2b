"""Behaviour cloning (Pomerleau 1989): the policy under which the demonstrated actions are most likely."""

from functools import partial

import numpy as np
from keras import ops

from ..core.records import ACTION, MASK, Arrays, Size, Task, take
from ..core.schedules import Position
from ..networks.encoders import Tensor
from ..networks.optimizers import build_optimizer
from ..networks.torsos import NetworkBuilder
from .base import Agent, AgentSettings, Context, finite_means, penalties
from .compiled import Tensors
from .policies import StochasticPolicy, stochastic_policy
from .replay import NoReplay


class CloningSettings(AgentSettings, frozen=True):
    batch_size: Size = 128
    updates: Size = 32


class Cloning(Agent):
    """It has the policy of A2C, PPO and GAIL, so they can start from its weights. `learn` needs no steps."""

    settings_type = CloningSettings
    off_policy = True

    settings: CloningSettings
    policy: StochasticPolicy

    def __init__(self, context: Context, settings: CloningSettings) -> None:
        super().__init__(context, settings)
        self.replay = NoReplay()
        self._trainable = self.policy.network.trainable_variables
        self.optimizer = self.track(build_optimizer(context.optimizer, self._trainable))
        self._updates = self.compiler.compile(partial(self.compiler.repeat, self._step))

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: CloningSettings) -> StochasticPolicy:
        return stochastic_policy(networks, task)

    def study(self, demonstrations: Arrays) -> None:
        names = (*self.policy.network.input, MASK, ACTION)
        self._examples = {name: array for name, array in demonstrations.items() if name in names}

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        return self.decide(observation)["action"]

    def learn(self, position: Position) -> dict[str, float]:
        settings, rate = self.settings, self.context.optimizer.rate_at(position.fraction)
        rows = self.context.rng.integers(len(self._examples[ACTION]), size=(settings.updates, settings.batch_size))
        batches = take(self._examples, rows) | {"learning_rate": np.full(settings.updates, rate, np.float32)}
        return finite_means(self._updates(batches)) | {"schedule/learning_rate": rate}

    def _step(self, batch: Tensors) -> Tensors:
        def loss() -> tuple[Tensor, Tensors]:
            log_probability, entropy = self.policy.terms(self.policy.run(batch, training=True), batch[ACTION])
            metrics = {"loss/policy": -ops.mean(log_probability), "policy/entropy": ops.mean(entropy)}
            return metrics["loss/policy"] + penalties(self.policy.network), metrics

        return self.compiler.descend(self.optimizer, loss, self._trainable, batch["learning_rate"])
