"""Deep deterministic policy gradient (Lillicrap et al. 2016), with TD3's changes (Fujimoto et al. 2018) as switches."""

from typing import Annotated

import msgspec
from keras import ops

from ..core.errors import UserError
from ..core.records import Arrays, NonNegative, Positive, Task, under_prefix
from ..networks import heads
from ..networks.encoders import Tensor
from ..networks.torsos import NetworkBuilder
from .actions import box_of
from .base import Context, penalties
from .compiled import Tensors
from .critics import Critic, follow, lowest
from .off_policy import Deterministic, DeterministicSettings
from .policies import DeterministicPolicy, run_network
from .replay import NEXT


class DdpgSettings(DeterministicSettings, frozen=True):
    actor_rate_share: Positive = 1.0
    twin: bool = False
    policy_delay: Annotated[int, msgspec.Meta(ge=1, le=16)] = 1
    target_noise: NonNegative = 0.0
    target_noise_clip: NonNegative = 0.5


class Ddpg(Deterministic):
    settings_type = DdpgSettings

    settings: DdpgSettings

    def __init__(self, context: Context, settings: DdpgSettings) -> None:
        if settings.updates % settings.policy_delay:
            raise UserError(
                f"agent.updates must be a multiple of agent.policy_delay, which is {settings.policy_delay}."
            )
        super().__init__(context, settings)
        self.critic = Critic(self, self.scale.size, settings.twin)

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: DdpgSettings) -> DeterministicPolicy:
        return DeterministicPolicy(networks, box_of(task), heads.bounded_action)

    def _prepare(self, batches: Arrays) -> Arrays:
        settings = self.settings
        if settings.target_noise:
            noise = settings.target_noise * self._normal(settings.updates, settings.batch_size)
            batches["noise"] = noise.clip(-settings.target_noise_clip, settings.target_noise_clip)
        return {name: array.reshape(-1, settings.policy_delay, *array.shape[1:]) for name, array in batches.items()}

    def _update(self, batches: Tensors) -> Tensors:
        """`policy_delay` steps of the critic, then one of the actor and the targets."""
        for index in range(self.settings.policy_delay):
            batch = {name: tensor[index] for name, tensor in batches.items()}
            metrics = self.critic.fit(batch, self.scale.to_unit(batch["action"]), self._next_value(batch))

        def loss() -> tuple[Tensor, Tensors]:
            action = run_network(self.online, batch, training=True)["mean"]
            cost = -ops.mean(lowest(self.critic.networks[:1], batch, action))
            return cost + penalties(self.online), {"loss/policy": cost}

        rate = batch["learning_rate"] * self.settings.actor_rate_share
        metrics |= self.compiler.descend(self.optimizer, loss, self.online.trainable_variables, rate)
        follow(self.target, self.online, self.settings.target_rate)
        self.critic.follow(self.settings.target_rate)
        return metrics

    def _next_value(self, batch: Tensors) -> Tensor:
        successor = under_prefix(NEXT, batch)
        action = run_network(self.target, successor)["mean"]
        if self.settings.target_noise:
            action = ops.clip(action + batch["noise"], -1, 1)
        return self.critic.target_value(successor, action)
