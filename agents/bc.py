"""Behaviour cloning (Pomerleau 1989): the policy under which the demonstrated actions are most likely."""

from functools import partial

from keras import ops

from ..core.records import ACTION, MASK, Arrays, Size, Task, take
from ..core.schedules import Position
from ..networks.encoders import Tensor
from ..networks.torsos import NetworkBuilder
from .base import AgentSettings, Context, Offline, penalties
from .compiled import Tensors
from .policies import StochasticPolicy, stochastic_policy


class CloningSettings(AgentSettings, frozen=True):
    batch_size: Size = 128
    updates: Size = 32


class Cloning(Offline):
    """It has the policy of A2C, PPO and GAIL, so they can start from its weights. `learn` needs no steps."""

    settings_type = CloningSettings

    settings: CloningSettings
    policy: StochasticPolicy

    def __init__(self, context: Context, settings: CloningSettings) -> None:
        super().__init__(context, settings)
        self._trainable = self.policy.network.trainable_variables
        self.optimizer = self.optimizer_for(self._trainable)
        self._updates = self.compiler.compile(partial(self.compiler.repeat, self._step))

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: CloningSettings) -> StochasticPolicy:
        return stochastic_policy(networks, task)

    def study(self, demonstrations: Arrays) -> None:
        names = (*self.policy.network.input, MASK, ACTION)
        self._examples = {name: array for name, array in demonstrations.items() if name in names}

    def learn(self, position: Position) -> dict[str, float]:
        shape = self.settings.updates, self.settings.batch_size
        rows = self.context.rng.integers(len(self._examples[ACTION]), size=shape)
        return self.fit_batches(self._updates, take(self._examples, rows), position)

    def _step(self, batch: Tensors) -> Tensors:
        def loss() -> tuple[Tensor, Tensors]:
            log_probability, entropy = self.policy.terms(self.policy.run(batch, training=True), batch[ACTION])
            metrics = {"loss/policy": -ops.mean(log_probability), "policy/entropy": ops.mean(entropy)}
            return metrics["loss/policy"] + penalties(self.policy.network), metrics

        return self.compiler.descend(self.optimizer, loss, self._trainable, batch["learning_rate"])
