"""Demonstrations as a file gave them, and the checks that make them an environment's steps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...core.errors import UserError
from ...core.records import ACTION, MASK, TERMINATED, Arrays, BoxActions, DiscreteActions, Task
from ..mdp import Mdp
from ..ranges import declared_bounds
from ..sources import Source

TRUNCATED, DONE, EPISODE = "truncated", "done", "episode"
# Among checked steps: whether the episode ends there, for any reason.
LAST = "last"
# Numbers that were rounded in a file may pass a bound by this share of it.
SLACK = 1e-3


@dataclass(frozen=True)
class Rows:
    """A column for each part of the observation and for ACTION; perhaps MASK, EPISODE, and flags of an end."""

    origin: str
    columns: Arrays
    # A row's place in the file, as its user would look for it.
    place: Callable[[int], str]
    # The environment that miai recorded them in.
    recorded_in: str | None = None

    def lacks(self, name: str) -> UserError:
        return UserError(f"{self.origin} has no {name}. It has: {', '.join(self.columns) or 'nothing'}.")

    def refuse(self, row: int | np.integer, cause: str) -> UserError:
        return UserError(f"{self.origin}, {self.place(int(row))}: {cause}")


def checked_steps(rows: Rows, source: Source) -> Arrays:
    """The observation as a batch of environments gives it, ACTION, TERMINATED and LAST."""
    task, steps = source.task, {}
    if not len(np.atleast_1d(rows.columns.get(ACTION, [0]))):
        raise UserError(f"{rows.origin} holds no steps.")
    for part, (low, high) in zip(task.parts, declared_bounds(source, task.parts), strict=True):
        if rows.recorded_in == source.name and part.working_dtype == "float32":
            # Some environments leave their own bounds.
            low, high = np.full_like(low, -np.inf), np.full_like(high, np.inf)
        whole = not part.dtype.startswith("float")
        steps[part.name] = _within(rows, part.name, low, high, whole, source.name).astype(
            part.working_dtype, copy=False
        )
    low, high = _action_bounds(task)
    whole = not isinstance(task.actions, BoxActions)
    action = _within(rows, ACTION, low, high, whole, source.name).clip(low, high)
    steps[ACTION] = action.astype(np.int32 if whole else np.float32)
    if task.masked:
        steps[MASK] = mask = _flags(rows, MASK, (task.action_count,), True)
        for row in np.flatnonzero(~mask[np.arange(len(mask)), steps[ACTION] - int(low)]):
            raise rows.refuse(row, f"{ACTION} is {steps[ACTION][row]}, which its {MASK} forbids.")
    return steps | _ends(rows, source.time_limit)


def episode_lengths(rows: Rows) -> np.ndarray:
    if ACTION not in rows.columns:
        raise rows.lacks(ACTION)
    if not len(np.atleast_1d(rows.columns[ACTION])):
        raise UserError(f"{rows.origin} holds no steps.")
    return np.diff(np.flatnonzero(_ends(rows, None)[LAST]), prepend=-1)


def follow_on_model(rows: Rows, steps: Arrays, mdp: Mdp, name: str) -> Arrays:
    """Refuses steps that the model does not allow, and marks the ends that only the model tells."""
    (part,) = mdp.task.parts
    observation, action = steps[part.name], steps[ACTION]
    states, pairs = mdp.numbers_of(steps)
    for row in np.flatnonzero(~mdp.reachable()[states] | ~mdp.allowed.ravel()[pairs]):
        raise rows.refuse(row, f"no episode of {name} can take action {action[row]} in state {observation[row]}.")
    goes_on = np.append(mdp.continuation[pairs[:-1], states[1:]] > 0 if len(states) > 1 else [], False) > 0
    for row in np.flatnonzero(~goes_on & ~steps[LAST] & (mdp.expected(mdp.terminal).ravel()[pairs] == 0)):
        raise rows.refuse(
            row + 1,
            f"in {name}, action {action[row]} cannot lead from state {observation[row]} to {observation[row + 1]}. "
            "Give the env. settings that the demonstrations were made with, and mark where their episodes end.",
        )
    return steps | {LAST: steps[LAST] | ~goes_on}


def _action_bounds(task: Task) -> tuple[np.ndarray, np.ndarray]:
    actions = task.actions
    if isinstance(actions, BoxActions):
        return actions.bounds()
    first, count = (
        (actions.start, actions.count) if isinstance(actions, DiscreteActions) else (actions.starts, actions.counts)
    )
    low = np.reshape(first, task.action_shape)
    return low, low + np.reshape(count, low.shape) - 1


def _column(rows: Rows, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if name not in rows.columns:
        raise rows.lacks(name)
    values = np.atleast_1d(rows.columns[name])
    if values.dtype.kind not in "biuf":
        raise UserError(f"{rows.origin}: {name} must hold numbers, and has the type {values.dtype}.")
    # Axes of one element make no difference.
    if [size for size in values.shape[1:] if size != 1] != [size for size in shape if size != 1]:
        raise rows.refuse(0, f"{name} has the shape {values.shape[1:]}, and the environment's has {shape}.")
    if len(values) != (count := len(np.atleast_1d(rows.columns.get(ACTION, values)))):
        raise UserError(f"{rows.origin} has {len(values):,} rows of {name} for {count:,} actions. Give one a step.")
    return values.reshape(len(values), *shape)


def _within(rows: Rows, name: str, low: np.ndarray, high: np.ndarray, whole: bool, owner: str) -> np.ndarray:
    values, largest = _column(rows, name, low.shape), np.finfo(np.float32).max
    least, most = (low, high) if whole else (low - SLACK * (abs(low) + 1), high + SLACK * (abs(high) + 1))
    fits = (values >= np.maximum(least, -largest)) & (values <= np.minimum(most, largest))
    if whole and values.dtype.kind == "f":
        fits &= values == values.round()
    if fits.all():
        return values
    row, *element = np.unravel_index(fits.argmin(), fits.shape)
    label, at = name + (str([int(each) for each in element]) if element else ""), tuple(element)
    kind = f"{'whole' if whole else 'finite'} numbers from {low[at]:g} to {high[at]:g}"
    raise rows.refuse(row, f"{label} is {values[row, *at]:g}, and {owner} has {kind} there.")


def _flags(rows: Rows, name: str, shape: tuple[int, ...] = (), default: bool = False) -> np.ndarray:
    if name not in rows.columns:
        return np.full((len(np.atleast_1d(rows.columns[ACTION])), *shape), default)
    return _within(rows, name, np.zeros(shape), np.ones(shape), True, "a flag") > 0


def _ends(rows: Rows, time_limit: int | None) -> Arrays:
    terminated, truncated = _flags(rows, TERMINATED), _flags(rows, TRUNCATED)
    last = terminated | truncated | _flags(rows, DONE)
    if EPISODE in rows.columns:
        last |= np.append(np.diff(_column(rows, EPISODE, ())) != 0, True)
    if TERMINATED not in rows.columns:
        ends = np.flatnonzero(last)
        terminated[ends] = ~truncated[ends] & (np.diff(ends, prepend=-1) < (time_limit or np.inf))
    last[-1] = True
    return {TERMINATED: terminated, LAST: last}
