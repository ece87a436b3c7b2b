"""The rules of Go as kernels: captures, no suicide, positional superko, area scoring.

The board has a border, one column of which serves both sides. A chain counts a liberty once for each stone that
touches it. With the sum of those points and of their squares, that tells at once whether it has a single liberty.
"""

from typing import Any

import numpy as np

from ...core.kernels import Record, kernel
from .rules import DRAW, LOSS, UNDECIDED, WIN, below

MAX_SIZE = 19
POINTS = (MAX_SIZE + 2) * (MAX_SIZE + 1) + 1
MAX_PLIES = 2 * MAX_SIZE**2
EMPTY, BLACK, WHITE, BORDER = 0, 1, 2, 3
# The first point is border, so it can stand for a pass or for no point.
NOWHERE = 0
HISTORY = 8
PLANES, PAPER_PLANES = 12, 2 * HISTORY + 1

STATE = np.dtype(
    [
        ("mover", "u1"),
        *((name, "i2") for name in ("size", "stride", "plies", "max_plies", "passes", "ko", "empty_count")),
        ("last", "i2", 2),
        ("komi", "f4"),
        ("key", "i8"),
        ("color", "u1", POINTS),
        # The colours that have ever stood on a point. Only they can repeat a position there.
        ("ever", "u1", POINTS),
        # A point's last eight colours, two bits each, as they were at the ply when it last changed.
        ("past", "u2", POINTS),
        ("changed", "i2", POINTS),
        # A chain is a ring of stones; its counts are kept at its head.
        *((name, "i2", POINTS) for name in ("head", "next", "stones", "touches")),
        *((name, "i4", POINTS) for name in ("touch_sum", "touch_squares")),
        # The empty points, and each one's place among them.
        ("empties", "i2", POINTS),
        ("place", "i2", POINTS),
        ("keys", "i8", MAX_PLIES + 1),
    ],
    align=True,
)
ZOBRIST = np.random.default_rng(2017).integers(2**63, size=(3, POINTS))


@kernel
def point_of(state: Record, move: int) -> int:
    return NOWHERE if move == state.size**2 else move + move // state.size + state.stride + 1


@kernel
def move_at(state: Record, point: int) -> int:
    return state.size**2 if point == NOWHERE else point - point // state.stride - state.stride


@kernel
def beside(state: Record, point: int) -> tuple[int, int, int, int]:
    return point - state.stride, point - 1, point + 1, point + state.stride


@kernel
def is_stone(color: int) -> bool:
    return BLACK <= color <= WHITE


@kernel
def in_atari(state: Record, head: int) -> bool:
    return state.touches[head] * state.touch_squares[head] == state.touch_sum[head] * state.touch_sum[head]


@kernel
def last_liberty(state: Record, head: int) -> int:
    """Of a chain in atari."""
    return state.touch_sum[head] // state.touches[head]


@kernel
def _touch(state: Record, head: int, liberty: int, change: int) -> None:
    state.touches[head] += change
    state.touch_sum[head] += change * liberty
    state.touch_squares[head] += change * liberty * liberty


@kernel
def _recent_colors(state: Record, point: int) -> int:
    shift = 2 * min(state.plies - state.changed[point], HISTORY)
    return ((state.past[point] << shift) | (state.color[point] * 0x5555 & ((1 << shift) - 1))) & 0xFFFF


@kernel
def _paint(state: Record, point: int, color: int) -> None:
    state.past[point] = _recent_colors(state, point) & ~3 | color
    state.changed[point] = state.plies
    state.key ^= ZOBRIST[color | state.color[point], point]
    state.color[point] = color
    state.ever[point] |= color
    if color == EMPTY:
        state.empties[state.empty_count], state.place[point] = point, state.empty_count
        state.empty_count += 1
    else:
        state.empty_count -= 1
        moved = state.empties[state.empty_count]
        state.empties[state.place[point]], state.place[moved] = moved, state.place[point]


