"""The interface of stored experience."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np

from ..core.errors import UserError
from ..core.hardware import available_memory
from ..core.records import Arrays, Part, Step

NEXT = "next_"
# Each column's shape in one row, and its type.
Layout: TypeAlias = dict[str, tuple[tuple[int, ...], str]]


class Log(ABC):
    """A checkpoint holds `state()` whole, and only the new part of a log of rows that never change."""

    # The log's rows are numbered from 0; those in [oldest, count) are still needed.
    count: int = 0
    # The rows before this one went with a damaged file.
    lost: int = 0

    @property
    def oldest(self) -> int:
        return self.lost

    def is_refilling(self, rows: int) -> bool:
        """Whether a loss has left it with fewer than `rows`."""
        return self.lost > 0 and self.count - self.lost < rows

    def rows_since(self, first: int) -> Iterator[tuple[int, int, Arrays]]:
        """The log from row `first` on, as (start, stop, columns)."""
        return iter(())

    def state(self) -> Arrays:
        return {}

    @abstractmethod
    def restore(self, state: Arrays, rows: Iterable[tuple[int, Arrays]]) -> None:
        """Takes back `state()`, and the (start, columns) of `rows_since` in order."""


class Replay(Log):
    """What an agent keeps of its steps."""

    @abstractmethod
    def start(self, observation: Arrays) -> None:
        """Begins an episode in every environment."""

    @abstractmethod
    def add(self, action: np.ndarray, step: Step, terminal: np.ndarray) -> None:
        """Nothing is bootstrapped from a `terminal` successor, though its episode may go on."""


class NoReplay(Replay):
    """For an agent whose experience does not outlast the process."""

    def start(self, observation: Arrays) -> None:
        pass

    def add(self, action: np.ndarray, step: Step, terminal: np.ndarray) -> None:
        pass

    def restore(self, state: Arrays, rows: Iterable[tuple[int, Arrays]]) -> None:
        pass


def layout_of(parts: Iterable[Part]) -> Layout:
    return {part.name: (part.shape, part.working_dtype) for part in parts}


def refuse_if_too_large(layout: Layout, rows: int, setting: str) -> None:
    row_bytes = sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in layout.values())
    if row_bytes * rows > (free := available_memory()):
        raise UserError(
            f"The replay needs {row_bytes * rows / 1e9:.1f} GB, and {free / 1e9:.1f} GB of memory is free. "
            f"Set {setting} to {free // 2 // row_bytes} or less."
        )
