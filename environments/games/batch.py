"""Many positions of one game at once, as rows of states."""

import numpy as np

from ...core.kernels import kernel
from ...core.records import LEGAL, OBSERVATION, Arrays
from .game import Game
from .rules import UNDECIDED, Rules, encode, list_moves, outcome, play, seen_by


@kernel
def _observe(
    rules: Rules, entries: np.ndarray, states: np.ndarray, moves: np.ndarray, planes: np.ndarray, legal: np.ndarray
) -> None:
    for row in range(len(states)):
        encode(rules, states[row], planes[row])
        for index in range(list_moves(rules, states[row], moves)):
            legal[row, entries[states[row, 0], moves[index]]] = True


def observe(game: Game, states: np.ndarray) -> Arrays:
    """What a network takes."""
    planes, legal = np.empty((len(states), *game.shape), np.uint8), np.zeros((len(states), game.move_count), bool)
    _observe(game.rules, game.policy_index, states, np.empty(game.max_legal, np.int32), planes, legal)
    return {OBSERVATION: planes, LEGAL: legal}


@kernel
def _play_rows(rules: Rules, states: np.ndarray, rows: np.ndarray, moves: np.ndarray, results: np.ndarray) -> None:
    for index, row in enumerate(rows):
        play(rules, states[row], moves[index])
        result = outcome(rules, states[row])
        results[index] = result if result == UNDECIDED else seen_by(0, states[row, 0], result)


def play_rows(game: Game, states: np.ndarray, rows: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Makes a legal move in each of these rows, in place. Returns the first player's outcomes, or UNDECIDED."""
    results = np.empty(len(rows), np.int64)
    _play_rows(game.rules, states, rows, moves.astype(np.int64), results)
    return results
