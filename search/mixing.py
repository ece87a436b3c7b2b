"""AlphaGo's value of a leaf, (1 − λ) v + λ z: the rollouts for z run on threads while the network gives v."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Annotated, TypeAlias

import msgspec
import numpy as np

from ..core.hardware import core_count
from ..core.records import Fraction, Positive, Settings
from .selection import Tuning

# From rows of states, which it may change, and a uint64 seed for each, to the movers' outcomes.
RollOut: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]


class MixedSearchSettings(Settings, frozen=True):
    mix: Fraction = 0.5
    exploration: Positive = 1.5
    first_play_reduction: Annotated[float, msgspec.Meta(ge=-1, le=2)] = 0.2
    symmetric: bool = True

    def tuning(self) -> Tuning:
        return Tuning(self.exploration, self.first_play_reduction)


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count(), "miai-rollouts")


@dataclass(frozen=True)
class Mix:
    # λ.
    share: float
    roll_out: RollOut

    def start(self, states: np.ndarray, rng: np.random.Generator) -> Callable[[], np.ndarray]:
        """Returns the function that waits for the outcomes, which do not depend on the number of threads."""
        seeds, parts = self.draw_seeds(len(states), rng), min(core_count(), len(states))
        outcomes = _threads().map(self.roll_out, np.array_split(states, parts), np.array_split(seeds, parts))
        return lambda: np.concatenate(list(outcomes))

    @staticmethod
    def draw_seeds(count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(2**64, size=count, dtype=np.uint64)
