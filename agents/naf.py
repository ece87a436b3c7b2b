"""Q-learning with normalised advantage functions, and imagination rollouts (Gu et al. 2016)."""

from collections import deque
from typing import Annotated

import msgspec
import numpy as np
from keras import ops

from ..core.records import Arrays, Count, Size, Task, concatenate, take, under_prefix
from ..core.schedules import Position
from ..networks import heads
from ..networks.encoders import Tensor
from ..networks.torsos import NetworkBuilder
from . import losses
from .actions import box_of
from .base import Context, penalties
from .compiled import Tensors
from .critics import follow
from .local_models import LocalLinearModels
from .off_policy import Deterministic, DeterministicSettings, state_vector
from .policies import DeterministicPolicy, run_network
from .replay import NEXT

# Imagined transitions are kept for this many rounds of updates.
IMAGINED_ROUNDS = 32


class NafSettings(DeterministicSettings, frozen=True):
    imagination_steps: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 0
    imagination_rounds: Size = 2
    imagination_lasts: Count = 10_000
    model_window: Count = 5_000
    model_neighbours: Size = 5


class Naf(Deterministic):
    settings_type = NafSettings

    settings: NafSettings

    def __init__(self, context: Context, settings: NafSettings) -> None:
        super().__init__(context, settings)
        if settings.imagination_steps:
            state_vector(context.task, "Imagination")
        self._imagined: deque[Arrays] = deque(maxlen=IMAGINED_ROUNDS)

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: NafSettings) -> DeterministicPolicy:
        return DeterministicPolicy(networks, box_of(task), heads.normalized_advantage)

    def q_value(self, batch: Tensors, training: bool = False) -> Tensor:
        outputs = run_network(self.online, batch, training)
        action = self.scale.to_unit(batch["action"])
        return outputs["value"] + losses.quadratic_advantage(outputs["mean"], outputs["factor"], action)

    def imagine(self) -> Arrays:
        """Rollouts of the exploring policy under the models, from recent states: one for each real step of a round."""
        settings, (part,) = self.settings, self.context.task.parts
        recent = self.replay.newest(max(settings.model_window, 4 * self.context.num_envs))
        states, successors = (recent[name].reshape(len(recent[name]), -1) for name in (part.name, NEXT + part.name))
        outcomes = np.column_stack([successors - states, recent["reward"], recent["discount"]])
        models = LocalLinearModels(
            states, self.scale.array_to_unit(recent["action"]), outcomes, settings.model_neighbours
        )
        state = states[self.context.rng.integers(len(states), size=settings.update_every)]
        low, high = states.min(axis=0), states.max(axis=0)
        going, steps = np.ones(len(state), bool), []
        for _ in range(settings.imagination_steps):
            observation = {part.name: state.reshape(-1, *part.shape)}
            action = self._noisy_actions(observation, self._normal(len(state)))
            outcome = models.predict(state, self.scale.array_to_unit(action)).astype(np.float32)
            state = state + outcome[:, :-2]
            # Beyond the states that were seen, neither the models nor V can be trusted.
            going = going & ((state >= low) & (state <= high)).all(axis=1)
            step = observation | {NEXT + part.name: state.reshape(-1, *part.shape), "action": action}
            steps.append(take(step | {"reward": outcome[:, -2], "discount": outcome[:, -1]}, going))
            # A rollout stops where its episode is more likely to have ended than not.
            going = going & (outcome[:, -1] >= settings.discount / 2)
        return concatenate(steps)

    def _round(self, position: Position) -> dict[str, float]:
        settings, metrics = self.settings, {}
        if settings.imagination_steps and position.steps < settings.learning_starts + settings.imagination_lasts:
            self._imagined.append(self.imagine())
            imagined = concatenate(list(self._imagined))
            for _ in range(settings.imagination_rounds if len(imagined["reward"]) else 0):
                rows = self.context.rng.integers(len(imagined["reward"]), size=(settings.updates, settings.batch_size))
                metrics["loss/imagined"] = self._learn_from(take(imagined, rows), position)["loss/q"]
        return metrics | super()._round(position)

    def _update(self, batch: Tensors) -> Tensors:
        target = batch["reward"] + batch["discount"] * run_network(self.target, under_prefix(NEXT, batch))["value"]

        def loss() -> tuple[Tensor, Tensors]:
            q_value = self.q_value(batch, training=True)
            error = ops.mean(losses.half_square(target - q_value))
            return error + penalties(self.online), {"loss/q": error, "value/q": ops.mean(q_value)}

        metrics = self.compiler.descend(self.optimizer, loss, self.online.trainable_variables, batch["learning_rate"])
        follow(self.target, self.online, self.settings.target_rate)
        return metrics
