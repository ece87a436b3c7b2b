"""Batches to learn from, made of records as they are needed."""

import numpy as np

from ...core.records import Arrays
from .against_opponent import Chooser
from .batch import observe, play_rows
from .go import Go
from .go_records import Records
from .rules import UNDECIDED
from .sgf import WHITE_STEP


class Examples:
    """Some positions of some records."""

    def __init__(self, game: Go, records: Records, positions: np.ndarray | None = None) -> None:
        """By default, all in which a stone was played."""
        self.game, self.records, self._symmetries = game, records, game.symmetries().moves
        self.positions = records.positions(game) if positions is None else positions

    def sample(self, size: int, rng: np.random.Generator, with_territory: bool = False) -> Arrays:
        """Each under a symmetry of its own."""
        return self.at(rng.choice(self.positions, size), rng.integers(len(self._symmetries), size=size), with_territory)

    def at(self, positions: np.ndarray, symmetries: np.ndarray, with_territory: bool = False) -> Arrays:
        """A network's inputs, the `move` that was played, and the mover's outcome as `value`.

        `territory`, the mover's at the end, means something only in games that were played out.
        """
        game, records, turned = self.game, self.records, self._symmetries[symmetries]
        games, states = records.games_of(positions), records.states_at(game, positions, turned)
        signs = 1 - 2 * states[:, 0].astype(np.float32)
        batch = observe(game, states) | {"move": records.moves_at(positions, turned)}
        batch["value"] = signs * records.results[games]
        if with_territory:
            finals = records.replay(game, games, records.ends[games], turned)
            batch["territory"] = signs[:, None] * np.array([game.territory(each)[0].ravel() for each in finals])
        return batch


def play_for_values(
    game: Go, opening: Chooser, ending: Chooser, count: int, latest: int, rng: np.random.Generator
) -> tuple[Records, np.ndarray]:
    """Games that `opening` begins and `ending` ends, with one sensible move at random between them.

    With them comes each game's number of moves up to and with that one, which is uniform from 1 to `latest`.
    """
    states, turns = np.tile(game.initial(), (count, 1)), rng.integers(latest, size=count)
    steps, lengths = np.zeros((count, game.max_plies), np.uint16), np.zeros(count, np.int64)
    results = np.full(count, UNDECIDED)
    while len(rows := np.flatnonzero(results == UNDECIDED)):
        ply = lengths[rows[0]]
        moves = np.empty(len(rows), np.int64)
        for choose, which in ((opening, ply < turns[rows]), (ending, ply > turns[rows])):
            if which.any():
                moves[which] = choose(observe(game, states[rows[which]]))
        for index in np.flatnonzero(ply == turns[rows]):
            moves[index] = game.random_move(states[rows[index]], rng)
        steps[rows, ply], lengths[rows] = moves | WHITE_STEP * (ply % 2), ply + 1
        results[rows] = play_rows(game, states, rows, moves)
    games = [row[:length] for row, length in zip(steps, lengths, strict=True)]
    # In a game that ended sooner, the last position stands in.
    return Records.of(games, results.tolist(), [0] * count), np.minimum(turns + 1, lengths - 1)
