"""Games of Go by the hundred thousand: kept as steps, and replayed to whichever positions are wanted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.kernels import kernel
from ...core.records import Arrays, concatenate
from .go import Go
from .go_rules import EMPTY, NOWHERE, STATE, accepts, point_of, put_stone
from .rules import Rules, call
from .sgf import ADD, ERASE, KIND_BITS, MOVE_BITS, PLAY, TURN, WHITE_STEP

# A game's part follows from its opening's key, so games that begin alike are never on both sides.
TEST_PERCENT, SELECTION_PERCENT = 3, 2


@kernel
def take_step(rules: Rules, states: np.ndarray, step: int, move: int) -> bool:
    """Changes `states[0]`, if the step can be taken. Stones can be set up only before the first move."""
    state, kind = states[0], step & KIND_BITS
    if kind == TURN:
        return True
    state.mover = bool(step & WHITE_STEP)
    if kind == ERASE:
        return state.color[point_of(state, move)] == EMPTY
    if not accepts(state, move) or (kind == ADD and state.plies):
        return False
    if kind == PLAY:
        call(rules.play, states.ctypes.data, move)
    else:
        put_stone(state, point_of(state, move), state.mover + 1)
        state.ko = NOWHERE
    return True


@kernel
def possible_steps(rules: Rules, states: np.ndarray, steps: np.ndarray, turned: np.ndarray) -> int:
    """Takes steps on `states[0]`, with each move as `turned` has it, until one fails. Returns how many it took."""
    for index, step in enumerate(steps):
        if not take_step(rules, states, step, turned[step & MOVE_BITS]):
            return index
    return len(steps)


@kernel
def key_of(steps: np.ndarray, symmetries: np.ndarray) -> int:
    """A hash that a turned or mirrored game shares. The order of setup stones does not count."""
    least = np.uint64(2**64 - 1)
    for symmetry in range(len(symmetries)):
        key = np.uint64(0)
        for step in steps:
            word = np.uint64(1 + (step & ~MOVE_BITS | symmetries[symmetry, step & MOVE_BITS]))
            if step & KIND_BITS == PLAY:
                key = _scramble(key ^ word)
            elif step & KIND_BITS == ADD:
                key += _scramble(word)
        least = min(least, key)
    return int(np.int64(least >> np.uint64(1)))


@kernel
def _scramble(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return word ^ (word >> np.uint64(29))


@kernel
def _replay_rows(
    rules: Rules, states: np.ndarray, steps: np.ndarray, starts: np.ndarray, stops: np.ndarray, turned: np.ndarray
) -> None:
    for row in range(len(states)):
        possible_steps(rules, states[row : row + 1], steps[starts[row] : stops[row]], turned[row])


def stones_played(steps: np.ndarray, game: Go) -> np.ndarray:
    """Which steps are moves, and not passes."""
    return np.flatnonzero(steps & ~np.uint16(WHITE_STEP) < game.pass_move)


@dataclass(frozen=True)
class Records:
    """Games of one size, end to end. A position is the index of the step that was played in it."""

    steps: np.ndarray  # uint16, as in sgf.py
    ends: np.ndarray
    # Black's outcome in each game, or 0 if that is not known.
    results: np.ndarray
    # Of each game's opening.
    keys: np.ndarray

    def __len__(self) -> int:
        return len(self.ends)

    @classmethod
    def of(cls, games: Sequence[np.ndarray], results: Sequence[int], keys: Sequence[int]) -> "Records":
        steps = np.concatenate([np.empty(0, np.uint16), *games], dtype=np.uint16, casting="unsafe")
        ends = np.cumsum([len(each) for each in games], dtype=np.int64)
        return cls(steps, ends, np.array(results, np.int8), np.array(keys, np.uint32))

    @classmethod
    def joined(cls, parts: Sequence["Records"]) -> "Records":
        arrays = concatenate([part.arrays() | {"ends": part.ends - part.starts} for part in parts])
        return cls(**arrays | {"ends": np.cumsum(arrays["ends"])})

    def arrays(self) -> Arrays:
        return {"steps": self.steps, "ends": self.ends, "results": self.results, "keys": self.keys}

    @cached_property
    def starts(self) -> np.ndarray:
        return np.append(0, self.ends)[:-1]

    def pick(self, games: np.ndarray) -> "Records":
        steps = [self.steps[self.starts[game] : self.ends[game]] for game in games]
        return Records.of(steps, self.results[games].tolist(), self.keys[games].tolist())

    def split(self) -> tuple["Records", "Records"]:
        """The games to learn from, and those to choose a checkpoint by. Too few games leave none for tests."""
        percent = self.keys % 100
        usable = (percent >= TEST_PERCENT) | (percent < TEST_PERCENT).all()
        selection = usable & (percent < TEST_PERCENT + SELECTION_PERCENT)
        learned, chosen = (part if part.any() else usable for part in (usable & ~selection, selection))
        return self.pick(np.flatnonzero(learned)), self.pick(np.flatnonzero(chosen))

    def positions(self, game: Go) -> np.ndarray:
        """Those in which a stone was played."""
        return stones_played(self.steps, game)

    def games_of(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends, positions, side="right")

    def replay(self, game: Go, games: np.ndarray, stops: np.ndarray, turned: np.ndarray) -> np.ndarray:
        """Rows of states: each game before the step `stops`, with its moves as its row of `turned` has them."""
        states = np.tile(game.initial(), (len(games), 1))
        _replay_rows(game.rules, states.view(STATE)[:, 0], self.steps, self.starts[games], stops, turned)
        return states

    def states_at(self, game: Go, positions: np.ndarray, turned: np.ndarray) -> np.ndarray:
        states = self.replay(game, self.games_of(positions), positions, turned)
        states[:, 0] = self.steps[positions] & WHITE_STEP != 0
        return states

    def moves_at(self, positions: np.ndarray, turned: np.ndarray) -> np.ndarray:
        return turned[np.arange(len(positions)), self.steps[positions] & MOVE_BITS]
