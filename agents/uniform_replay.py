"""Uniform replay, with n-step returns and frame stacks."""

from collections.abc import Iterable, Iterator, Sequence

import numba
import numpy as np

from ..core.errors import UserError
from ..core.frames import STACK, stack_frames
from ..core.records import MASK, Arrays, Step, Task, take, with_prefix
from .actions import action_layout
from .replay import NEXT, Replay, refuse_if_too_large
from .ring import ring_spans

NONE = -1


def longest_excerpt(capacity: int, num_envs: int) -> int:
    """The steps whose excerpt is sure to fit. A step adds at most two rows an environment."""
    return (capacity // num_envs - STACK) // 2


@numba.njit(cache=True)
def _look_ahead(
    slots: np.ndarray,
    following: np.ndarray,
    reward: np.ndarray,
    terminal: np.ndarray,
    steps: int,
    gamma: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Up to `steps` on from each slot: where that ends, the rewards' sum, and the weight of what is left."""
    ends = np.empty_like(slots)
    rewards = np.empty(len(slots), np.float32)
    discounts = np.empty(len(slots), np.float32)
    for index in range(len(slots)):
        slot, total, discount = slots[index], 0.0, 1.0
        for _ in range(steps):
            if following[slot] == NONE:
                break
            slot = following[slot]
            total += discount * reward[slot]
            discount *= gamma
            if terminal[slot]:
                discount = 0.0
                break
        ends[index], rewards[index], discounts[index] = slot, total, discount
    return ends, rewards, discounts


class UniformReplay(Replay):
    """A ring of observations, each stored once, with the action and reward that led to it.

    A row points to the one before it in its episode. Frame stacks and n-step returns follow those links,
    so neither can cross into another episode. Row r lives in slot r % slots.

    A row whose reward is NaN was reached by a transition that an earlier excerpt holds, if by any.

    `notes` name further numbers that are kept with each action, and sampled with it.
    """

    def __init__(
        self,
        task: Task,
        num_envs: int,
        capacity: int,
        steps: int,
        discount: float,
        rng: np.random.Generator,
        notes: Sequence[str] = (),
    ) -> None:
        if capacity < 8 * num_envs:
            raise UserError(f"agent.replay_size must be at least 8 × num_envs, which is {8 * num_envs}.")
        self._capacity, self._steps, self._discount, self._rng = capacity, steps, discount, rng
        # A step adds at most two rows an environment; the margin keeps the oldest stacks' earlier frames.
        self._slots = capacity + 2 * num_envs * STACK
        self._frames = task.parts[0].name if task.stacks_frames else None
        seen = {p.name: (p.shape[:-1] if self._frames else p.shape, p.working_dtype) for p in task.parts}
        if task.masked:
            seen[MASK] = ((task.action_count,), "bool")
        self._observation_names = list(seen)
        arrival = {"reward": ((), "float32"), "terminal": ((), "bool"), "previous": ((), "int64")}
        layout = seen | arrival | {"action": action_layout(task)} | dict.fromkeys(notes, ((), "float32"))
        self._of_the_action = ["action", *notes]
        refuse_if_too_large(layout | {"following": ((), "int64")}, self._slots, "agent.replay_size")
        self._columns = {name: np.zeros((self._slots, *shape), kind) for name, (shape, kind) in layout.items()}
        self._following = np.full(self._slots, NONE)
        self._latest = self._arrived = np.full(num_envs, NONE)

    @property
    def oldest(self) -> int:
        return max(self.lost, self.count - self._slots)

    def is_refilling(self, rows: int) -> bool:
        """It also needs enough to be sure of a transition."""
        return super().is_refilling(max(rows, 8 * len(self._latest)))

    def start(self, observation: Arrays) -> None:
        self._latest = self._append(observation, previous=NONE, action=0, reward=0, terminal=False)

    def add(self, action: np.ndarray, step: Step, terminal: np.ndarray) -> None:
        previous = self._latest % self._slots
        rows = self._append(step.successor, previous=previous, action=action, reward=step.reward, terminal=terminal)
        self._arrived = rows % self._slots
        self._link(previous, self._arrived)
        ended = step.ended.nonzero()[0]
        if len(ended):
            firsts = take(step.observation, ended)
            rows[ended] = self._append(firsts, previous=NONE, action=0, reward=0, terminal=False)
        self._latest = rows

    def note(self, name: str, values: np.ndarray) -> None:
        """Of the actions that were added last."""
        self._columns[name][self._arrived] = values

    def excerpt(self, first: int) -> Arrays:
        """The rows from `first` on, for another replay, led by the earlier ones that their transitions need.

        So it depends on no other excerpt, and an n-step return stops at its end. `previous` counts within it.
        """
        links, slots = self._columns["previous"], np.arange(first, self.count) % self._slots
        own = len(slots)
        for _ in range(STACK if self._frames else 1):
            slots = np.concatenate([np.setdiff1d(links[slots], np.append(slots, NONE)), slots])
        rows = {name: column[slots] for name, column in self._columns.items()}
        places = np.full(self._slots + 1, NONE)  # NONE indexes the last.
        places[slots] = np.arange(len(slots))
        rows["previous"], rows["reward"][: len(slots) - own] = places[rows["previous"]], np.nan
        return rows

    def extend(self, excerpt: Arrays) -> None:
        arrival = dict(excerpt)
        seen = {name: arrival.pop(name) for name in self._observation_names}
        if self._frames:
            seen[self._frames] = seen[self._frames][..., None]
        within = excerpt["previous"]
        arrival["previous"] = np.where(within == NONE, NONE, (self.count + within) % self._slots)
        self._link(*self._transitions_into(self._append(seen, **arrival) % self._slots))

    def sample(self, batches: int, size: int) -> tuple[np.ndarray, Arrays]:
        """The slots drawn, and their transitions, all of shape [batches, size, ...]."""
        slots = self._draw(batches, size)
        batch = self._transitions(slots.ravel(), self._steps)
        return slots, {name: array.reshape(batches, size, *array.shape[1:]) for name, array in batch.items()}

    def newest(self, rows: int) -> Arrays:
        """The one-step transitions that start in the newest `rows`."""
        slots = np.arange(max(self.lost, self.count - min(rows, self._capacity)), self.count) % self._slots
        return self._transitions(slots[self._following[slots] != NONE], 1)

    def rows_since(self, first: int) -> Iterator[tuple[int, int, Arrays]]:
        return ring_spans(self._columns, max(first, self.oldest), self.count)

    def restore(self, state: Arrays, rows: Iterable[tuple[int, Arrays]]) -> None:
        self.count = self.lost
        for start, columns in rows:
            slot, length = start % self._slots, len(columns["reward"])
            for name, array in columns.items():
                self._columns[name][slot : slot + length] = array
            self.count = start + length
        if self.lost:
            previous, held = self._columns["previous"], np.arange(self.oldest, self.count) % self._slots
            previous[~np.isin(previous, held)] = NONE
        starts, ends = self._transitions_into(self._window() % self._slots)
        self._following[starts] = ends

    def _transitions_into(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        previous = self._columns["previous"][slots]
        stored = (previous != NONE) & ~np.isnan(self._columns["reward"][slots])
        return previous[stored], slots[stored]

    def _window(self) -> np.ndarray:
        """The rows that may be sampled."""
        return np.arange(max(self.lost, self.count - self._capacity), self.count)

    def _append(self, observation: Arrays, **arrival: np.ndarray | int) -> np.ndarray:
        rows = np.arange(self.count, self.count + len(observation[self._observation_names[0]]))
        slots = rows % self._slots
        for name, array in observation.items():
            self._columns[name][slots] = array[..., -1] if name == self._frames else array
        for name, value in arrival.items():
            self._columns[name][slots] = value
        self._following[slots] = NONE
        self.count += len(rows)
        return rows

    def _link(self, slots: np.ndarray, successors: np.ndarray) -> None:
        self._following[slots] = successors

    def _draw(self, batches: int, size: int) -> np.ndarray:
        first, wanted = max(self.lost, self.count - self._capacity), batches * size
        slots = np.empty(0, np.int64)
        while len(slots) < wanted:
            # An episode's last row starts no transition.
            drawn = self._rng.integers(first, self.count, wanted + wanted // 4) % self._slots
            slots = np.concatenate([slots, drawn[self._following[drawn] != NONE]])
        return slots[:wanted].reshape(batches, size)

    def _transitions(self, slots: np.ndarray, steps: int) -> Arrays:
        columns, second = self._columns, self._following[slots]
        ends, rewards, discounts = _look_ahead(
            slots, self._following, columns["reward"], columns["terminal"], steps, self._discount
        )
        batch = self._observe(slots) | with_prefix(NEXT, self._observe(ends))
        batch |= {name: columns[name].take(second, axis=0) for name in self._of_the_action}
        return batch | {"reward": rewards, "discount": discounts}

    def _observe(self, slots: np.ndarray) -> Arrays:
        if self._frames is None:
            return {name: self._columns[name].take(slots, axis=0) for name in self._observation_names}
        history = [slots]
        for _ in range(STACK - 1):
            history.insert(0, np.where(history[0] == NONE, NONE, self._columns["previous"][history[0]]))
        return {self._frames: stack_frames(self._columns[self._frames], np.stack(history, axis=1))}
