"""Asynchronous advantage actor-critic (Mnih et al. 2016). Each worker runs one of these agents."""

from typing import Annotated

import msgspec
import numpy as np

from ..core.hardware import core_count
from ..core.records import Arrays
from .a2c import A2c, A2cSettings
from .base import Context, finite_means
from .compiled import Tensors
from .vectors import as_vector, assign_vector

PAPERS_WORKERS = 16


class A3cSettings(A2cSettings, frozen=True):
    workers: Annotated[int, msgspec.Meta(ge=1, le=256)] | None = None


class A3c(A2c):
    """A2C whose gradients go, without a lock, to weights that others are changing too.

    `shared` holds those weights, and then the optimiser's and the standardisation's statistics. The loop puts
    memory that all workers see in its place.
    """

    settings_type = A3cSettings

    settings: A3cSettings

    def __init__(self, context: Context, settings: A3cSettings) -> None:
        super().__init__(context, settings)
        self.workers = settings.workers or min(core_count(), PAPERS_WORKERS)
        own = {id(variable) for variable in self._trainable}
        self._statistics = [v for v in self.variables if id(v) not in own and v.dtype == "float32"]
        self._weight_count = sum(int(np.prod(variable.shape)) for variable in self._trainable)
        self._pull = self.compiler.compile(self._assign_shared)
        self.shared = self.as_shared()

    def as_shared(self) -> np.ndarray:
        return np.concatenate([np.ravel(variable.numpy()) for variable in self._trainable + self._statistics])

    def pull(self) -> None:
        self._pull({"shared": self.shared})

    def update(self, steps: Arrays, rate: float) -> dict[str, float]:
        results = self._compiled_step(self._as_one_batch(steps, rate) | {"shared": self.shared})
        change, statistics = results.pop("change"), results.pop("statistics")
        metrics = finite_means(results)
        self.push(change, statistics)
        return metrics

    def push(self, change: np.ndarray, statistics: np.ndarray) -> None:
        # Steps add up. Statistics are replaced, because two workers' changes to a variance could take it below 0.
        self.shared[: self._weight_count] += change
        self.shared[self._weight_count :] = statistics

    def change_since(self, earlier: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What to push to another copy of `shared`."""
        return self.shared[: self._weight_count] - earlier[: self._weight_count], self.shared[self._weight_count :]

    def _step(self, batch: Tensors) -> Tensors:
        """The gradient is taken at the weights that acted, and applied to the shared ones, which act next."""
        weights, statistics = batch["shared"][: self._weight_count], batch["shared"][self._weight_count :]
        assign_vector(self._statistics, statistics)
        gradients, metrics = self._gradients(batch)
        assign_vector(self._trainable, weights)
        self.compiler.apply(self.optimizer, gradients, batch["learning_rate"])
        return metrics | {"change": as_vector(self._trainable) - weights, "statistics": as_vector(self._statistics)}

    def _assign_shared(self, arrays: Tensors) -> Tensors:
        assign_vector(self._trainable + self._statistics, arrays["shared"])
        return {}
