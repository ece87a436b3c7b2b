"""TD-Gammon (Tesauro 1995): a value network for backgammon, learned by TD(λ) from its own games."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from ..core.records import OBSERVATION, Count, Fraction, Settings, Size
from ..environments.games.backgammon_rules import BOARD_BYTES, CHECKERS, SLOTS
from .compiled import Tensors
from .gammon_kernels import ENCODING, OUTCOMES, POINTS, UNITS, Net
from .policies import Policy, run_network


class TdGammonSettings(Settings, frozen=True):
    hidden: Size = 128
    trace_decay: Fraction = 0.7
    round_games: Size = 128
    workers: Count | None = None


class GammonPolicy(Policy):
    """It values a board for the side that has just moved. A player takes the play whose board is worth most."""

    def __init__(self, hidden: int) -> None:
        board = keras.Input((2, SLOTS), dtype="uint8", name=OBSERVATION)
        checkers = ops.minimum(ops.cast(ops.reshape(board, (-1, 2 * SLOTS)), "int32"), CHECKERS)
        rows = checkers + np.arange(2 * SLOTS, dtype=np.int32) * (CHECKERS + 1)
        units = ops.reshape(ops.take(ENCODING.reshape(-1, UNITS), rows, axis=0), (-1, 2 * SLOTS * UNITS))
        chances = keras.layers.Dense(OUTCOMES, "softmax")(keras.layers.Dense(hidden, "relu")(units))
        self.network = keras.Model({OBSERVATION: board}, chances)

    def __call__(self, inputs: Tensors) -> Tensors:
        chances = run_network(self.network, inputs)
        return {"value": ops.sum(chances * POINTS, axis=1), "probabilities": chances}


def transposed(weights: Sequence[np.ndarray]) -> Net:
    """A copy of Keras's weights for the kernels, or of theirs for Keras."""
    return Net(*(np.array(each.T if index == 2 else each, order="C") for index, each in enumerate(weights)))


class Games(NamedTuple):
    """[games, plies, board] after each play, and each game's length."""

    boards: np.ndarray
    lengths: np.ndarray

    @classmethod
    def make(cls, count: int, max_plies: int) -> "Games":
        return cls(np.empty((count, max_plies, BOARD_BYTES), np.int8), np.zeros(count, np.int64))

    def last_boards(self) -> np.ndarray:
        return self.boards[np.arange(len(self.lengths)), self.lengths - 1]
