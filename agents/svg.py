"""Stochastic value gradients (Heess et al. 2015): SVG(0), and SVG(1) with experience replay."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from keras import ops

from ..core.errors import UserError
from ..core.records import ACTION, Arrays, Positive, Step, Task, under_prefix
from ..core.schedules import Position
from ..networks import heads
from ..networks.encoders import Tensor, running_scale
from ..networks.torsos import NetworkBuilder
from . import losses
from .actions import box_of
from .base import Agent, Context, penalties
from .compiled import Tensors
from .critics import Critic
from .off_policy import OffPolicy, OffPolicySettings, state_vector
from .policies import GaussianPolicy, run_network
from .replay import NEXT

# Of each stored action, under the policy that took it.
LOG_DENSITY = "log_density"


class SvgSettings(OffPolicySettings, frozen=True):
    model_steps: Literal[0, 1] = 0
    actor_rate_share: Positive = 1.0
    least_deviation: Positive = 0.3
    max_importance: Positive = 5.0


class Dynamics:
    """Predicts the change of the observation, and the reward."""

    def __init__(self, agent: Agent, action_size: int) -> None:
        context, self._compiler = agent.context, agent.compiler
        self._part = state_vector(context.task, "SVG(1)")
        self._size = math.prod(self._part.shape)
        self.network = agent.track(context.networks.build(partial(heads.vector, size=self._size + 1), action_size))
        self._scale = agent.track(running_scale(memory=10_000, shape=(self._size + 1,)))
        self._optimizer = agent.optimizer_for(self.network.trainable_variables)

    def fit(self, batch: Tensors, action: Tensor) -> Tensors:
        change = ops.reshape(batch[NEXT + self._part.name] - batch[self._part.name], (-1, self._size))
        outcome = ops.concatenate([change, ops.expand_dims(batch["reward"], 1)], axis=1)
        self._scale.observe(outcome)

        def loss() -> tuple[Tensor, Tensors]:
            predicted = run_network(self.network, batch | {ACTION: action}, training=True)
            error = ops.mean(losses.half_square(self._scale(outcome) - predicted))
            return error + penalties(self.network), {"loss/model": error}

        return self._compiler.descend(self._optimizer, loss, self.network.trainable_variables, batch["learning_rate"])

    def replay(self, batch: Tensors, action: Tensor) -> tuple[Tensor, Tensors]:
        """The reward and successor that were seen, with the model's gradients: its error is taken as the noise ξ."""
        predicted = self._scale.undo(run_network(self.network, batch | {ACTION: action}))
        slope = predicted - ops.stop_gradient(predicted)
        successor = batch[NEXT + self._part.name] + ops.reshape(slope[:, :-1], (-1, *self._part.shape))
        return batch["reward"] + slope[:, -1], {self._part.name: successor}


class Svg(OffPolicy):
    """The action is μ(s) + σ η. The critic is Q in SVG(0), and V in SVG(1)."""

    settings_type = SvgSettings

    settings: SvgSettings
    policy: GaussianPolicy

    def __init__(self, context: Context, settings: SvgSettings) -> None:
        if settings.model_steps and settings.n_steps > 1:
            raise UserError("SVG(1) models single steps. Set agent.n_steps=1.")
        super().__init__(context, settings, notes=[LOG_DENSITY])
        self.optimizer = self.optimizer_for(self.policy.network.trainable_variables)
        self.dynamics = Dynamics(self, self.scale.size) if settings.model_steps else None
        self.critic = Critic(self, 0 if settings.model_steps else self.scale.size)
        self._log_density = np.zeros(context.num_envs)

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: SvgSettings) -> GaussianPolicy:
        return GaussianPolicy(networks, box_of(task), bounded=True, least_deviation=settings.least_deviation)

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        outputs = self.act(observation)
        noise = self._normal(len(outputs["mean"]))
        self._log_density = -(0.5 * (noise**2 + math.log(2 * math.pi)) + outputs["log_deviation"]).sum(axis=1)
        return self.scale.from_unit(outputs["mean"] + np.exp(outputs["log_deviation"]) * noise)

    def _keep(self, action: np.ndarray, step: Step, terminal: np.ndarray) -> None:
        super()._keep(action, step, terminal)
        self.replay.note(LOG_DENSITY, self._log_density)

    def _prepare(self, batches: Arrays) -> Arrays:
        if self.dynamics is None:
            batches["noise"] = self._normal(self.settings.updates, 2, self.settings.batch_size)
        return batches

    def _update(self, batch: Tensors) -> Tensors:
        taken = self.scale.to_unit(batch["action"])
        metrics = (
            self._model_free(batch, taken) if self.dynamics is None else self._one_step(batch, taken, self.dynamics)
        )
        self.critic.follow(self.settings.target_rate)
        return metrics

    def _model_free(self, batch: Tensors, taken: Tensor) -> Tensors:
        """Algorithm 3."""
        successor = under_prefix(NEXT, batch)
        next_action = _reparameterized(self.policy.run(successor), batch["noise"][0])
        metrics = self.critic.fit(batch, _clipped(taken), self.critic.target_value(successor, _clipped(next_action)))
        return metrics | self._ascend(batch, batch["noise"][1], lambda action: self.critic.value(batch, action))

    def _one_step(self, batch: Tensors, taken: Tensor, dynamics: Dynamics) -> Tensors:
        """Algorithm 2."""
        outputs = self.policy.run(batch)
        log_weight = self.policy.terms(outputs, batch["action"])[0] - batch[LOG_DENSITY]
        weight = ops.exp(ops.minimum(log_weight, math.log(self.settings.max_importance)))
        metrics = dynamics.fit(batch, _clipped(taken))
        metrics |= self.critic.fit(batch, None, self.critic.target_value(under_prefix(NEXT, batch)), weight)

        def value(action: Tensor) -> Tensor:
            reward, successor = dynamics.replay(batch, action)
            return weight * (reward + batch["discount"] * self.critic.value(successor))

        inferred_noise = (taken - outputs["mean"]) * ops.exp(-outputs["log_deviation"])
        return metrics | self._ascend(batch, inferred_noise, value) | {"policy/importance": ops.mean(weight)}

    def _ascend(self, batch: Tensors, noise: Tensor, value: Callable[[Tensor], Tensor]) -> Tensors:
        network = self.policy.network

        def loss() -> tuple[Tensor, Tensors]:
            outputs = self.policy.run(batch, training=True)
            cost = -ops.mean(value(_clipped(_reparameterized(outputs, noise))))
            entropy = ops.mean(self.policy.terms(outputs, batch["action"])[1])
            return cost + penalties(network), {"loss/policy": cost, "policy/entropy": entropy}

        rate = batch["learning_rate"] * self.settings.actor_rate_share
        return self.compiler.descend(self.optimizer, loss, network.trainable_variables, rate)


def _reparameterized(outputs: Tensors, noise: Tensor) -> Tensor:
    return outputs["mean"] + ops.exp(outputs["log_deviation"]) * noise


def _clipped(action: Tensor) -> Tensor:
    """As the environment takes it."""
    return ops.clip(action, -1, 1)
