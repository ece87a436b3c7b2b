"""One game's search, in the background, until a limit or a stop."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...environments.games.game import Game, Line
from ...environments.games.rules import UNDECIDED
from ...search.analysis import Candidate, best_candidates
from ...search.batched import MAX_SIMULATIONS, Search, tree_bytes
from ...search.players import LEAF_SHARE, TREE_MEMORY, Searcher
from ...search.tree import ROOT

ONLY = np.array([0])
# The moves that the time left is spread over, if the clock does not say.
MOVES_TO_GO = 30


@dataclass(frozen=True)
class Limit:
    simulations: float = math.inf
    seconds: float = math.inf
    # The search goes on, or waits, until it is stopped.
    endless: bool = False


class Thought(NamedTuple):
    move: int
    # For the mover.
    value: float
    # The plies to a proven win, or minus those to a proven loss.
    mate: int | None
    simulations: int
    seconds: float
    candidates: list[Candidate]


def seconds_for_move(left: float, increment: float, byoyomi: float, moves_to_go: int, overhead: float) -> float:
    """An increment comes after the move, so it cannot be borrowed against; byoyomi can."""
    wanted = left / (moves_to_go or MOVES_TO_GO) + 0.8 * increment
    return max(0.0, min(wanted, 0.6 * left) + 0.9 * byoyomi - overhead)


class Thinker:
    """Its thread first loads the network, so that an engine can greet its GUI meanwhile."""

    def __init__(self, load: Callable[[], Searcher]) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._loading = self._thread.submit(self._prepare, load)
        self._stop = threading.Event()
        self._thinking: Future[Thought] | None = None

    @property
    def game(self) -> Game:
        """Waits until the network is ready."""
        return self._loading.result().game

    def start(
        self,
        line: Line,
        limit: Limit,
        report: Callable[[Thought], object] | None = None,
        every: float = math.inf,
        top: int = 1,
        finish: Callable[[Thought], object] | None = None,
    ) -> Future[Thought]:
        """The position must have a legal move. The clock runs from this call."""
        self.stop()
        self._stop.clear()
        self._thinking = self._thread.submit(
            self._think, line.copy(), limit, time.monotonic(), report, every, top, finish
        )
        return self._thinking

    def stop(self) -> None:
        """Returns once the search has made its last report."""
        self._stop.set()
        thinking, self._thinking = self._thinking, None
        if thinking is not None:
            thinking.result()

    def close(self) -> None:
        self._stop.set()
        self._thread.shutdown(cancel_futures=True)

    def _prepare(self, load: Callable[[], Searcher]) -> Search:
        searcher = load()
        game, rng, self._leaves = searcher.game, np.random.default_rng(), searcher.most_leaves
        capacity = min(MAX_SIMULATIONS, 2 * TREE_MEMORY // tree_bytes(game, 1000) * 1000)
        search = Search(
            game, searcher.oracle, 1, capacity, rng, searcher.tuning, self._leaves, searcher.symmetric, searcher.mix
        )
        # Loads every kernel, which must not happen on the clock.
        search.begin_plainly(ONLY, 2)
        while not len(search.step()):
            pass
        search.advance(ONLY, search.conclude(ONLY, np.zeros(1)).moves)
        return search

    def _think(
        self,
        line: Line,
        limit: Limit,
        started: float,
        report: Callable[[Thought], object] | None,
        every: float,
        top: int,
        finish: Callable[[Thought], object] | None,
    ) -> Thought:
        search = self._loading.result()
        _move_root(search, line)
        budget, before, reported = int(min(limit.simulations, search.simulations)), search.simulations_run, started

        def thought() -> Thought:
            found, root = search.conclude(ONLY, np.zeros(1)), search.forest.nodes[0, ROOT]
            mate = int(root["proof"]) * int(root["distance"]) if root["proof"] not in (0, UNDECIDED) else None
            candidates = best_candidates(search.game, search.forest, 0, found.moves[0], top)
            spent = search.simulations_run - before, time.monotonic() - started
            return Thought(int(found.moves[0]), float(found.values[0]), mate, *spent, candidates)

        search.begin_plainly(ONLY, budget)
        while not len(search.step(int(np.clip((search.simulations_run - before) * 2 * LEAF_SHARE, 1, self._leaves)))):
            now = time.monotonic()
            # A root is ready once its wins in one are known.
            if search.forest.trees[0]["ready"] and (self._stop.is_set() or now - started >= limit.seconds):
                break
            if report is not None and now - reported >= every:
                report(thought())
                reported = now
        result = thought()
        if report is not None:
            report(result)
        if limit.endless:
            self._stop.wait()
        if finish is not None:
            finish(result)
        return result


def _move_root(search: Search, line: Line) -> None:
    """Keeps the tree if the line's last moves, two at most, lead from its root to the line's state."""
    for count in range(min(2, len(line.moves)) + 1):
        state, moves = search.forest.roots[0], line.moves[len(line.moves) - count :]
        for move in moves:
            if move not in search.game.legal_moves(state):
                break
            state = search.game.play(state, move)
        else:
            if np.array_equal(state, line.state):
                for move in moves:
                    search.advance(ONLY, np.array([move]))
                return
    search.set_root(0, line.state)
