"""From an observation's raw parts to what a torso takes. All of it is inside the exported model."""

import math
from typing import Any, TypeAlias

import keras
import numpy as np
from keras import ops

from ..core.records import Part
from .whole_batch import on_whole_batch

Tensor: TypeAlias = Any


class Standardize(keras.layers.Layer):
    """Subtracts the mean and divides by the deviation of the batches that it has been trained on.

    After `memory` batches, old ones start to fade, so that the statistics follow the policy.
    """

    LIMIT = 10.0

    def __init__(self, memory: int = 10_000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.memory = memory

    def build(self, shape: tuple[int | None, ...]) -> None:
        self.mean = self.add_weight(shape=shape[1:], initializer="zeros", trainable=False, name="mean")
        self.variance = self.add_weight(shape=shape[1:], initializer="ones", trainable=False, name="variance")
        self.batches = self.add_weight(shape=(), initializer="zeros", trainable=False, name="batches")

    def call(self, values: Tensor, training: bool = False) -> Tensor:
        result = ops.clip((values - self.mean) / self._deviation(), -self.LIMIT, self.LIMIT)
        if training:
            on_whole_batch(self.observe, values)
        return result

    def undo(self, standardized: Tensor) -> Tensor:
        return standardized * self._deviation() + self.mean

    def observe(self, values: Tensor) -> None:
        batches = ops.minimum(self.batches + 1, self.memory)
        share = 1 / batches
        shift = ops.mean(values, axis=0) - self.mean
        kept = (1 - share) * (self.variance + share * ops.square(shift))
        self.variance.assign(kept + share * ops.var(values, axis=0))
        self.mean.assign(self.mean + share * shift)
        self.batches.assign(batches)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def _deviation(self) -> Tensor:
        # The floor keeps rounding errors in a constant feature from being blown up.
        return ops.sqrt(self.variance + 1e-10 + 1e-8 * ops.square(self.mean))


def running_scale(memory: int, shape: tuple[int, ...] = ()) -> Standardize:
    """For a network's targets. It learns them standardised, so that one learning rate suits any scale."""
    layer = Standardize(memory, dtype="float32")
    layer.build((None, *shape))
    return layer


def make_inputs(parts: tuple[Part, ...]) -> dict[str, Tensor]:
    return {part.name: keras.Input(part.shape, dtype=part.working_dtype, name=part.name) for part in parts}


def encode_vector(part: Part, values: Tensor, standardize: bool) -> Tensor:
    """[batch, features] in float32: one-hot for discrete values, and flat for the rest."""
    flat = ops.reshape(values, (-1, math.prod(part.shape)))
    if part.sizes:
        element = np.repeat(np.arange(len(part.sizes)), part.sizes).astype(np.int32)
        value = np.concatenate([start + np.arange(n) for start, n in zip(part.starts, part.sizes, strict=True)])
        return ops.cast(ops.equal(ops.take(flat, element, axis=1), value.astype(np.int32)), "float32")
    flat = ops.cast(flat, "float32")
    flags = part.bound == 1 and not part.dtype.startswith("float")
    return Standardize(dtype="float32")(flat) if standardize and not flags else flat


def encode_image(part: Part, values: Tensor) -> Tensor:
    """[batch, height, width, channels] in the compute type, not yet scaled by `pixel_scale`."""
    shape = part.shape
    if len(shape) == 2:
        values = ops.expand_dims(values, -1)
    elif len(shape) == 4:  # Gymnasium's stack of colour frames: [frame, height, width, colour].
        values = ops.reshape(ops.transpose(values, (0, 2, 3, 1, 4)), (-1, *shape[1:3], shape[0] * shape[3]))
    elif shape[0] != shape[1] and (shape[1] == shape[2] or shape[0] < min(shape[1:])):
        values = ops.transpose(values, (0, 2, 3, 1))
    return ops.cast(values, keras.config.dtype_policy().compute_dtype)


def pixel_scale(part: Part) -> float:
    return 1 / (part.bound or 1)
