"""Iterative LQG under action bounds (Todorov and Li 2005; Tassa et al. 2014), on known or fitted dynamics."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import keras
import numpy as np
from keras import ops

from ..core.errors import UserError
from ..core.records import STATE, Arrays, Fraction, NonNegative, Positive, Size, Task
from ..core.schedules import Position, linear
from ..core.user_module import describe_failure
from ..environments.rounds import Plant
from ..networks.encoders import encode_vector, make_inputs
from ..networks.plans import Plans
from ..networks.torsos import NetworkBuilder
from . import lqr
from .actions import ActionScale, box_of
from .base import UNCHANGED, Context
from .compiled import Tensors
from .differences import differentiate
from .policies import Policy, run_network
from .trajectories import TrajectoryAgent, TrajectorySettings, expand_along, without_padding

# What a trial does to its start's damping.
AFTER_SUCCESS, AFTER_FAILURE = 0.4, 6.0
# A trial that is worse by no more than rounding succeeds, so that the gains go on to their limit.
ROUNDING = 1e-5
NO_PLAN = 1e30


class IlqgSettings(TrajectorySettings, frozen=True):
    discount: Fraction = 1.0
    noise: Positive = 0.3
    dynamics: Literal["auto", "known", "fitted"] = "auto"
    trials: Size = 3
    first_reach: Size = 15
    growing_fraction: Fraction = 0.8
    detour: NonNegative = 1.0


class PlanPolicy(Policy):
    """Its STATE is the step of the plans that is due."""

    state_size = 1

    def __init__(self, task: Task, settings: IlqgSettings) -> None:
        self.scale = ActionScale(box_of(task))
        inputs = make_inputs(task.parts) | {STATE: keras.Input((1,), name=STATE)}
        state = ops.concatenate([encode_vector(part, inputs[part.name], False) for part in task.parts], axis=1)
        self.plans = Plans(settings.starts, settings.horizon, state.shape[1], self.scale.size, settings.detour)
        self.network = keras.Model(inputs, self.plans(state, inputs[STATE]))

    def __call__(self, inputs: Tensors) -> Tensors:
        rows = ops.shape(next(iter(inputs.values())))[0]
        action, due = run_network(self.network, {STATE: ops.zeros((rows, 1))} | inputs)
        return {"action": self.scale.within_bounds(action), STATE: due}


class Ilqg(TrajectoryAgent):
    """Each start has a plan: the best episode so far, with the gains that played it.

    A round is a trial of the controllers that the backward pass proposes, or else a probe: the plans with noise.
    """

    settings_type = IlqgSettings
    fixed_starts, may_hide_state = True, False

    settings: IlqgSettings
    policy: PlanPolicy

    def __init__(self, context: Context, settings: IlqgSettings, plant: Plant) -> None:
        super().__init__(context, settings, plant, seen=())
        if settings.dynamics == "known" and plant.dynamics is None:
            raise UserError("The environment has no method `dynamics`. Give it one, or set agent.dynamics=fitted.")
        altered = settings.clip_rewards or context.rewards != UNCHANGED
        if settings.dynamics == "known" and altered:
            raise UserError(
                "Known dynamics bring their own reward, and this run changes it. Set agent.dynamics=fitted."
            )
        self._known = settings.dynamics != "fitted" and plant.dynamics is not None and not altered
        if self._known:
            if len(plant.parts) > 1:
                raise UserError("Known dynamics need observations that are one Box. Set agent.dynamics=fitted.")
            self._predict(np.zeros((2, plant.size)), np.zeros((2, self.scale.size)), finite=False)
        self._costs = keras.Variable(
            np.full((settings.starts, plant.horizon), NO_PLAN), dtype="float32", trainable=False
        )
        self._damping = keras.Variable(np.ones(settings.starts), dtype="float32", trainable=False)
        self._rounds = keras.Variable(0, dtype="int32", trainable=False)
        self.variables += [self._costs, self._damping, self._rounds]

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: IlqgSettings) -> PlanPolicy:
        return PlanPolicy(task, settings)

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        step = self.replay.steps
        if step == 0:
            self._begin_round(position)
        states, actions, gains = (self._playing[name][:, step] for name in ("states", "actions", "gains"))
        action = actions + np.matvec(gains, self.plant.state(observation) - states)
        return self.scale.from_unit((action + self._noise() if self._probing else action).clip(-1, 1))

    def learn(self, position: Position) -> dict[str, float]:
        if (episodes := self.replay.finished) is None:
            return {}
        self._rounds.assign_add(1)
        if self._probing:
            self.replay.append(episodes)
            return {}
        weights = self.settings.discount ** np.arange(self._reach)
        tried, planned = (costs[:, : self._reach] @ weights for costs in (episodes["cost"], self._costs.numpy()))
        better = tried <= planned + ROUNDING * np.abs(planned)
        self._adopt(episodes, better)
        self._costs.assign(np.where(better[:, None], episodes["cost"], self._costs.numpy()))
        damping = self._damping.numpy() * np.where(better, AFTER_SUCCESS, AFTER_FAILURE)
        self._damping.assign(damping.clip(lqr.LEAST_PENALTY, lqr.GREATEST_PENALTY))
        metrics = {"value/plans": -self._costs.numpy().sum(axis=1).mean(), "schedule/damping": np.median(damping)}
        return {name: float(value) for name, value in (metrics | {"policy/trials_kept": better.mean()}).items()}

    def plans(self) -> Arrays:
        """Copies, as long as the horizon."""
        points = self.policy.plans.points
        return {name: np.array(weight.numpy()[:, : self.plant.horizon], np.float64) for name, weight in points.items()}

    def episodes(self) -> list[Arrays]:
        """The plans that exist, with their actions as the environment takes them."""
        plans = self.plans()
        return [
            {"state": states[alive], "action": self.scale.from_unit(actions[alive])}
            for states, actions, alive in zip(plans["states"], plans["actions"], plans["alive"] > 0, strict=True)
            if alive.any()
        ]

    def _begin_round(self, position: Position) -> None:
        # Over a long horizon at once, a change early on scrambles all that follows, and so is never made.
        horizon, first = self.plant.horizon, min(self.plant.horizon, self.settings.first_reach)
        self._reach = math.ceil(linear(first, horizon, position.fraction, self.settings.growing_fraction))
        due = int(self._rounds.numpy()) % (self.settings.trials + 1) == 0
        self._probing = not self._known and (due or self.replay.count == self.replay.oldest)
        self._playing = self.plans()
        # The first trial plays the plans as they are: zeros, or those of --init.
        if self._probing or (self._costs.numpy() == np.float32(NO_PLAN)).any():
            return
        plans = {name: array[:, : self._reach] for name, array in self._playing.items()}
        plans = without_padding(plans | {"alive": plans["alive"] > 0})
        expansion = expand_along(self._models(), plans["states"], plans["actions"], plans["alive"])
        anchor = lqr.Controller(np.zeros_like(plans["actions"]), plans["gains"])
        damping = self._damping.numpy().astype(np.float64)
        controller, _ = lqr.optimize(expansion, plans["actions"], self.settings.discount, anchor, damping)
        plans["actions"] += controller.shift
        plans["gains"][:] = controller.gain

    def _models(self) -> Callable[[np.ndarray, np.ndarray], lqr.Expansion]:
        return partial(differentiate, self._predict) if self._known else self._fitted_models()

    def _predict(self, states: np.ndarray, actions: np.ndarray, finite: bool = True) -> tuple[np.ndarray, np.ndarray]:
        assert self.plant.dynamics is not None
        observations, count = states.reshape(-1, *self.plant.parts[0].shape), len(states)
        actions = (actions * self.scale.radius + self.scale.centre).reshape(-1, *self.scale.shape)
        try:
            with np.errstate(all="ignore"):
                successors, rewards = (np.asarray(each, float) for each in self.plant.dynamics(observations, actions))
        except Exception as error:
            raise UserError(f"The environment's `dynamics` failed on a batch: {describe_failure(error)}") from error
        if successors.shape != observations.shape or rewards.shape != (count,):
            raise UserError(
                f"`dynamics` must return the next observations, of shape {observations.shape}, and rewards of shape "
                f"{(count,)}. It returned {successors.shape} and {rewards.shape}."
            )
        if finite and not (np.isfinite(successors).all() and np.isfinite(rewards).all()):
            raise UserError("`dynamics` gave a NaN or an infinity. It must be finite near the states of an episode.")
        return successors.reshape(count, -1), -rewards

    def _adopt(self, episodes: Arrays, better: np.ndarray) -> None:
        layer, alive = self.policy.plans, episodes["alive"]
        gains = self._playing["gains"] * alive[..., None, None]
        played = {"states": episodes["state"], "actions": episodes["action"], "gains": gains, "alive": alive}
        points = {name: np.array(weight.numpy()) for name, weight in layer.points.items()}
        for name, weight in layer.points.items():
            points[name][better, : self.plant.horizon] = played[name][better]
            weight.assign(points[name])
        layer.spread.assign(points["states"][points["alive"] > 0].std(axis=0) + 1e-3)
