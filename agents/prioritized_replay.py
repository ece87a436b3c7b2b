"""Proportional prioritised replay (Schaul et al. 2016)."""

from collections.abc import Iterable

import numba
import numpy as np

from ..core.records import Arrays, Task
from .uniform_replay import UniformReplay

# Keeps a transition with no error from never being drawn again.
LEAST_ERROR = 1e-6


@numba.njit(cache=True)
def _set_leaves(tree: np.ndarray, slots: np.ndarray, values: np.ndarray) -> None:
    for index in range(len(slots)):
        node = len(tree) // 2 + slots[index]
        tree[node] = values[index]
        while node > 1:
            node //= 2
            # Summed anew, so that rounding errors never pile up.
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@numba.njit(cache=True)
def _find_leaves(tree: np.ndarray, masses: np.ndarray) -> np.ndarray:
    slots = np.empty(len(masses), np.int64)
    for index in range(len(masses)):
        node, mass = 1, masses[index]
        while node < len(tree) // 2:
            node *= 2
            # The second test keeps rounding from leading into an empty subtree.
            if mass >= tree[node] and tree[node + 1] > 0:
                mass -= tree[node]
                node += 1
        slots[index] = node - len(tree) // 2
    return slots


class PrioritizedReplay(UniformReplay):
    """Draws a transition in proportion to |TD error| ^ exponent, from a tree of sums."""

    def __init__(
        self,
        task: Task,
        num_envs: int,
        capacity: int,
        steps: int,
        discount: float,
        rng: np.random.Generator,
        exponent: float,
    ) -> None:
        super().__init__(task, num_envs, capacity, steps, discount, rng)
        self._exponent = exponent
        self._tree = np.zeros(2 << (self._slots - 1).bit_length())
        self._leaves = self._tree[len(self._tree) // 2 :]
        self._highest = 1.0

    def weights(self, slots: np.ndarray, correction: float) -> np.ndarray:
        """Importance weights, scaled so that each batch's largest is 1."""
        priorities = self._leaves[slots]
        return ((priorities.min(axis=-1, keepdims=True) / priorities) ** correction).astype(np.float32)

    def reprioritize(self, slots: np.ndarray, errors: np.ndarray) -> None:
        priorities = (np.abs(errors.ravel(), dtype=np.float64) + LEAST_ERROR) ** self._exponent
        self._highest = max(self._highest, priorities.max())
        _set_leaves(self._tree, slots.ravel(), priorities)

    def state(self) -> Arrays:
        return {"priorities": self._leaves[self._window() % self._slots], "highest": np.array(self._highest)}

    def restore(self, state: Arrays, rows: Iterable[tuple[int, Arrays]]) -> None:
        super().restore(state, rows)
        slots, priorities = self._window() % self._slots, state["priorities"]
        _set_leaves(self._tree, slots, priorities[len(priorities) - len(slots) :])
        self._highest = float(state["highest"])

    def _append(self, observation: Arrays, **arrival: np.ndarray | int) -> np.ndarray:
        rows = super()._append(observation, **arrival)
        _set_leaves(self._tree, (rows - self._capacity) % self._slots, np.zeros(len(rows)))
        return rows

    def _link(self, slots: np.ndarray, successors: np.ndarray) -> None:
        super()._link(slots, successors)
        _set_leaves(self._tree, slots, np.full(len(slots), self._highest))

    def _draw(self, batches: int, size: int) -> np.ndarray:
        strata = (np.arange(size) + self._rng.random((batches, size))) / size
        return _find_leaves(self._tree, strata.ravel() * self._tree[1]).reshape(batches, size)
