"""The fixed features of a linear method: a table, a grid, a tile coding, or the user's own."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from types import ModuleType
from typing import Annotated, Any, TypeAlias

import keras
import msgspec
import numpy as np
from keras import ops

from ..core.errors import NotFinite, UserError
from ..core.records import Arrays, Finite, Settings, Task
from ..core.user_module import describe_failure
from ..networks.encoders import Tensor, make_inputs
from .compiled import Tensors, make_compiler

# An element of a Box of whole numbers counts as discrete if it has at most so many values.
MAX_WHOLE_VALUES = 64

# From a batch of observations, or a dict of them by input name, to [batch, features]. It is traced.
UserFeatures: TypeAlias = Callable[[Any], Any]
# For each row: the numbers of the features that are not 0, in int32, and their values, in float32.
Active: TypeAlias = tuple[np.ndarray, np.ndarray]


class FeatureSettings(Settings, frozen=True):
    bins: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 8
    tilings: Annotated[int, msgspec.Meta(ge=1, le=256)] = 16
    # For each element that is not Discrete. A run fills them in from the environment.
    low: tuple[Finite, ...] | None = None
    high: tuple[Finite, ...] | None = None
    table_bits: Annotated[int, msgspec.Meta(ge=4, le=26)] = 20


class Features(ABC):
    count: int
    # How many are 1 in every state, where the others are 0.
    ones: int | None = None

    @abstractmethod
    def active(self, observation: Arrays) -> Active: ...

    @abstractmethod
    def times(self, inputs: Tensors, weights: Tensor) -> Tensor:
        """φ(observation) × weights, in a graph."""


class Constant(Features):
    """One feature that is always 1."""

    count = ones = 1

    def active(self, observation: Arrays) -> Active:
        rows = len(next(iter(observation.values())))
        return np.zeros((rows, 1), np.int32), np.ones((rows, 1), np.float32)

    def times(self, inputs: Tensors, weights: Tensor) -> Tensor:
        return ops.repeat(weights, ops.shape(next(iter(inputs.values())))[0], axis=0)


def element_ranges(task: Task, settings: FeatureSettings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each element of the observation: its least and greatest value, and whether it is a whole number."""
    given, elements = zip(settings.low or (), settings.high or (), strict=True), []
    for part in task.parts:
        ranges: list[tuple[float, float]] = [
            (first, first + size - 1) for first, size in zip(part.starts, part.sizes, strict=True)
        ]
        ranges = ranges or list(itertools.islice(given, math.prod(part.shape)))
        elements += [(*each, not part.dtype.startswith("float")) for each in ranges]
    low, high, whole = np.array(elements, float).T
    return low, high, whole > 0


