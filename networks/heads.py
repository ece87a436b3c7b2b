"""The last layers: action values, action distributions and state values."""

import keras
from keras import ops

from .encoders import Tensor


def _near_zero(units: int) -> keras.layers.Layer:
    # Small weights start a policy close to uniform, whatever the torso gives.
    return keras.layers.Dense(units, kernel_initializer=keras.initializers.VarianceScaling(1e-4))


def q_values(features: Tensor, actions: int, dueling: bool) -> Tensor:
    advantages = keras.layers.Dense(actions)(features)
    if not dueling:
        return advantages
    # Wang et al. 2016, equation 9.
    return keras.layers.Dense(1)(features) + advantages - ops.mean(advantages, axis=1, keepdims=True)


def logits(features: Tensor, actions: int) -> Tensor:
    return _near_zero(actions)(features)


def value(features: Tensor) -> Tensor:
    return ops.squeeze(_near_zero(1)(features), axis=1)


class LogDeviation(keras.layers.Layer):
    """A learned log σ that does not depend on the state."""

    def build(self, shape: tuple[int, ...]) -> None:
        start = keras.initializers.Constant(-0.5)
        self.log_deviation = self.add_weight(shape=shape[1:], initializer=start, name="log_deviation")

    def call(self, mean: Tensor) -> Tensor:
        return ops.zeros_like(mean) + self.log_deviation


def gaussian(features: Tensor, size: int) -> dict[str, Tensor]:
    mean = _near_zero(size)(features)
    return {"mean": mean, "log_deviation": LogDeviation()(mean)}