@kernel
def _join(state: Record, kept: int, absorbed: int) -> None:
    if state.stones[kept] < state.stones[absorbed]:
        kept, absorbed = absorbed, kept
    stone = absorbed
    for _ in range(state.stones[absorbed]):
        state.head[stone] = kept
        stone = state.next[stone]
    state.next[kept], state.next[absorbed] = state.next[absorbed], state.next[kept]
    state.stones[kept] += state.stones[absorbed]
    state.touches[kept] += state.touches[absorbed]
    state.touch_sum[kept] += state.touch_sum[absorbed]
    state.touch_squares[kept] += state.touch_squares[absorbed]


@kernel
def _capture(state: Record, head: int) -> int:
    stone, captor = head, state.color[head] ^ BORDER
    for _ in range(state.stones[head]):
        _paint(state, stone, EMPTY)
        for neighbor in beside(state, stone):
            if state.color[neighbor] == captor:
                _touch(state, state.head[neighbor], stone, 1)
        stone = state.next[stone]
    return state.stones[head]


@kernel
def put_stone(state: Record, point: int, color: int) -> None:
    _paint(state, point, color)
    state.head[point] = state.next[point] = point
    state.stones[point] = 1
    state.touches[point] = state.touch_sum[point] = state.touch_squares[point] = 0
    for neighbor in beside(state, point):
        if state.color[neighbor] == EMPTY:
            _touch(state, point, neighbor, 1)
        elif state.color[neighbor] != BORDER:
            _touch(state, state.head[neighbor], point, -1)
    captured, emptied = 0, NOWHERE
    for neighbor in beside(state, point):
        if state.color[neighbor] == color:
            if state.head[neighbor] != state.head[point]:
                _join(state, state.head[neighbor], state.head[point])
        elif state.color[neighbor] == color ^ BORDER and state.touches[state.head[neighbor]] == 0:
            captured += _capture(state, state.head[neighbor])
            emptied = neighbor
    head = state.head[point]
    state.ko = emptied if captured == 1 and state.stones[head] == 1 and state.touches[head] == 1 else NOWHERE
    state.keys[state.plies] = state.key


@kernel
def would_breathe(state: Record, point: int) -> bool:
    """Whether the mover's stone on this empty point would have a liberty, after its captures."""
    for neighbor in beside(state, point):
        color = state.color[neighbor]
        if color == EMPTY:
            return True
        if color != BORDER and in_atari(state, state.head[neighbor]) != (color == state.mover + 1):
            return True
    return False


@kernel
def _would_repeat(state: Record, point: int) -> bool:
    color = state.mover + 1
    if not state.ever[point] & color:
        return False
    key, neighbors = state.key ^ ZOBRIST[color, point], beside(state, point)
    for index, neighbor in enumerate(neighbors):
        stone = state.head[neighbor]
        if (
            state.color[neighbor] == color ^ BORDER
            and in_atari(state, stone)
            and is_first_of_chain(state, neighbors, index)
        ):
            for _ in range(state.stones[stone]):
                key ^= ZOBRIST[color ^ BORDER, stone]
                stone = state.next[stone]
    repeats = False
    for ply in range(state.plies):
        repeats |= state.keys[ply] == key
    return repeats


@kernel
def is_first_of_chain(state: Record, neighbors: tuple[int, int, int, int], index: int) -> bool:
    for earlier in range(index):
        if is_stone(state.color[neighbors[earlier]]) and state.head[neighbors[earlier]] == state.head[neighbors[index]]:
            return False
    return True


@kernel
def is_legal(state: Record, point: int) -> bool:
    return state.color[point] == EMPTY and would_breathe(state, point) and not _would_repeat(state, point)


@kernel
def accepts(state: Record, move: int) -> bool:
    """Other rules allow repetitions that ours do not, and go on after two passes."""
    point = point_of(state, move)
    if state.plies >= MAX_PLIES or point == NOWHERE:
        return state.plies < MAX_PLIES
    retakes_ko = point == state.ko and state.color[state.last[0]] != state.mover + 1
    return state.color[point] == EMPTY and not retakes_ko and would_breathe(state, point)


