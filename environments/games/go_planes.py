"""AlphaGo's input planes (Silver et al. 2016, Extended Data Table 2), with the ladders read out."""

from typing import Any

import numpy as np

from ...core.kernels import Record, kernel
from .go_rules import (
    BORDER,
    EMPTY,
    NOWHERE,
    POINTS,
    STATE,
    beside,
    in_atari,
    is_first_of_chain,
    is_legal,
    is_own_eye,
    is_stone,
    last_liberty,
    point_of,
    put_stone,
    would_breathe,
)

# A count takes this many planes, the last of which stands for "or more".
LEVELS = 8
OWN, OPPOSING, VACANT, ONES = range(4)
AGE, LIBERTIES, CAPTURES, SELF_ATARI, LIBERTIES_AFTER = range(4, 44, LEVELS)
LADDER_CAPTURE, LADDER_ESCAPE, SENSIBLE, ZEROS, BLACK_MOVES, PLANES = range(44, 50)
# The policy sees all but the mover's colour.
POLICY_PLANES = BLACK_MOVES

# A ladder across the board takes 70 plies. A chase that goes past either limit counts as an escape.
MAX_DEPTH, MAX_TRIES = 100, 400
# The moves to try at one ply of a ladder.
OPTIONS = np.dtype([("count", "i2"), ("tried", "i2"), ("points", "i2", LEVELS)])


@kernel
def _include(points: np.ndarray, count: int, point: int) -> int:
    """Adds to a small set, unless that is full, and returns its size."""
    for index in range(count):
        if points[index] == point:
            return count
    if count == len(points):
        return count
    points[count] = point
    return count + 1


@kernel
def _is_liberty_after(state: Record, point: int, color: int, played: int) -> bool:
    if state.color[point] == EMPTY:
        return point != played
    if played == NOWHERE or state.color[point] != color ^ BORDER:
        return False
    head = state.head[point]
    return state.touch_sum[head] == played * state.touches[head] and in_atari(state, head)


@kernel
def _gather_liberties(state: Record, stone: int, played: int, points: np.ndarray, count: int) -> int:
    """Adds the liberties that a chain has once its side has played there, if anywhere."""
    color = state.color[stone]
    for _ in range(state.stones[state.head[stone]]):
        for neighbor in beside(state, stone):
            if _is_liberty_after(state, neighbor, color, played):
                count = _include(points, count, neighbor)
        if count == len(points):
            break
        stone = state.next[stone]
    return count


@kernel
def _consequences(state: Record, point: int, points: np.ndarray) -> tuple[int, int, int]:
    """Of the mover's stone there: the stones that it captures, and its chain's stones and liberties."""
    color, neighbors = state.mover + 1, beside(state, point)
    captured, stones, liberties = 0, 1, 0
    for side, neighbor in enumerate(neighbors):
        if _is_liberty_after(state, neighbor, color, point):
            liberties = _include(points, liberties, neighbor)
        if is_stone(state.color[neighbor]) and is_first_of_chain(state, neighbors, side):
            head = state.head[neighbor]
            if state.color[neighbor] == color:
                stones += state.stones[head]
                liberties = _gather_liberties(state, neighbor, point, points, liberties)
            elif in_atari(state, head):
                captured += state.stones[head]
    return captured, stones, liberties


@kernel
def _list_options(state: Record, prey: int, options: Record) -> int:
    """The prey's liberties, whose number is returned, and for its own side the captures that would free it."""
    liberties = options.count = _gather_liberties(state, prey, NOWHERE, options.points, 0)
    options.tried = 0
    if state.mover + 1 == state.color[prey]:
        stone = prey
        for _ in range(state.stones[state.head[prey]]):
            for neighbor in beside(state, stone):
                if state.color[neighbor] == state.color[prey] ^ BORDER and in_atari(state, state.head[neighbor]):
                    options.count = _include(options.points, options.count, last_liberty(state, state.head[neighbor]))
            stone = state.next[stone]
    return liberties


@kernel
def _wins_ladder(state: Record, point: int, prey: int, line: np.ndarray, options: np.ndarray) -> bool:
    """Whether the mover's stone there saves `prey`, if that is its own, or else dooms it."""
    hunted, depth = state.color[prey], 0
    line[0] = state
    options[0].count, options[0].tried, options[0].points[0] = 1, 0, point
    for _ in range(MAX_TRIES):
        now, choice = line[depth], options[depth]
        if choice.tried == choice.count:
            # The mover has lost here, so the move before has won, and the one before that must be replaced.
            if depth < 2:
                return depth == 1
            depth -= 2
            continue
        tried = choice.points[choice.tried]
        choice.tried += 1
        if tried == now.ko or not would_breathe(now, tried):
            continue
        if depth + 1 == len(line):
            break
        line[depth + 1] = now
        after = line[depth + 1]
        put_stone(after, tried, now.mover + 1)
        after.mover ^= 1
        liberties = _list_options(after, prey, options[depth + 1])
        if now.mover + 1 != hunted:
            # A capture may have given the prey room.
            depth += liberties == 1
        elif liberties > 1:
            options[depth + 1].count *= liberties == 2
            depth += 1
    return state.mover + 1 == hunted


@kernel
def _count(planes: Any, first: int, level: int) -> None:
    planes[first + min(level, LEVELS - 1)] = 1


def encode(state: Record, planes: Any) -> int:
    color, cells = state.mover + 1, state.size**2
    line, options, points = np.empty(MAX_DEPTH, STATE), np.empty(MAX_DEPTH, OPTIONS), np.empty(LEVELS, np.int16)
    liberties, ladders = np.zeros(POINTS, np.uint8), np.zeros((POINTS, 2), np.uint8)
    for head in range((state.size + 1) * state.stride):
        if is_stone(state.color[head]) and state.head[head] == head:
            first, own = options[MAX_DEPTH - 1], state.color[head] == color
            liberties[head] = _gather_liberties(state, head, NOWHERE, points, 0)
            if liberties[head] == (1 if own else 2):
                _list_options(state, head, first)
                for point in first.points[: first.count].copy():
                    ladders[point, int(own)] |= _wins_ladder(state, point, head, line, options)
    for index in range(cells * PLANES):
        planes[index] = 0
    for cell in range(cells):
        at, point = cell * PLANES, point_of(state, cell)
        planes[at + ONES], planes[at + BLACK_MOVES] = 1, state.mover == 0
        if state.color[point] != EMPTY:
            planes[at + (OWN if state.color[point] == color else OPPOSING)] = 1
            _count(planes, at + AGE, state.plies - state.changed[point])
            _count(planes, at + LIBERTIES, liberties[state.head[point]] - 1)
            continue
        planes[at + VACANT] = 1
        if is_legal(state, point):
            captured, stones, left = _consequences(state, point, points)
            _count(planes, at + CAPTURES, captured)
            _count(planes, at + LIBERTIES_AFTER, left - 1)
            if left == 1:
                _count(planes, at + SELF_ATARI, stones - 1)
            planes[at + LADDER_CAPTURE], planes[at + LADDER_ESCAPE] = ladders[point, 0], ladders[point, 1]
            planes[at + SENSIBLE] = not is_own_eye(state, point)
    return 0
