"""AlphaGo's rollout policy: a linear softmax over patterns, kept up to date from move to move.

A point's odds are the product of its features' factors, which are the exponentials of their weights. Those that the
last move has no part in change only near a move, so they are stored, with sums over blocks of points.
"""

from typing import NamedTuple

import numpy as np

from ...core.kernels import Record, inlined_kernel, kernel
from .go import Go
from .go_patterns import (
    CAPTURE,
    DIAMOND,
    DIAMOND_BITS,
    DIAMOND_ROWS,
    DISTANCE,
    FEATURES,
    LINES,
    PLACE,
    REPLIES,
    REPLY_COUNT,
    REPLY_SHAPE,
    SAVE,
    SHAPE,
    SIZES,
    TURNED_REPLIES,
    canonical,
    diamond_at,
    shape_at,
    shape_numbers,
)
from .go_records import Records, take_step
from .go_rules import (
    BORDER,
    EMPTY,
    NOWHERE,
    POINTS,
    STATE,
    beside,
    in_atari,
    is_own_eye,
    is_stone,
    last_liberty,
    move_at,
    point_of,
    would_breathe,
)
from .rules import UNDECIDED, Rules, call, next_noise, seen_by
from .sgf import MOVE_BITS, WHITE_STEP

BLOCK = 16
BLOCKS = -(-POINTS // BLOCK)
# Stored odds are whole numbers, so that their sums never drift.
UNIT, LARGEST_WEIGHT = 2.0**22, 9.0
# Beside the replies: a chain to save on each side of the last move, its own to capture, and the ko.
MAX_ANSWERS, MAX_ANSWER_FEATURES = REPLY_COUNT + 6, 3 * REPLY_COUNT + 5

BOARD = np.dtype(
    [
        # For each point and mover.
        ("odds", "i8", (BLOCKS * BLOCK, 2)),
        ("block_odds", "i8", (BLOCKS, 2)),
        ("total", "i8", 2),
        ("shape", "u2", (POINTS, 2)),
        # The points whose odds the last move changes, with those odds, and each point's place among them plus 1.
        ("answer_count", "i4"),
        ("answers", "i4", MAX_ANSWERS),
        ("answer_odds", "f4", MAX_ANSWERS),
        ("answer_at", "u1", POINTS),
        # Their features, as pairs of a feature and a place among the answers.
        ("feature_count", "i4"),
        ("features", "i4", (MAX_ANSWER_FEATURES, 2)),
        ("stale_count", "i4"),
        ("stale", "i2", 13 * POINTS),
    ],
    align=True,
)


class Tables(NamedTuple):
    factors: np.ndarray  # [FEATURES] of float32
    shapes: np.ndarray
    # For each point: its feature by its distances from the edges, and its replies, NOWHERE where off the board.
    places: np.ndarray
    replies: np.ndarray


@kernel
def _store(board: Record, point: int, mover: int, odds: int) -> None:
    change = odds - board.odds[point, mover]
    board.odds[point, mover] = odds
    board.block_odds[point // BLOCK, mover] += change
    board.total[mover] += change


@kernel
def _refresh(tables: Tables, state: Record, board: Record, point: int) -> None:
    pattern, place = shape_at(state, point), tables.factors[tables.places[point]] * np.float32(UNIT)
    for mover in range(2):
        shape = board.shape[point, mover] = tables.shapes[pattern, mover]
        _store(board, point, mover, 1 + int(tables.factors[SHAPE + shape] * place))


@kernel
def _begin(tables: Tables, state: Record, board: Record) -> None:
    board.odds[:], board.block_odds[:], board.total[:] = 0, 0, 0
    for index in range(state.empty_count):
        _refresh(tables, state, board, state.empties[index])


@kernel
def _mark(board: Record, point: int) -> None:
    board.stale[board.stale_count] = point
    board.stale_count += 1


@kernel
def _mark_around(state: Record, board: Record, point: int) -> None:
    for row in (point - state.stride, point + 0, point + state.stride):
        for each in (row - 1, row, row + 1):
            _mark(board, each)


@kernel
def _before_stone(state: Record, board: Record, point: int, color: int) -> None:
    """Marks what its captures will change: their surroundings, and the last liberties of the chains that they free."""
    board.stale_count, earlier = 0, (NOWHERE, NOWHERE, NOWHERE)
    for neighbor in beside(state, point):
        stone = state.head[neighbor] + 0
        if state.color[neighbor] == color ^ BORDER and in_atari(state, stone) and stone not in earlier:
            earlier = stone, earlier[0], earlier[1]
            for _ in range(state.stones[stone]):
                _mark_around(state, board, stone)
                for captor in beside(state, stone):
                    if state.color[captor] == color and in_atari(state, state.head[captor]):
                        _mark(board, last_liberty(state, state.head[captor]))
                stone = state.next[stone] + 0


@inlined_kernel
def _with_neighbours(state: Record, point: int) -> tuple[int, ...]:
    # Spelled out in a `for`, this is a list on Python 3.14, which a kernel cannot allocate.
    return (point + 0, *beside(state, point))


@kernel
def _after_stone(tables: Tables, state: Record, board: Record, point: int) -> None:
    _store(board, point, 0, 0)
    _store(board, point, 1, 0)
    _mark_around(state, board, point)
    for stone in _with_neighbours(state, point):
        if is_stone(state.color[stone]) and in_atari(state, state.head[stone]):
            _mark(board, last_liberty(state, state.head[stone]))
    for index in range(board.stale_count):
        if state.color[board.stale[index]] == EMPTY:
            _refresh(tables, state, board, board.stale[index])


@kernel
def _answer(board: Record, point: int, mover: int) -> int:
    """A point's place among the answers, to which it is added if it is new."""
    if not board.answer_at[point]:
        board.answers[board.answer_count], board.answer_odds[board.answer_count] = point, board.odds[point, mover]
        board.answer_count += 1
        board.answer_at[point] = board.answer_count
    return board.answer_at[point] - 1


@kernel
def _add_feature(tables: Tables, board: Record, answer: int, feature: int) -> None:
    board.answer_odds[answer] *= tables.factors[feature]
    board.features[board.feature_count, 0], board.features[board.feature_count, 1] = feature, answer
    board.feature_count += 1


@kernel
def _find_answers(tables: Tables, state: Record, board: Record) -> None:
    for index in range(board.answer_count):
        board.answer_at[board.answers[index]] = 0
    board.answer_count = board.feature_count = 0
    last, mover = state.last[0], state.mover
    if last == NOWHERE:
        return
    diamond, symmetry = canonical(diamond_at(state, last), DIAMOND_BITS)
    row = DIAMOND + diamond % DIAMOND_ROWS * REPLY_COUNT
    for reply in range(REPLY_COUNT):
        point = tables.replies[last, reply]
        if state.color[point] == EMPTY:
            answer = _answer(board, point, mover)
            _add_feature(tables, board, answer, row + TURNED_REPLIES[symmetry, reply])
            _add_feature(tables, board, answer, DISTANCE + REPLIES[reply, 0] ** 2 + REPLIES[reply, 1] ** 2)
            _add_feature(tables, board, answer, REPLY_SHAPE + board.shape[point, mover])
    for stone in _with_neighbours(state, last):
        head, own = state.head[stone], state.color[stone] == mover + 1
        if (own or stone == last) and in_atari(state, head):
            feature = (SAVE if own else CAPTURE) + min(state.stones[head], SIZES) - 1
            _add_feature(tables, board, _answer(board, last_liberty(state, head), mover), feature)
    if state.ko != NOWHERE and state.color[last] != mover + 1:
        board.answer_odds[_answer(board, state.ko, mover)] = 0


@kernel
def _sum_odds(board: Record, mover: int) -> tuple[float, int]:
    """Of the answers, and of all other points."""
    answers, others = 0.0, board.total[mover]
    for index in range(board.answer_count):
        answers += board.answer_odds[index]
        others -= board.odds[board.answers[index], mover]
    return answers, others


@kernel
def _draw(board: Record, mover: int, stream: np.ndarray) -> int:
    answers, others = _sum_odds(board, mover)
    drawn = (answers + others) * (next_noise(stream) / 2**32)
    for index in range(board.answer_count):
        drawn -= board.answer_odds[index]
        if drawn < 0:
            return board.answers[index] + 0
    if others == 0:
        return NOWHERE
    for index in range(board.answer_count):
        board.block_odds[board.answers[index] // BLOCK, mover] -= board.odds[board.answers[index], mover]
    left, block = min(int(drawn), others - 1), 0
    while left >= board.block_odds[block, mover]:
        left -= board.block_odds[block, mover]
        block += 1
    for index in range(board.answer_count):
        board.block_odds[board.answers[index] // BLOCK, mover] += board.odds[board.answers[index], mover]
    point = block * BLOCK - 1
    while left >= 0:
        point += 1
        left -= board.odds[point, mover] * (board.answer_at[point] == 0)
    return point


@kernel
def _is_sensible(state: Record, point: int) -> bool:
    return would_breathe(state, point) and not is_own_eye(state, point)


@kernel
def _choose(tables: Tables, state: Record, board: Record, stream: np.ndarray) -> int:
    """A point that is not sensible stays so until its shape changes, so its odds are put to 0 when it comes up."""
    _find_answers(tables, state, board)
    while True:
        point = _draw(board, state.mover, stream)
        if point == NOWHERE or _is_sensible(state, point):
            return point
        _store(board, point, state.mover, 0)
        if board.answer_at[point]:
            board.answer_odds[board.answer_at[point] - 1] = 0


@kernel
def _roll_out(
    tables: Tables, rules: Rules, states: np.ndarray, board: Record, streams: np.ndarray, outcomes: np.ndarray
) -> None:
    for row, state in enumerate(states):
        address, mover = states[row:].ctypes.data, state.mover
        _begin(tables, state, board)
        result = call(rules.outcome, address, 0)
        while result == UNDECIDED:
            point = _choose(tables, state, board, streams[row:])
            if point != NOWHERE:
                _before_stone(state, board, point, state.mover + 1)
            call(rules.play, address, move_at(state, point))
            if point != NOWHERE:
                _after_stone(tables, state, board, point)
            result = call(rules.outcome, address, 0)
        outcomes[row] = seen_by(mover, state.mover, result)


@kernel
def _judge(tables: Tables, state: Record, board: Record, played: int, gradient: np.ndarray) -> tuple[bool, float]:
    """Whether the likeliest sensible move is the one played, and −log p of that, whose gradient is added."""
    _find_answers(tables, state, board)
    answers, others = _sum_odds(board, state.mover)
    scale, best, best_share, loss = 1 / (answers + others), NOWHERE, 0.0, 0.0
    for index in range(state.empty_count):
        point = state.empties[index]
        answer = board.answer_at[point]
        share = scale * (board.answer_odds[answer - 1] if answer else board.odds[point, state.mover])
        if share > best_share and _is_sensible(state, point):
            best, best_share = point, share
        if point == played:
            loss, share = -np.log(share), share - 1
        gradient[SHAPE + board.shape[point, state.mover]] += share
        gradient[tables.places[point]] += share
    for index in range(board.feature_count):
        feature, answer = board.features[index, 0], board.features[index, 1]
        gradient[feature] += scale * board.answer_odds[answer] - (board.answers[answer] == played)
    return best == played, loss


@kernel
def _study(
    tables: Tables, rules: Rules, states: np.ndarray, board: Record, steps: np.ndarray, gradient: np.ndarray
) -> tuple[int, int, float]:
    state, positions, hits, loss = states[0], 0, 0, 0.0
    _begin(tables, state, board)
    for step in steps:
        point, state.mover = point_of(state, step & MOVE_BITS), bool(step & WHITE_STEP)
        if step & ~WHITE_STEP < state.size**2:
            hit, surprise = _judge(tables, state, board, point, gradient)
            positions, hits, loss = positions + 1, hits + hit, loss + surprise
        if point != NOWHERE:
            _before_stone(state, board, point, state.mover + 1)
        take_step(rules, states, step, step & MOVE_BITS)
        if is_stone(state.color[point]):
            _after_stone(tables, state, board, point)
    return positions, hits, loss


class Study(NamedTuple):
    """For each game: its positions, the moves predicted, and the sum of −log p. `gradient` is of all those sums."""

    positions: np.ndarray
    hits: np.ndarray
    loss: np.ndarray
    gradient: np.ndarray


class RolloutPolicy:
    """Any number of threads may use one."""

    def __init__(self, game: Go, weights: np.ndarray) -> None:
        self._game, size = game, game.size
        rows, columns = np.divmod(np.arange(POINTS), size + 1)
        lines = [np.clip(np.minimum(each - 1, size - each), 0, LINES - 1) for each in (rows, columns)]
        places = PLACE + np.minimum(*lines) * LINES + np.maximum(*lines)
        rows, columns = rows[:, None] + REPLIES[:, 0], columns[:, None] + REPLIES[:, 1]
        on_board = (np.minimum(rows, columns) > 0) & (np.maximum(rows, columns) <= size)
        replies = np.where(on_board, rows * (size + 1) + columns, NOWHERE).astype(np.int16)
        factors = np.exp(np.clip(weights.reshape(FEATURES), -LARGEST_WEIGHT, LARGEST_WEIGHT), dtype=np.float32)
        self._tables = Tables(factors, shape_numbers(), places.astype(np.int32), replies)

    def __call__(self, states: np.ndarray, streams: np.ndarray) -> np.ndarray:
        """Plays each row of `states` out in place, with the random numbers of its stream. Outcomes are the movers'."""
        outcomes = np.empty(len(states), np.float32)
        _roll_out(self._tables, self._game.rules, states.view(STATE)[:, 0], np.zeros(1, BOARD)[0], streams, outcomes)
        return outcomes

    def study(self, records: Records, games: np.ndarray) -> Study:
        gradient, board, start = np.zeros(FEATURES, np.float32), np.zeros(1, BOARD)[0], self._game.initial()
        steps = (records.steps[records.starts[game] : records.ends[game]] for game in games)
        sums = [_study(self._tables, self._game.rules, start.copy().view(STATE), board, s, gradient) for s in steps]
        positions, hits, loss = np.transpose(sums)
        return Study(positions, hits, loss, gradient)
