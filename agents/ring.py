"""The newest rows of some columns, as a log that checkpoints can extend."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..core.records import Arrays, take
from .replay import Layout, Log, refuse_if_too_large


class Ring(Log):
    """Row r lives in slot r % capacity. `setting` names the capacity."""

    def __init__(self, layout: Layout, capacity: int, setting: str) -> None:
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


def ring_spans(columns: Arrays, start: int, stop: int) -> Iterator[tuple[int, int, Arrays]]:
    """Rows `start` to `stop` of a ring, in pieces that do not wrap around."""
    slots = len(next(iter(columns.values())))
    while start < stop:
        slot = start % slots
        length = min(stop - start, slots - slot)
        yield start, start + length, take(columns, slice(slot, slot + length))
        start += length
