"""The newest rows of some columns, as a log that checkpoints can extend."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from ..core.records import Arrays, take
from .replay import Log, refuse_if_too_large, ring_spans


class Ring(Log):
    """Row r lives in slot r % capacity. `layout` has each column's shape and type, and `setting` names the capacity."""

    def __init__(self, layout: Mapping[str, tuple[tuple[int, ...], str]], capacity: int, setting: str) -> None:
        refuse_if_too_large(layout, capacity, setting)
        self._layout, self._capacity = layout, capacity
        self._columns = self._allocate(capacity)

    @property
    def oldest(self) -> int:
        return max(self.lost, self.count - self._capacity)

    def append(self, rows: Arrays) -> None:
        self.count = self._write(self.count, rows)

    def held(self) -> Arrays:
        """All the rows, by slot. They are views, unless a loss has left a gap."""
        size = self.count - self.oldest
        if self.lost and size < self._capacity:
            return take(self._columns, np.arange(self.oldest, self.count) % self._capacity)
        return take(self._columns, slice(size))

    def rows_since(self, first: int) -> Iterator[tuple[int, int, Arrays]]:
        return ring_spans(self._columns, max(first, self.oldest), self.count)

    def state(self) -> Arrays:
        return {"count": np.array(self.count)}

    def restore(self, state: Arrays, rows: Iterable[tuple[int, Arrays]]) -> None:
        self.count = int(state["count"])
        for start, columns in rows:
            self._write(start, columns)

    def _allocate(self, rows: int) -> Arrays:
        return {name: np.zeros((rows, *shape), kind) for name, (shape, kind) in self._layout.items()}

    def _write(self, start: int, rows: Arrays) -> int:
        """Returns the number of the row after them."""
        stop = start + len(rows[next(iter(self._columns))])
        slots = np.arange(start, stop)[-self._capacity :] % self._capacity
        for name, column in self._columns.items():
            column[slots] = rows[name][-self._capacity :]
        return stop
