"""Guided policy search (Levine et al. 2016), in its mirror descent form (Montgomery and Levine 2016)."""

from functools import partial

import keras
import numpy as np
from keras import ops

from ..core.errors import UserError
from ..core.records import Arrays, Count, NonNegative, Positive, Size, Task, take
from ..core.schedules import Position
from ..environments.rounds import Plant
from ..networks import heads
from ..networks.convolutional import feature_points
from ..networks.encoders import Tensor
from ..networks.torsos import NetworkBuilder
from . import losses, lqr
from .actions import box_of
from .base import Context, penalties
from .compiled import Tensors
from .local_models import LocalLinearModels
from .policies import DeterministicPolicy, run_network
from .trajectories import TrajectoryAgent, TrajectorySettings, expand_along, padded, without_padding

# Updates in one compiled call, whose batches are all in memory at once.
UPDATES_A_CALL = 25
POLICY_NEIGHBOURS, POLICY_RIDGE = 10, 1e-2


class GpsSettings(TrajectorySettings, frozen=True):
    starts: Size = 5
    model_ridge: Positive = 1e-3
    max_kl: Positive = 1.0
    updates: Count = 500
    batch_size: Size = 128
    state_weight: NonNegative = 0.1


class Gps(TrajectoryAgent):
    """After each round, every episode in the window gets a controller, and the policy learns what they would do."""

    settings_type = GpsSettings
    fixed_starts, may_hide_state = False, True

    settings: GpsSettings

    def __init__(self, context: Context, settings: GpsSettings, plant: Plant) -> None:
        if settings.window < settings.starts:
            raise UserError(f"agent.window must hold a round's episodes: set it to {settings.starts} or more.")
        super().__init__(context, settings, plant, seen=context.task.parts)
        network = self.policy.network
        outputs = {"mean": network.output["mean"]}
        if plant.is_hidden and settings.state_weight and (points := feature_points(network)):
            reader = keras.layers.Dense(plant.size, dtype="float32")
            outputs["state"] = reader(ops.concatenate([layer.output for layer in points], axis=1))
            self.track(reader)
        self._pupil = keras.Model(network.input, outputs)
        self.optimizer = self.optimizer_for(self._pupil.trainable_variables)
        self.act = self.compiler.compile(partial(run_network, network))
        self.update = self.compiler.compile(partial(self.compiler.repeat, self._update))

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: GpsSettings) -> DeterministicPolicy:
        return DeterministicPolicy(networks, box_of(task), heads.bounded_action)

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        return self.scale.from_unit((self.act(self._seen(observation))["mean"] + self._noise()).clip(-1, 1))

    def learn(self, position: Position) -> dict[str, float]:
        if self.replay.finished is None:
            return {}
        self.replay.append(self.replay.finished)
        lessons, metrics = self.guide()
        settings, results = self.settings, {}
        for _ in range(0, settings.updates, UPDATES_A_CALL):
            calls = min(settings.updates, UPDATES_A_CALL)
            rows = self.context.rng.integers(len(lessons["target"]), size=(calls, settings.batch_size))
            results = self.fit_batches(self.update, take(lessons, rows), position)
        return results | metrics

    def guide(self) -> tuple[Arrays, dict[str, float]]:
        """For each step in the window: what the policy saw, its controller's action, and the weights of errors."""
        settings, held = self.settings, self.replay.held()
        episodes = without_padding(held)
        alive, states, actions = episodes["alive"], episodes["state"], episodes["action"].astype(np.float64)
        # One episode a call, with its padding, which keeps the shape fixed.
        seen, rows = self._seen(held), range(len(alive))
        means = np.stack([self.act({name: seen[name][row] for name in seen})["mean"] for row in rows])[held["alive"]]
        # By a fit, because a policy that sees pixels has no derivative in the state.
        lines = LocalLinearModels(states[alive], means[:, :0], means, POLICY_NEIGHBOURS, POLICY_RIDGE)
        policy = lqr.Controller(padded(means - actions[alive], alive), padded(lines.slopes(states[alive]), alive))
        expansion = expand_along(self._fitted_models(), states, actions, alive)
        bound = settings.max_kl * alive.sum(axis=1)
        controller, curvature = lqr.optimize_within(
            expansion, actions, settings.discount, policy, settings.noise, bound
        )
        # Each episode weighs the same, whatever penalty its bound took.
        typical = np.trace(curvature, axis1=2, axis2=3).mean(axis=1, where=alive) / self.scale.size
        lessons = {"target": actions + controller.shift, "precision": curvature / typical[:, None, None, None]}
        lessons["state"] = (states - states[alive].mean(axis=0)) / (states[alive].std(axis=0) + 1e-6)
        lessons = {name: array.astype(np.float32) for name, array in lessons.items()} | self._seen(episodes)
        kl = lqr.divergence(expansion.jacobian, controller, policy, settings.noise).sum() / alive.sum()
        return take(lessons, alive), {"policy/kl": float(kl)}

    def _seen(self, arrays: Arrays) -> Arrays:
        return {part.name: arrays[part.name] for part in self.context.task.parts}

    def _update(self, batch: Tensors) -> Tensors:
        def loss() -> tuple[Tensor, Tensors]:
            outputs = run_network(self._pupil, batch, training=True)
            total = ops.mean(losses.weighted_half_square(outputs["mean"] - batch["target"], batch["precision"]))
            metrics = {"loss/policy": total / self.settings.noise**2}
            total = metrics["loss/policy"] + penalties(self._pupil)
            if "state" in outputs:
                metrics["loss/state"] = ops.mean(ops.sum(losses.half_square(outputs["state"] - batch["state"]), axis=1))
                total += self.settings.state_weight * metrics["loss/state"]
            return total, metrics

        return self.compiler.descend(self.optimizer, loss, self._pupil.trainable_variables, batch["learning_rate"])
