"""The features of AlphaGo's rollout policy: the shape around a point, and how it answers the last move.

A pattern is a number with four equal quadrants, from north clockwise. A quadrant holds the neighbour in its
direction, whether that is in atari, the diagonal that follows it, and in a diamond the point two steps away.
"""

from functools import cache

import numpy as np

from ...core.kernels import Record, kernel
from .go_rules import BLACK, BORDER, WHITE, in_atari, is_stone

SHAPE_BITS, DIAMOND_BITS = 5, 7
IN_ATARI, DIAGONAL, FAR = 4, 3, 5
# The rows and columns from the last move to the points that count as its answers: all within a knight's move.
REPLIES = np.array([(r, c) for r in range(-2, 3) for c in range(-2, 3) if 0 < abs(r) + abs(c) < 4])
REPLY_COUNT = len(REPLIES)
# The lines from the edge that are told apart, and the sizes of chain.
LINES, SIZES = 6, 3
# A neighbour is one of six things and a diagonal one of four; this many shapes differ under all symmetries.
SHAPE_COUNT = 42_990
DIAMOND_ROWS = 16_381

# Where each kind of feature begins among the weights.
SHAPE = 0
REPLY_SHAPE = SHAPE + SHAPE_COUNT
PLACE = REPLY_SHAPE + SHAPE_COUNT
DISTANCE = PLACE + LINES**2
SAVE = DISTANCE + 6
CAPTURE = SAVE + SIZES
DIAMOND = CAPTURE + SIZES
FEATURES = DIAMOND + DIAMOND_ROWS * REPLY_COUNT


@kernel
def _quadrant(state: Record, neighbor: int, diagonal: int) -> int:
    color = state.color[neighbor]
    return (
        color | IN_ATARI * (is_stone(color) & in_atari(state, state.head[neighbor])) | state.color[diagonal] << DIAGONAL
    )


@kernel
def shape_at(state: Record, point: int) -> int:
    """The 3×3 pattern around a point of the board."""
    up, down = point - state.stride, point + state.stride
    return (
        _quadrant(state, up, up + 1)
        | _quadrant(state, point + 1, down + 1) << SHAPE_BITS
        | _quadrant(state, down, down - 1) << 2 * SHAPE_BITS
        | _quadrant(state, point - 1, up - 1) << 3 * SHAPE_BITS
    )


@kernel
def diamond_at(state: Record, point: int) -> int:
    """The twelve points around one, as the mover sees them."""
    shape, pattern = shape_at(state, point), 0
    for side, step in enumerate((-state.stride + 0, 1, state.stride + 0, -1)):
        quadrant = shape >> side * SHAPE_BITS & 2**SHAPE_BITS - 1
        far = BORDER if quadrant & BORDER == BORDER else state.color[point + 2 * step]
        pattern |= (quadrant | far << FAR) << side * DIAMOND_BITS
    return _swap_colors(pattern, DIAMOND_BITS) if state.mover else pattern


@kernel
def _in_each_quadrant(bits: int, width: int) -> int:
    return bits * (1 | 1 << width | 1 << 2 * width | 1 << 3 * width)


@kernel
def _swap_colors(pattern: int, width: int) -> int:
    low = _in_each_quadrant((1 | 1 << DIAGONAL | 1 << FAR) & (1 << width) - 1, width)
    stones = (pattern ^ pattern >> 1) & low
    return pattern ^ stones * (BLACK | WHITE)


@kernel
def _rotate(pattern: int, width: int) -> int:
    """A quarter turn, clockwise."""
    return (pattern << width | pattern >> 3 * width) & (1 << 4 * width) - 1


@kernel
def canonical(pattern: int, width: int) -> tuple[int, int]:
    """The least of a pattern's images, and the symmetry that gives it: 4 if mirrored, plus the turns after that."""
    reversed_, diagonals = 0, _in_each_quadrant(BORDER << DIAGONAL, width)
    for side in range(4):
        reversed_ |= (pattern >> side * width & (1 << width) - 1) << (3 - side) * width
    # Left and right change places, and each diagonal then follows the other of its two neighbours.
    mirrored = reversed_ & diagonals | _rotate(reversed_ & ~diagonals, width)
    least = pattern << 3
    for turns in range(4):
        least = min(least, pattern << 3 | turns, mirrored << 3 | 4 + turns)
        pattern, mirrored = _rotate(pattern, width), _rotate(mirrored, width)
    return least >> 3, least & 7


@kernel
def _number_shapes(numbers: np.ndarray) -> int:
    count = 0
    for pattern in range(len(numbers)):
        # Only a stone can be in atari.
        if (pattern >> 2) & ~(pattern ^ pattern >> 1) & _in_each_quadrant(1, SHAPE_BITS) == 0:
            least = canonical(pattern, SHAPE_BITS)[0]
            numbers[pattern, 0] = count if least == pattern else numbers[least, 0]
            count += least == pattern
    for pattern in range(len(numbers)):
        numbers[pattern, 1] = numbers[_swap_colors(pattern, SHAPE_BITS), 0]
    return count


@cache
def shape_numbers() -> np.ndarray:
    """[pattern, mover]: a number that a shape shares with its images."""
    numbers = np.zeros((1 << 4 * SHAPE_BITS, 2), np.uint16)
    count = _number_shapes(numbers)
    assert count == SHAPE_COUNT, count
    return numbers


def _turned_replies() -> np.ndarray:
    """[symmetry, reply]: the reply that each becomes."""
    index, table = {tuple(reply): number for number, reply in enumerate(REPLIES)}, []
    for mirror in (1, -1):
        replies = REPLIES * (1, mirror)
        for _ in range(4):
            table.append([index[tuple(reply)] for reply in replies])
            replies = replies[:, ::-1] * (1, -1)
    return np.array(table, np.uint8)


TURNED_REPLIES = _turned_replies()
