"""The rules of backgammon, without the cube, as Numba kernels.

A board has the mover's 26 slots and then the opponent's. Each side counts its own way: slot 0 holds the checkers that
are borne off, 1 to 24 are the points, and 25 is the bar. A play is all that one roll moves. Its code is the dice in
the order in which they are used, and then the slots that checkers leave.
"""

from typing import NamedTuple

import numpy as np

from ...core.kernels import kernel
from .rules import below, next_noise

OFF, HOME, BAR, SLOTS, CHECKERS = 0, 6, 25, 26, 15
# Padded, so that a board is copied as whole vectors.
BOARD_BYTES = 64
ROLLS = 36
# Doubles move any four of 15 lone checkers in 3,060 ways, and parts of plays take 816 more rows.
MAX_PLAYS = 4096

START = np.zeros(BOARD_BYTES, np.int8)
START[np.add.outer([0, SLOTS], [24, 13, 8, 6])] = 2, 5, 3, 5
_KEYS = np.random.default_rng(0).integers(2**56, size=2 * SLOTS)


class Plays(NamedTuple):
    """Room for `list_plays`: by row, the board after a play, still from the mover's side, its code and its hash."""

    boards: np.ndarray
    codes: np.ndarray
    keys: np.ndarray

    @classmethod
    def make(cls) -> "Plays":
        return cls(np.empty((MAX_PLAYS, BOARD_BYTES), np.int8), *np.empty((2, MAX_PLAYS), np.int64))


def unpack(code: int) -> tuple[tuple[int, int], list[tuple[int, int]]]:
    """The dice, and each checker's move as the slot that it leaves and its die."""
    origins, (first, second) = code // ROLLS, (die + 1 for die in divmod(code % ROLLS, 6))
    moves = [(origins // SLOTS**index % SLOTS, second if index else first) for index in range(4)]
    return (first, second), [move for move in moves if move[0]]


@kernel
def roll(stream: np.ndarray, opening: bool) -> tuple[int, int]:
    """The higher die first. The opening roll is never a double."""
    while True:
        first, second = divmod(below(ROLLS, next_noise(stream)), 6)
        if first != second or not opening:
            return max(first, second) + 1, min(first, second) + 1


@kernel
def copy_board(source: np.ndarray, target: np.ndarray) -> None:
    for slot in range(BOARD_BYTES):
        target[slot] = source[slot]


@kernel
def turn_board(board: np.ndarray) -> None:
    for slot in range(SLOTS):
        board[slot], board[SLOTS + slot] = board[SLOTS + slot], board[slot]


@kernel
def move_checker(board: np.ndarray, origin: int, die: int) -> int:
    """Returns the change in the board's hash."""
    end = max(origin - die, OFF)
    board[origin] -= 1
    board[end] += 1
    blot = SLOTS + BAR - end
    if end == OFF or board[blot] == 0:
        return _KEYS[end] - _KEYS[origin]
    board[blot] = 0
    board[SLOTS + BAR] += 1
    return _KEYS[end] - _KEYS[origin] + _KEYS[blot]


@kernel
def points_won(board: np.ndarray) -> int:
    """By the side that has just moved: 0 while the game goes on, 2 for a gammon and 3 for a backgammon."""
    if board[OFF] < CHECKERS or board[SLOTS + OFF]:
        return int(board[OFF] == CHECKERS)
    for slot in range(BAR - HOME, SLOTS):
        if board[SLOTS + slot]:
            return 3
    return 2


@kernel
def list_plays(board: np.ndarray, high: int, low: int, plays: Plays) -> tuple[int, int]:
    """The rows of `plays` that hold the legal ones, each leading to another board. With none, it is one that passes.

    Plays grow by a move a round. Whatever can be played can be played from the back forwards, so only that is tried.
    """
    copy_board(board, plays.boards[0])
    plays.codes[0], plays.keys[0] = (high - 1) * 6 + low - 1, 0
    start, stop = 0, 1
    count = with_high = _extend(plays, 0, high, BAR, plays.codes[0], ROLLS, 1, MAX_PLAYS)
    if high != low:
        count = _extend(plays, 0, low, BAR, (low - 1) * 6 + high - 1, ROLLS, count, MAX_PLAYS)
    place = ROLLS
    for _ in range(3 if high == low else 1):
        if count == stop:
            break
        start, stop = stop, count
        for row in range(start, stop):
            code = plays.codes[row]
            distinct_from = MAX_PLAYS if high == low else stop
            count = _extend(plays, row, code % 6 + 1, code // place % SLOTS, code, place * SLOTS, count, distinct_from)
        place *= SLOTS
    if count > stop:
        return stop, count
    # If either die can be played but not both, the higher one must be.
    return (start, with_high) if start == 1 and with_high > 1 else (start, stop)


@kernel
def _extend(plays: Plays, row: int, die: int, last: int, code: int, place: int, count: int, distinct_from: int) -> int:
    """Adds each way to go on with `die`, from slot `last` or nearer, that no row from `distinct_from` on has."""
    board, rear = plays.boards[row], BAR
    while rear and not board[rear]:
        rear -= 1
    for origin in range(min(rear, last), BAR - 1 if rear == BAR else OFF, -1):
        if not board[origin]:
            continue
        if origin > die:
            if board[SLOTS + BAR - origin + die] > 1:
                continue
        elif rear > HOME or (origin < die and origin < rear):
            break
        copy_board(board, plays.boards[count])
        key = plays.keys[count] = plays.keys[row] + move_checker(plays.boards[count], origin, die)
        plays.codes[count], repeats = code + origin * place, 0
        for other in range(distinct_from, count):
            repeats += plays.keys[other] == key
        count += repeats == 0
    return count