@kernel
def is_own_eye(state: Record, point: int) -> bool:
    color = state.mover + 1
    for neighbor in beside(state, point):
        if not state.color[neighbor] & color:
            return False
    hostile, on_edge = 0, False
    for corner in (
        point - state.stride - 1,
        point - state.stride + 1,
        point + state.stride - 1,
        point + state.stride + 1,
    ):
        hostile += state.color[corner] == color ^ BORDER
        on_edge |= state.color[corner] == BORDER
    return hostile + on_edge < 2


@kernel
def count_area(state: Record, reach: np.ndarray) -> float:
    """Black's lead, after komi. `reach` is left with the colours that each point is or leads to (Tromp–Taylor)."""
    for point in range(POINTS):
        reach[point] = state.color[point] if state.color[point] != BORDER else EMPTY
    spreading = True
    while spreading:
        spreading = False
        for index in range(state.empty_count):
            point = state.empties[index]
            colors = reach[point]
            for neighbor in beside(state, point):
                colors |= reach[neighbor]
            spreading |= colors != reach[point]
            reach[point] = colors
    lead = 0
    for point in range(POINTS):
        lead += (reach[point] == BLACK) - (reach[point] == WHITE)
    return lead - state.komi


def play(state: Record, move: int) -> int:
    point = point_of(state, move)
    state.plies += 1
    if point == NOWHERE:
        state.passes += 1
        state.ko, state.keys[state.plies] = NOWHERE, state.key
    else:
        state.passes = 0
        put_stone(state, point, state.mover + 1)
    state.last[0], state.last[1] = point, state.last[0]
    state.mover ^= 1
    return 0


def legal(state: Record, moves: Any) -> int:
    count = 0
    for row in range(state.size):
        for column in range(state.size):
            if is_legal(state, (row + 1) * state.stride + column + 1):
                moves[count] = row * state.size + column
                count += 1
    moves[count] = state.size**2
    return count + 1


def outcome(state: Record, _: int) -> int:
    if state.passes < 2 and state.plies < state.max_plies:
        return UNDECIDED
    lead = count_area(state, np.empty(POINTS, np.uint8)) * (1 - 2 * state.mover)
    return WIN if lead > 0 else LOSS if lead < 0 else DRAW


def may_end(state: Record, move: int) -> int:
    return state.passes > 0 and move == state.size**2


def random_move(state: Record, noise: int) -> int:
    """Never into one's own eye, and a pass only if nothing else is left. Of repetitions, it avoids simple ko."""
    index = below(state.empty_count, noise)
    for _ in range(state.empty_count):
        point = state.empties[index]
        if point != state.ko and not is_own_eye(state, point) and would_breathe(state, point):
            return move_at(state, point)
        index = index + 1 if index + 1 < state.empty_count else 0
    return state.size**2


def encode(state: Record, planes: Any) -> int:
    liberties = np.zeros(POINTS, np.int16)
    for index in range(state.empty_count):
        neighbors = beside(state, state.empties[index])
        for side, neighbor in enumerate(neighbors):
            if is_stone(state.color[neighbor]) and is_first_of_chain(state, neighbors, side):
                liberties[state.head[neighbor]] += 1
    for row in range(state.size):
        for column in range(state.size):
            at, point = (row * state.size + column) * PLANES, (row + 1) * state.stride + column + 1
            color = state.color[point]
            count = 0 if color == EMPTY else min(liberties[state.head[point]], 4)
            planes[at] = color == state.mover + 1
            planes[at + 1] = color == WHITE - state.mover
            for level in range(1, 5):
                planes[at + 1 + level] = count == level
            planes[at + 6] = color == EMPTY and not is_legal(state, point)
            planes[at + 7] = point == state.last[0]
            planes[at + 8] = point == state.last[1]
            planes[at + 9] = state.passes > 0
            planes[at + 10] = state.mover == 0
            planes[at + 11] = 1
    return 0


def encode_as_paper(state: Record, planes: Any) -> int:
    for move in range(state.size**2):
        at, colors = move * PAPER_PLANES, _recent_colors(state, point_of(state, move))
        for age in range(HISTORY):
            color = colors >> (2 * age) & 3
            planes[at + 2 * age] = color == state.mover + 1
            planes[at + 2 * age + 1] = color == WHITE - state.mover
        planes[at + 2 * HISTORY] = state.mover == 0
    return 0
