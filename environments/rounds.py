"""Environments as a controller sees them: a state of numbers, and episodes that all start together."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import gymnasium
import msgspec
import numpy as np

from ..core.errors import UserError
from ..core.records import Arrays, Part, Step
from .batch import EnvironmentBatch
from .gymnasium_batch import Environment, GymnasiumBatch
from .sources import Source

# The key in `info` of a state that only the controllers may see, and its name in a batch of observations.
INFO_STATE, HIDDEN_STATE = "state", 'info["state"]'
MAX_STATE = 512

# From batches of observations and actions to the next observations and the rewards.
Dynamics: TypeAlias = Callable[[np.ndarray, np.ndarray], tuple[Any, Any]]


@dataclass(frozen=True)
class Plant:
    # The parts of a batch of observations that make up the state.
    parts: tuple[Part, ...]
    horizon: int
    dynamics: Dynamics | None = None

    @property
    def size(self) -> int:
        return sum(math.prod(part.shape) for part in self.parts)

    @property
    def is_hidden(self) -> bool:
        return self.parts[0].name == HIDDEN_STATE

    def state(self, observation: Arrays) -> np.ndarray:
        return np.hstack([observation[part.name].reshape(-1, math.prod(part.shape)) for part in self.parts])


def examine(source: Source, horizon: int, may_hide: bool) -> Plant:
    """With `may_hide`, the state is the one in `info`, if there is one. Otherwise it is the observation."""
    with closing(source.make(draw=False)) as probe:
        info = probe.reset(seed=0)[1]
        dynamics = probe.get_wrapper_attr("dynamics") if probe.has_wrapper_attr("dynamics") else None
    parts = source.task.parts
    if may_hide and INFO_STATE in info:
        parts = (Part(HIDDEN_STATE, np.shape(info[INFO_STATE]), "float32", (1, INFO_STATE)),)
    elif any(part.is_image or not part.dtype.startswith("float") for part in parts):
        mend = 'Have the environment put one in info["state"]' if may_hide else 'Use gps, with a state in info["state"]'
        raise UserError(f"Controllers need a state of real numbers, and {source.name} has {source.task}. {mend}.")
    plant = Plant(parts, min(horizon, source.time_limit or horizon), dynamics if callable(dynamics) else None)
    if not 0 < plant.size <= MAX_STATE:
        raise UserError(f"Controllers take a state of 1 to {MAX_STATE} numbers, and {source.name} has {plant.size}.")
    return plant


class _WithInfo(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Observes the pair of the observation and the info."""

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        return (observation, info), info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return (observation, info), reward, terminated, truncated, info


class Rounds(EnvironmentBatch):
    """A round is one episode in each environment. All are cut off, and start from the next `seeds`, in the same step.

    That step comes at the horizon, or once each has ended. One that ends sooner plays on until then.
    """

    def __init__(self, source: Source, plant: Plant, size: int, seeds: Iterator[Sequence[int]]) -> None:
        self.size, self._horizon, self._seeds = size, plant.horizon, seeds
        self._batch = _open_with_info(source, plant, size) if plant.is_hidden else source.open(size)

    def reset(self, seeds: Sequence[int]) -> Arrays:
        self._steps, self._ended = 0, np.zeros(self.size, bool)
        return self._batch.reset(seeds)

    def send(self, actions: np.ndarray) -> None:
        self._batch.send(actions)

    def receive(self) -> Step:
        step = self._batch.receive()
        self._steps, self._ended = self._steps + 1, self._ended | step.ended
        if self._steps < self._horizon and not self._ended.all():
            return step
        return replace(step, truncated=~step.terminated, observation=self.reset(next(self._seeds)))

    def close(self) -> None:
        self._batch.close()


def _open_with_info(source: Source, plant: Plant, size: int) -> EnvironmentBatch:
    def make() -> Environment:
        return _WithInfo(source.make(draw=False))

    seen = (msgspec.structs.replace(part, path=(0, *part.path)) for part in source.task.parts)
    return GymnasiumBatch(make, msgspec.structs.replace(source.task, parts=(*seen, *plant.parts)), size)