class Tiles(Features):
    """Each tiling is a grid over all elements of the observation. A discrete element has a cell for each value.

    So discrete observations get a table, and one tiling is a plain grid.
    """

    def __init__(self, task: Task, settings: FeatureSettings) -> None:
        self._parts = task.parts
        low, high, whole = element_ranges(task, settings)
        exact = np.concatenate([np.full(math.prod(part.shape), bool(part.sizes)) for part in task.parts])
        exact |= whole & (high - low < MAX_WHOLE_VALUES)
        tilings = self.ones = 1 if exact.all() else settings.tilings
        self._low, self._high = low.astype(np.float32), high.astype(np.float32)
        # Just short of `bins`, so that the upper bound falls in the last cell.
        self._scale = np.where(exact, 1, settings.bins * (1 - 1e-5) / np.maximum(high - low, 1e-12)).astype(np.float32)
        # Shifts in the ratio 1 : 3 : 5 … keep the tilings off a diagonal (Sutton and Barto 2018, section 9.5.4).
        shifts = np.outer(np.arange(tilings), 2 * np.arange(len(exact)) + 1) % tilings / tilings
        self._shifts = (shifts * ~exact).astype(np.float32)
        cells = [tilings, *np.where(exact, high - low + 1, settings.bins + (tilings > 1)).astype(int).tolist()]
        self.count = min(math.prod(cells), 2**settings.table_bits)
        if self.count == math.prod(cells):
            strides = np.array([math.prod(cells[index + 1 :]) for index in range(len(cells))], np.int32)
        else:
            # Tiles share weights by a hash. A sum that overflows is still right modulo a power of two.
            strides = (np.random.RandomState(0).randint(self.count // 2, size=len(cells)) * 2 + 1).astype(np.int32)
        self._bases, self._strides = np.arange(tilings, dtype=np.int32) * strides[0], strides[1:]

    def active(self, observation: Arrays) -> Active:
        tiles = self._tiles(np, np.asarray, observation).astype(np.int32)
        return tiles, np.ones(tiles.shape, np.float32)

    def times(self, inputs: Tensors, weights: Tensor) -> Tensor:
        return ops.sum(ops.take(weights, self._tiles(ops, ops.cast, inputs), axis=0), axis=1)

    def _tiles(self, xp: ModuleType, cast: Callable[[Any, str], Any], inputs: Tensors) -> Tensor:
        """[batch, tilings], by NumPy or by Keras."""
        flat = [cast(xp.reshape(inputs[part.name], (-1, 1, math.prod(part.shape))), "float32") for part in self._parts]
        inside = xp.minimum(xp.maximum(xp.concatenate(flat, axis=2), self._low), self._high)
        cells = cast((inside - self._low) * self._scale + self._shifts, "int32")
        return (xp.sum(cells * self._strides, axis=2) + self._bases) % self.count


class Traced(Features):
    def __init__(self, task: Task, function: UserFeatures, name: str) -> None:
        """`name` is the function's in the user's module."""
        self._parts, self._function, self._name = task.parts, function, name
        self._compiled = make_compiler([], xla=False).compile(lambda inputs: {"features": self.of(inputs)})
        first = task.first_values()
        rows = {p.name: np.full((2, *p.shape), first.get(p.name, 0), p.working_dtype) for p in task.parts}
        try:
            shape = self._compiled(rows)["features"].shape
        except Exception as error:
            raise UserError(
                f"{name} failed: {describe_failure(error)}. It takes a batch as a tensor, so write it with keras.ops."
            ) from error
        if len(shape) != 2 or shape[0] != 2 or not shape[1]:
            raise UserError(f"{name} must return [batch, features], but gave the shape {shape} for a batch of 2.")
        self.count = shape[1]

    def of(self, inputs: Tensors) -> Tensor:
        given = {part.name: inputs[part.name] for part in self._parts}
        return ops.cast(self._function(given if len(given) > 1 else given[self._parts[0].name]), "float32")

    def active(self, observation: Arrays) -> Active:
        values = self._compiled({part.name: observation[part.name] for part in self._parts})["features"]
        if not np.isfinite(values).all():
            raise NotFinite(f"{self._name} gave a NaN or an infinity.")
        return np.tile(self._numbers, (len(values), 1)), np.array(values)

    def times(self, inputs: Tensors, weights: Tensor) -> Tensor:
        return ops.matmul(self.of(inputs), weights)

    @cached_property
    def _numbers(self) -> np.ndarray:
        return np.arange(self.count, dtype=np.int32)


class Linear(keras.layers.Layer):
    def __init__(self, features: Features, outputs: int) -> None:
        super().__init__(autocast=False)
        self.features = features
        self.kernel = self.add_weight(shape=(features.count, outputs), initializer="zeros", name="kernel")

    def call(self, inputs: Tensors) -> Tensor:
        return self.features.times(inputs, self.kernel)

    def compute_output_spec(self, inputs: Tensors) -> Tensor:
        return keras.KerasTensor((None, self.kernel.shape[1]))


def linear_network(task: Task, features: Features, outputs: int) -> keras.Model:
    """Its one weight is [features, outputs]."""
    inputs = make_inputs(task.parts)
    return keras.Model(inputs, Linear(features, outputs)(inputs))
