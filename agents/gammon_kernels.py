"""TD-Gammon's network as Numba kernels: playing a game by it, and learning from one.

A play changes a few of the inputs, so a candidate costs a few rows of the first layer, and not a matrix product.
"""

import math
from typing import NamedTuple

import numpy as np

from ..core.kernels import arithmetic_kernel
from ..environments.games.backgammon_rules import (
    BOARD_BYTES,
    CHECKERS,
    OFF,
    SLOTS,
    START,
    Plays,
    copy_board,
    list_plays,
    points_won,
    roll,
    turn_board,
)

# The outcomes, for the side that has just moved. Reversed, they are the opponent's.
POINTS = np.array([-3, -2, -1, 1, 2, 3], np.float32)
OUTCOMES, UNITS = len(POINTS), 4
EMPTY = np.zeros(BOARD_BYTES, np.int8)

# [slot, checkers, unit]. A point has Tesauro's four: at least one, two and three checkers, and half of those beyond.
_COUNTS = np.arange(CHECKERS + 1)[:, None]
ENCODING = np.tile(np.hstack([np.arange(1, 4) <= _COUNTS, (_COUNTS - 3).clip(0) / 2]), (2 * SLOTS, 1, 1)).astype("f4")
ENCODING[[OFF, SLOTS + OFF]] = np.hstack([_COUNTS >= 1, (_COUNTS - 5 * np.arange(3)).clip(0, 5) / 5])


class Net(NamedTuple):
    """Keras's weights, in their order, but with the second kernel transposed."""

    first: np.ndarray
    first_bias: np.ndarray
    second: np.ndarray
    second_bias: np.ndarray


class Room(NamedTuple):
    """What one thread works in."""

    plays: Plays
    board: np.ndarray
    base: np.ndarray
    hidden: np.ndarray
    chances: np.ndarray
    target: np.ndarray

    @classmethod
    def make(cls, width: int) -> "Room":
        return cls(Plays.make(), EMPTY.copy(), *np.empty((2, width), np.float32), *np.empty((2, OUTCOMES), np.float32))


@arithmetic_kernel
def _add(target: np.ndarray, factor: float, row: np.ndarray) -> None:
    for unit in range(len(target)):
        target[unit] += factor * row[unit]


@arithmetic_kernel
def _sum_inputs(net: Net, known: np.ndarray, sums: np.ndarray, board: np.ndarray, hidden: np.ndarray) -> None:
    """The hidden units' inputs for `board`, from their `sums` for the board `known`."""
    for unit in range(len(hidden)):
        hidden[unit] = sums[unit]
    for slot in range(2 * SLOTS):
        if board[slot] != known[slot]:
            for unit in range(UNITS):
                change = ENCODING[slot, board[slot], unit] - ENCODING[slot, known[slot], unit]
                if change:
                    _add(hidden, change, net.first[slot * UNITS + unit])


@arithmetic_kernel
def _finish(net: Net, hidden: np.ndarray, chances: np.ndarray) -> float:
    """Fills in the outcomes' `chances`, and returns the equity."""
    zero, weights = np.float32(0), net.second
    a = b = c = d = e = f = zero
    for unit in range(len(hidden)):
        active = max(hidden[unit], zero)
        a, b, c = a + active * weights[0, unit], b + active * weights[1, unit], c + active * weights[2, unit]
        d, e, f = d + active * weights[3, unit], e + active * weights[4, unit], f + active * weights[5, unit]
    largest, total, equity = np.float32(-1e30), zero, zero
    for outcome, logit in enumerate((a, b, c, d, e, f)):
        chances[outcome] = logit + net.second_bias[outcome]
        largest = max(largest, chances[outcome])
    for outcome in range(OUTCOMES):
        chances[outcome] = math.exp(chances[outcome] - largest)
        total += chances[outcome]
    for outcome in range(OUTCOMES):
        chances[outcome] /= total
        equity += chances[outcome] * POINTS[outcome]
    return float(equity)


@arithmetic_kernel
def evaluate(net: Net, board: np.ndarray, room: Room) -> float:
    _sum_inputs(net, EMPTY, net.first_bias, board, room.hidden)
    return _finish(net, room.hidden, room.chances)


@arithmetic_kernel
def _best_play(net: Net, start: int, stop: int, room: Room) -> int:
    if stop - start == 1:
        return start
    _sum_inputs(net, EMPTY, net.first_bias, room.board, room.base)
    best, highest = start, -1e30
    for row in range(start, stop):
        if room.plays.boards[row, OFF] == CHECKERS:
            return row
        _sum_inputs(net, room.board, room.base, room.plays.boards[row], room.hidden)
        equity = _finish(net, room.hidden, room.chances)
        if equity > highest:
            best, highest = row, equity
    return best


@arithmetic_kernel
def play_games(
    first: Net, second: Net, streams: np.ndarray, games: np.ndarray, lengths: np.ndarray, room: Room
) -> None:
    """Writes the board after each play into `games[game, ply]`, from the side that made it."""
    for game in range(len(games)):
        copy_board(START, room.board)
        for ply in range(games.shape[1]):
            high, low = roll(streams[game : game + 1], ply == 0)
            start, stop = list_plays(room.board, high, low, room.plays)
            copy_board(room.plays.boards[_best_play(second if ply % 2 else first, start, stop, room)], room.board)
            copy_board(room.board, games[game, ply])
            lengths[game] = ply + 1
            if points_won(room.board):
                break
            turn_board(room.board)


@arithmetic_kernel
def learn_from_games(net: Net, games: np.ndarray, lengths: np.ndarray, rate: float, decay: float, room: Room) -> float:
    """Moves each position's chances towards its λ-return, from a game's end backwards. Returns Σ (equity's error)²."""
    chances, target, total = room.chances, room.target, 0.0
    for game in range(len(games)):
        for ply in range(lengths[game] - 1, -1, -1):
            board = games[game, ply]
            error, won = -evaluate(net, board, room), points_won(board)
            for outcome in range(OUTCOMES):
                if ply == lengths[game] - 1:
                    # A game that was cut short ends on the network's own estimate.
                    target[outcome] = POINTS[outcome] == won if won else chances[outcome]
                error += target[outcome] * POINTS[outcome]
            total += error**2
            _descend(net, board, np.float32(rate), room)
            for outcome in range(0 if won else OUTCOMES):
                target[outcome] += (1 - decay) * (chances[outcome] - target[outcome])
            for outcome in range(OUTCOMES // 2):
                target[outcome], target[-1 - outcome] = target[-1 - outcome], target[outcome]
    return total


@arithmetic_kernel
def _descend(net: Net, board: np.ndarray, rate: np.float32, room: Room) -> None:
    """One step down the cross-entropy from `room.target`, just after `evaluate`."""
    zero, hidden, slopes = np.float32(0), room.hidden, room.base
    for unit in range(len(hidden)):
        hidden[unit], slopes[unit] = max(hidden[unit], zero), zero
    for outcome in range(OUTCOMES):
        step = rate * (room.target[outcome] - room.chances[outcome])
        _add(slopes, step, net.second[outcome])
        _add(net.second[outcome], step, hidden)
        net.second_bias[outcome] += step
    for unit in range(len(hidden)):
        slopes[unit] = slopes[unit] if hidden[unit] > zero else zero
        net.first_bias[unit] += slopes[unit]
    for slot in range(2 * SLOTS):
        for unit in range(UNITS if board[slot] else 0):
            amount = ENCODING[slot, board[slot], unit]
            if amount:
                _add(net.first[slot * UNITS + unit], amount, slopes)
