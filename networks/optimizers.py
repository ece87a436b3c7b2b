"""Keras optimisers from settings."""

from collections.abc import Sequence
from typing import Any, Literal

import keras

from ..core.records import Fraction, NonNegative, Positive, Settings
from ..core.schedules import linear

WARM_UP_UPDATES = 50


class OptimizerSettings(Settings, frozen=True):
    name: Literal["adam", "rmsprop", "sgd"] = "adam"
    learning_rate: Positive = 1e-3
    final_rate_share: Fraction = 0.1
    momentum: Fraction = 0.0
    weight_decay: NonNegative = 0.0
    epsilon: Positive = 1e-7
    rho: Fraction = 0.95
    centered: bool = False
    clip_norm: Positive | None = None

    def rate_at(self, fraction: float) -> float:
        return self.learning_rate * linear(1.0, self.final_rate_share, fraction)

    def warmed_up(self, fraction: float, updates: int) -> float:
        """For a tower, in which the first, large gradients would kill many ReLUs at the full rate."""
        return self.rate_at(fraction) * min(1, (updates + 1) / WARM_UP_UPDATES)


def build_optimizer(
    settings: OptimizerSettings, variables: Sequence[Any], parts: int = 1
) -> keras.optimizers.Optimizer:
    """With several `parts`, it steps by the mean of that many gradients."""
    shared = {
        "gradient_accumulation_steps": parts if parts > 1 else None,
        "learning_rate": settings.learning_rate,
        "weight_decay": settings.weight_decay or None,
        "global_clipnorm": settings.clip_norm,
    }
    if settings.name == "adam":
        optimizer = keras.optimizers.Adam(epsilon=settings.epsilon, **shared)
    elif settings.name == "rmsprop":
        # Keras adds epsilon under the root, as the Nature DQN does.
        optimizer = keras.optimizers.RMSprop(
            rho=settings.rho,
            momentum=settings.momentum,
            epsilon=settings.epsilon,
            centered=settings.centered,
            **shared,
        )
    else:
        optimizer = keras.optimizers.SGD(momentum=settings.momentum, **shared)
    optimizer.build(variables)
    return optimizer
