"""Gymnasium environments, stepped in turn in this process."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import gymnasium
import numpy as np

from ..core.errors import NotFinite, UserError
from ..core.quiet import silenced
from ..core.records import MASK, Arrays, BoxActions, DiscreteActions, Step, Task
from . import mujoco_guards
from .batch import EnvironmentBatch
from .snapshots import snapshot
from .spaces import stack_observations

Environment: TypeAlias = gymnasium.Env[Any, Any]
Factory: TypeAlias = Callable[[], Environment]


class GymnasiumBatch(EnvironmentBatch):
    def __init__(self, make: Factory, task: Task, size: int) -> None:
        self.size = size
        self._task = task
        self._environments = [make() for _ in range(size)]
        self._bounds = task.actions.bounds() if isinstance(task.actions, BoxActions) else None
        self._actions: Sequence[Any] = ()
        self._ranges = {part.name: part.discrete_bounds() for part in task.parts if part.sizes}
        self._no_lives = np.zeros(size, bool)

    def reset(self, seeds: Sequence[int]) -> Arrays:
        return self._start([env.reset(seed=seed) for env, seed in zip(self._environments, seeds, strict=True)])

    def send(self, actions: np.ndarray) -> None:
        if isinstance(self._task.actions, DiscreteActions):
            self._actions = actions.tolist()
        else:
            allowed = actions if self._bounds is None else actions.clip(*self._bounds)
            self._actions = list(allowed.astype(self._task.actions.dtype))

    def receive(self) -> Step:
        results = [env.step(action) for env, action in zip(self._environments, self._actions, strict=True)]
        observations, rewards, terminations, truncations, infos = zip(*results, strict=True)
        reward = np.array(rewards, np.float64).reshape(self.size)
        if not math.isfinite(reward.sum()):
            raise NotFinite("The environment gave a reward that is NaN or infinite.")
        terminated = np.array(terminations, bool).reshape(self.size)
        truncated = np.array(truncations, bool).reshape(self.size) & ~terminated
        ended = terminated | truncated
        # Copied before any reset, because an environment may write every observation into one array.
        observation = successor = self._stack(observations, infos, ended)
        rows = ended.nonzero()[0]
        if len(rows):
            observation = {name: array.copy() for name, array in successor.items()}
            for name, array in self._start([self._environments[row].reset() for row in rows]).items():
                observation[name][rows] = array
        return Step(reward, terminated, truncated, self._no_lives, successor, observation)

    def render(self) -> np.ndarray | None:
        environment = self._environments[0]
        if environment.render_mode != "rgb_array":
            return None
        with silenced():  # SDL complains of the screen and speakers that it does not need.
            picture: Any = mujoco_guards.render(environment)
        return None if picture is None else np.array(picture)

    def branch(self, copies: int) -> "GymnasiumBatch":
        clones = (snapshot(environment) for environment in self._environments for _ in range(copies))
        return GymnasiumBatch(clones.__next__, self._task, self.size * copies)

    def close(self) -> None:
        for environment in self._environments:
            environment.close()

    def _start(self, resets: list[tuple[Any, dict[str, Any]]]) -> Arrays:
        observations, infos = zip(*resets, strict=True)
        return self._stack(observations, infos, np.zeros(len(resets), bool))

    def _stack(self, observations: Sequence[Any], infos: Sequence[dict[str, Any]], ended: np.ndarray) -> Arrays:
        batch = stack_observations(self._task.parts, observations)
        for name, array in batch.items():
            if array.dtype == np.float32 and not np.isfinite(array).all():
                raise NotFinite(f"The environment gave a NaN or an infinity in {name}.")
        for name, (low, high) in self._ranges.items():
            # One-hot encoding would turn such a value into zeros. Nothing acts on an episode's last observation.
            if (outside := (batch[name] < low) | (batch[name] > high)).any() and outside[~ended].any():
                value = batch[name][~ended][outside[~ended].nonzero()[0][0]]
                raise UserError(f"{name} is {value}, but the observation space goes from {low} to {high}. Widen it.")
        if self._task.masked:
            batch[MASK] = np.array([self._mask(info, over) for info, over in zip(infos, ended, strict=True)])
        return batch

    def _mask(self, info: dict[str, Any], ended: bool) -> np.ndarray:
        count = self._task.action_count
        mask = np.asarray(info.get(MASK, ()), bool)
        if mask.shape == (count,) and mask.any():
            return mask
        if ended:
            return np.ones(count, bool)
        if mask.shape == (count,):
            raise UserError(
                f'info["{MASK}"] allows no action, but the episode goes on. It must allow at least one: end the '
                "episode there, or add an action that does nothing."
            )
        raise UserError(
            f'info["{MASK}"] must hold {count} flags, one for each action, after every reset and every step that '
            f"does not end the episode. The environment gave {info.get(MASK)!r}."
        )
