"""The last layers: action values, action distributions and state values."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from .encoders import Tensor

# While μ is on the wrong side, the best fit is a flat advantage, which would leave μ no gradient to come back by.
LEAST_FACTOR = 0.1


def _near_zero(units: int) -> keras.layers.Layer:
    # Small weights start a policy close to uniform, whatever the torso gives.
    return keras.layers.Dense(units, kernel_initializer=keras.initializers.VarianceScaling(1e-4))


def q_values(features: Tensor, actions: int, dueling: bool) -> Tensor:
    advantages = keras.layers.Dense(actions)(features)
    if not dueling:
        return advantages
    # Wang et al. 2016, equation 9.
    return keras.layers.Dense(1)(features) + advantages - ops.mean(advantages, axis=1, keepdims=True)


def logits(features: Tensor, actions: int) -> dict[str, Tensor]:
    return {"logits": _near_zero(actions)(features)}


def vector(features: Tensor, size: int) -> Tensor:
    return _near_zero(size)(features)


def value(features: Tensor) -> Tensor:
    return ops.squeeze(_near_zero(1)(features), axis=1)


class AtLeast(keras.constraints.Constraint):
    def __init__(self, floor: float) -> None:
        self.floor = floor

    def __call__(self, weight: Tensor) -> Tensor:
        return ops.maximum(weight, self.floor)


class LogDeviation(keras.layers.Layer):
    """A learned log σ that does not depend on the state, with σ kept at `least` or above."""

    def __init__(self, least: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.floor = math.log(least) if least else -math.inf

    def build(self, shape: tuple[int, ...]) -> None:
        self.log_deviation = self.add_weight(
            shape=shape[1:],
            initializer=keras.initializers.Constant(max(-0.5, self.floor)),
            constraint=AtLeast(self.floor),
            name="log_deviation",
        )

    def call(self, mean: Tensor) -> Tensor:
        return ops.zeros_like(mean) + self.log_deviation


def gaussian(features: Tensor, size: int, bounded: bool = False, least_deviation: float = 0.0) -> dict[str, Tensor]:
    mean = bounded_action(features, size)["mean"] if bounded else _near_zero(size)(features)
    return {"mean": mean, "log_deviation": LogDeviation(least_deviation)(mean)}


def state_dependent_gaussian(features: Tensor, size: int) -> dict[str, Tensor]:
    """log σ lies in (−5, 2), and starts at about −0.5."""
    mean, spread = ops.split(_near_zero(2 * size)(features), 2, axis=1)
    return {"mean": mean, "log_deviation": 7 * ops.sigmoid(spread + 0.6) - 5}


class Bound(keras.layers.Layer):
    """Clips to ±1. Beyond that, gradients that lead back still pass, where a tanh would have stopped learning."""

    def call(self, values: Tensor, training: bool = False) -> Tensor:
        @ops.custom_gradient
        def clip(unbounded: Tensor) -> tuple[Tensor, Any]:
            def gradient(upstream: Tensor) -> Tensor:
                return ops.where(ops.logical_and(ops.abs(unbounded) > 1, upstream * unbounded < 0), 0.0, upstream)

            return ops.clip(unbounded, -1, 1), gradient

        return clip(values) if training else ops.clip(values, -1, 1)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape


def bounded_action(features: Tensor, size: int) -> dict[str, Tensor]:
    return {"mean": Bound()(_near_zero(size)(features))}


def normalized_advantage(features: Tensor, size: int) -> dict[str, Tensor]:
    """V, μ, and a lower-triangular `factor` whose diagonal is positive (Gu et al. 2016, section 4)."""
    entries = ops.reshape(_near_zero(size * size)(features), (-1, size, size))
    diagonal, below = np.eye(size, dtype=np.float32), np.tri(size, k=-1, dtype=np.float32)
    factor = entries * below + (ops.exp(entries * diagonal) + LEAST_FACTOR) * diagonal
    return bounded_action(features, size) | {"value": value(features), "factor": factor}
