"""A game whose players take turns, as an environment: each step is the agent's move and an opponent's answer."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ...core.records import LEGAL, MASK, OBSERVATION, Arrays, Step
from ..batch import EnvironmentBatch
from .batch import observe, play_rows
from .game import Game
from .rules import UNDECIDED

# From a network's inputs to a legal move for each.
Chooser: TypeAlias = Callable[[Arrays], np.ndarray]


class AgainstOpponent(EnvironmentBatch):
    """The agent has the first move in the even rows. Its only reward is the outcome."""

    def __init__(self, game: Game, opponent: Chooser, size: int) -> None:
        self.size, self._game, self._opponent = size, game, opponent
        self._start, self._sides = game.initial(), np.arange(size) % 2
        self._states = np.tile(self._start, (size, 1))

    def reset(self, seeds: Sequence[int]) -> Arrays:
        self._states[:] = self._start
        self._answer(np.full(self.size, UNDECIDED))
        return self._observe()

    def send(self, actions: np.ndarray) -> None:
        self._results = play_rows(self._game, self._states, np.arange(self.size), actions)

    def receive(self) -> Step:
        self._answer(self._results)
        ended, never = self._results != UNDECIDED, np.zeros(self.size, bool)
        reward, observation = np.where(ended, self._results * (1.0 - 2 * self._sides), 0.0), self._observe()
        # Nothing follows the end of a game, so nothing is learned from its last position.
        return Step(reward, ended, never, never, observation, observation)

    def close(self) -> None:
        pass

    def _answer(self, results: np.ndarray) -> None:
        """Lets the opponent move, and enters the games that it ends. Those that have ended begin again."""
        over = results != UNDECIDED
        while True:
            self._states[over] = self._start
            if not len(rows := np.flatnonzero(self._states[:, 0] != self._sides)):
                return
            found = play_rows(self._game, self._states, rows, self._opponent(observe(self._game, self._states[rows])))
            over = rows[found != UNDECIDED]
            results[over] = found[found != UNDECIDED]

    def _observe(self) -> Arrays:
        inputs = observe(self._game, self._states)
        return {OBSERVATION: inputs[OBSERVATION], MASK: inputs[LEGAL]}
