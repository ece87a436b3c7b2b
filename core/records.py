"""What passes between environments, agents and exports."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import msgspec
import numpy as np

Arrays: TypeAlias = dict[str, np.ndarray]

# A batch of observations is one array a part, with the mask beside them if the environment gives one.
MASK = "action_mask"
# What a recurrent policy takes beside the observation, and returns for the next step. An episode starts at zeros.
STATE = "state"
# The inputs of a board game's network.
OBSERVATION, LEGAL = "observation", "legal"
# The signature in which AlphaGo's priors are its reinforced policy's.
REINFORCED = "reinforced"
# What a demonstrated or rewarded step has beside its observation.
ACTION, TERMINATED = "action", "terminated"

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=1)]
Size: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=65_536)]
Natural: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]
Fraction: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]
Finite: TypeAlias = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]
Positive: TypeAlias = Annotated[float, msgspec.Meta(gt=0, le=1e30)]
NonNegative: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1e30)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One section of a config."""


class Part(msgspec.Struct, frozen=True, omit_defaults=True):
    """One array of an observation: the whole of it, or a leaf of a Dict or Tuple."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    path: tuple[str | int, ...] = ()
    # The largest magnitude that a bounded Box allows.
    bound: float | None = None
    # For Discrete and MultiDiscrete: each element's number of values, and its first value.
    sizes: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()

    @property
    def working_dtype(self) -> str:
        """The type that batches, replay and networks hold this part in."""
        if self.sizes:
            return "int32"
        return "uint8" if self.dtype in ("uint8", "bool") else "float32"

    def discrete_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each element's first and last value."""
        return (low := np.reshape(self.starts, self.shape)), low + np.reshape(self.sizes, self.shape) - 1

    @property
    def is_image(self) -> bool:
        if self.sizes or not 2 <= len(self.shape) <= 4:
            return False
        return sorted(self.shape)[-2] >= (32 if len(self.shape) == 2 else 7)


class DiscreteActions(msgspec.Struct, frozen=True, tag="discrete"):
    count: int
    start: int = 0


class MultiDiscreteActions(msgspec.Struct, frozen=True, tag="multi-discrete"):
    """Counts and first values are flat."""

    shape: tuple[int, ...]
    dtype: str
    counts: tuple[int, ...]
    starts: tuple[int, ...]


class BoxActions(msgspec.Struct, frozen=True, tag="box"):
    """Bounds are flat; an open one is None, because JSON has no infinity."""

    shape: tuple[int, ...]
    dtype: str
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low = [-np.inf if value is None else value for value in self.low]
        high = [np.inf if value is None else value for value in self.high]
        return np.reshape(low, self.shape), np.reshape(high, self.shape)


class Task(msgspec.Struct, frozen=True):
    """What an agent must know of an environment."""

    parts: tuple[Part, ...]
    actions: DiscreteActions | MultiDiscreteActions | BoxActions
    masked: bool = False
    # The observation is the last four frames, oldest first along the last axis, so replay keeps one.
    stacks_frames: bool = False
    # The policy takes `legal` too, and returns `policy` and `value` for a search.
    board_game: bool = False
    # A board game that is not searched. The policy values the boards that moves lead to, and has no actions.
    dice: bool = False

    @property
    def family(self) -> Literal["atari", "pixels", "flat"]:
        if self.stacks_frames:
            return "atari"
        return "pixels" if any(part.is_image for part in self.parts) else "flat"

    @property
    def input_names(self) -> list[str]:
        """What a batch of observations holds."""
        return [part.name for part in self.parts] + [MASK] * self.masked

    def fits(self, other: "Task") -> bool:
        """Whether a model for one can play the other."""
        inputs = [[(part.name, part.shape, part.sizes, part.starts) for part in t.parts] for t in (self, other)]
        return inputs[0] == inputs[1] and self.actions == other.actions

    def first_values(self) -> Arrays:
        """The lowest value of each discrete part, for which zero may be out of range."""
        return {part.name: part.discrete_bounds()[0] for part in self.parts if part.sizes}

    def __str__(self) -> str:
        inputs = ", ".join(f"{part.name} {part.dtype}{list(part.shape)}" for part in self.parts)
        if self.dice:
            return f"{inputs} -> its value"
        if isinstance(self.actions, BoxActions):
            return f"{inputs} -> continuous actions {list(self.actions.shape)}"
        if isinstance(self.actions, MultiDiscreteActions):
            return f"{inputs} -> discrete actions {list(self.actions.counts)}"
        return f"{inputs} -> {self.actions.count} {'masked ' * self.masked}actions"

    @property
    def action_shape(self) -> tuple[int, ...]:
        return () if isinstance(self.actions, DiscreteActions) else self.actions.shape

    @property
    def action_count(self) -> int:
        assert isinstance(self.actions, DiscreteActions)
        return self.actions.count


@dataclass(slots=True)
class Step:
    """What a batch of environments did with one action each."""

    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    life_lost: np.ndarray
    # Where the action led.
    successor: Arrays
    # What to act on next: the successor, or the start of a new episode where one ended.
    observation: Arrays

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated


def take(arrays: Arrays, rows: np.ndarray | slice) -> Arrays:
    return {name: array[rows] for name, array in arrays.items()}


def numbered(arrays: list[np.ndarray]) -> Arrays:
    return {str(index): array for index, array in enumerate(arrays)}


def concatenate(batches: list[Arrays]) -> Arrays:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def with_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def under_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
