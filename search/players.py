"""Players, each of which moves in many games at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..environments.games.game import Game, Line
from .batched import Check, Oracle, Search, tree_bytes
from .exhaustive import minimax
from .mixing import Mix
from .selection import Tuning

RESIGN = -1
DEFAULT_SIMULATIONS = 800
# For one thread's trees, and so for its games at once.
TREE_MEMORY, MAX_WIDTH = 1 << 30, 128
# Virtual loss blurs a search, so a call takes at most this share of its simulations, and this many.
LEAF_SHARE, MAX_LEAVES = 1 / 24, 32


class Player(ABC):
    @abstractmethod
    def choose(self, lines: Mapping[int, Line], check: Check) -> list[int]:
        """A move, or RESIGN, for each game. A game keeps its key, which is below the player's width."""

    def settle(self, line: Line, check: Check) -> None:  # noqa: B027
        """Lets the player have its say on the score of a game that has ended on the board."""

    def close(self) -> None:  # noqa: B027
        pass


@dataclass(frozen=True)
class Entrant:
    """Makes a player for each thread, from its width and its random numbers."""

    name: str
    make: Callable[[int, np.random.Generator], Player]
    widest: int = MAX_WIDTH


class RandomPlayer(Player):
    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self._rng = rng

    def choose(self, lines: Mapping[int, Line], check: Check) -> list[int]:
        return [int(self._rng.choice(line.game.legal_moves(line.state))) for line in lines.values()]


class MinimaxPlayer(Player):
    def __init__(self, depth: int, width: int, rng: np.random.Generator) -> None:
        self._depth, self._rng = depth, rng

    def choose(self, lines: Mapping[int, Line], check: Check) -> list[int]:
        return [minimax(line.game, line.state, self._depth, self._rng, check)[0] for line in lines.values()]


@dataclass(frozen=True)
class Searcher:
    """How to search in play. `game` encodes the positions as the oracle wants them."""

    game: Game
    oracle: Oracle | None
    simulations: int
    tuning: Tuning = Tuning()  # noqa: RUF009
    symmetric: bool = False
    virtual_loss: bool = True
    mix: Mix | None = None
    # Of one tree, in a call of the oracle.
    most_leaves: int = MAX_LEAVES

    @property
    def widest(self) -> int:
        return int(np.clip(TREE_MEMORY // tree_bytes(self.game, self.simulations), 1, MAX_WIDTH))

    def entrant(self, name: str) -> Entrant:
        return Entrant(name, partial(SearchPlayer, self), self.widest)


class SearchPlayer(Player):
    """Keeps each game's tree from one of its moves to the next."""

    def __init__(self, searcher: Searcher, width: int, rng: np.random.Generator) -> None:
        simulations, most = searcher.simulations, searcher.most_leaves
        self._leaves = int(np.clip(simulations * LEAF_SHARE, 1, most)) if searcher.virtual_loss else 1
        batch = min(width * self._leaves, max(width, 2 * most))
        # The bare network gives one answer.
        symmetric, mix = (searcher.symmetric, searcher.mix) if simulations else (False, None)
        self.search = Search(
            searcher.game, searcher.oracle, width, simulations, rng, searcher.tuning, batch, symmetric, mix
        )
        self._seen: dict[int, tuple[Line, int]] = {}

    def choose(self, lines: Mapping[int, Line], check: Check) -> list[int]:
        return self.think(lines, check)[0].tolist()

    def think(self, lines: Mapping[int, Line], check: Check) -> tuple[np.ndarray, np.ndarray]:
        """The best moves and their values."""
        for tree, line in lines.items():
            earlier, plies = self._seen.get(tree, (None, 0))
            if earlier is line:
                for move in line.moves[plies:]:
                    self.search.advance(np.array([tree]), np.array([move]))
            else:
                self.search.set_root(tree, line.state)
            self._seen[tree] = line, len(line.moves)
        return self.search.run(np.fromiter(lines, np.int64), check, self._leaves)[:2]


def rollout_searcher(game: Game, simulations: int) -> Searcher:
    """Priors are equal, so exploration grows with the number of moves that share them. Untried moves count as draws."""
    return Searcher(game, None, simulations, Tuning(exploration=game.max_legal**0.5 / 1.5, first_play_reduction=-1.0))
