"""Trajectories with their feedback gains, as a layer that follows the nearest."""

from typing import Any

import keras
from keras import ops

from .encoders import Tensor

FAR = 1e30


class Plans(keras.layers.Layer):
    """From a state, and the step that is due, to a unit action and the step after the one that gave it.

    A point of another step counts as `detour` further away, in squared units of `spread`.
    """

    def __init__(self, count: int, steps: int, state_size: int, action_size: int, detour: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.steps, self.detour, self.action_size = steps, detour, action_size
        points = {"states": (state_size,), "actions": (action_size,), "gains": (action_size, state_size), "alive": ()}
        self.points = {
            name: self.add_weight((count, steps, *shape), "zeros", trainable=False, name=name)
            for name, shape in points.items()
        }
        self.spread = self.add_weight((state_size,), "ones", trainable=False, name="spread")

    def call(self, state: Tensor, due: Tensor) -> tuple[Tensor, Tensor]:
        points = {name: ops.reshape(weight, (-1, *weight.shape[2:])) for name, weight in self.points.items()}
        step = ops.cast(ops.arange(points["alive"].shape[0]) % self.steps, "float32")
        distance = ops.sum(ops.square((ops.expand_dims(state, 1) - points["states"]) / self.spread), axis=2)
        distance += self.detour * ops.cast(ops.not_equal(step, due), "float32") + FAR * (1 - points["alive"])
        index = ops.argmax(-distance, axis=1)
        planned, action, gain = (ops.take(points[name], index, axis=0) for name in ("states", "actions", "gains"))
        action += ops.sum(gain * ops.expand_dims(state - planned, 1), axis=2)
        return action, ops.expand_dims(ops.take(step, index) + 1, 1)

    def compute_output_shape(self, state_shape: Any, due_shape: Any) -> tuple[Any, Any]:
        return (state_shape[0], self.action_size), due_shape
