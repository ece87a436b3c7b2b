"""The one tree search: many games at once, or few with several leaves each."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ..core.errors import NotFinite, UserError
from ..core.hardware import aligned_bytes, available_memory
from ..core.records import LEGAL, OBSERVATION, Arrays
from ..environments.games.game import Game
from . import selection, simulation
from .mixing import Mix
from .requests import REQUEST, Cache, Requests
from .selection import Tuning
from .tree import CANDIDATE, EDGE, NODE, PLAIN, TREE, Forest

# From `observation` and `legal` to `policy` and `value`, for the mover: a game's exported signature.
Oracle: TypeAlias = Callable[[Arrays], Arrays]
# Called between batches; it raises to stop the work.
Check: TypeAlias = Callable[[], object]

MAX_SIMULATIONS = 1_000_000
CACHE_BYTES, MAX_CACHE_ENTRIES = 32 << 20, 1 << 18
SMALLEST_BATCH = 4
# Unlike any word of planes, which would cancel it to the key of an empty place.
SALT = np.uint64(0xD1B54A32D192ED03)


class Conclusions(NamedTuple):
    moves: np.ndarray
    values: np.ndarray
    # [trees, max_legal]: the improved policy, in the order of the legal moves, then zeros.
    targets: np.ndarray


def tree_bytes(game: Game, simulations: int) -> int:
    """At most; a tree holds the new simulations and as many reused ones."""
    return (2 * simulations + 1) * (NODE.itemsize + game.max_legal * EDGE.itemsize)


class Search:
    """Without an oracle it is rollout MCTS. If `symmetric`, each leaf is shown to the oracle turned at random."""

    def __init__(
        self,
        game: Game,
        oracle: Oracle | None,
        trees: int,
        simulations: int,
        rng: np.random.Generator,
        tuning: Tuning = Tuning(),  # noqa: B008
        batch: int | None = None,
        symmetric: bool = False,
        mix: Mix | None = None,
    ) -> None:
        if (needed := trees * tree_bytes(game, simulations)) > available_memory():
            raise UserError(
                f"The search trees may need {needed / 1e9:.0f} GB, more than is free. Use fewer simulations."
            )
        self.game, self.simulations, self.evaluations = game, simulations, 0
        self._oracle, self._tuning, self._batch = oracle, tuning, batch or trees
        self._mix, self._rng = mix, rng
        state, capacity, cells = game.initial(), 2 * simulations + 1, game.rows * game.columns
        self.forest = Forest(
            np.zeros(trees, TREE),
            np.empty((trees, capacity), NODE),
            np.empty((trees, capacity * game.max_legal), EDGE),
            np.zeros((trees, game.max_legal), CANDIDATE),
            np.tile(state, (trees, 1)),
            rng.integers(2**64, size=(trees, 1), dtype=np.uint64),
        )
        size = cells * game.plane_count
        words = np.zeros(-(-size // 8), np.uint64)
        planes = words.view(np.uint8)[:size].reshape(cells, -1)
        moves = np.empty(game.max_legal, np.int32)
        self._scratch = simulation.Scratch(
            state.copy(), state.copy(), game.spans(), moves, planes, words, np.zeros(2, np.int64)
        )
        self._requests = Requests(
            np.zeros(self._batch, REQUEST),
            aligned_bytes(self._batch * size).reshape(self._batch, cells, -1),
            np.ones((self._batch, game.move_count), bool),
            np.empty((self._batch if mix else 0, len(state)), np.uint8),
        )
        self._requests.planes.fill(0)
        entries = min(MAX_CACHE_ENTRIES, CACHE_BYTES // (4 * (game.max_legal + 1))) if oracle and not mix else 1
        answers = np.empty((entries, game.max_legal + 1), np.float32)
        self._cache = Cache(np.full(1, SALT), np.zeros(entries, np.uint64), answers)
        self._symmetries = game.symmetries(symmetric)

    @property
    def simulations_run(self) -> int:
        return int(self._scratch.counters[1])

    def forget_answers(self) -> None:
        """For when the oracle has changed."""
        self._cache.salt[:] += SALT

    def set_root(self, tree: int, state: np.ndarray) -> None:
        self.forest.roots[tree], self.forest.trees[tree] = state, 0

    def advance(self, which: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Makes a move in each of these trees, reusing what lies below it. Returns the outcomes for the movers."""
        outcomes = np.empty(len(which), np.int64)
        simulation.advance(self.forest, self.game.rules, which, moves, outcomes)
        self.game.check()
        return outcomes

    def begin(self, which: np.ndarray, budgets: np.ndarray, modes: np.ndarray, noise: np.ndarray) -> None:
        """Roots must be undecided. `noise` has Gumbel or Gamma variates for each root's moves, as its mode needs."""
        assert budgets.max(initial=0) <= self.simulations
        simulation.begin(self.forest, which, budgets, modes, noise)

    def begin_plainly(self, which: np.ndarray, budget: int) -> None:
        """Without noise."""
        self.begin(which, np.full(len(which), budget), np.full(len(which), PLAIN), np.empty((len(which), 0)))

    def step(self, leaves_a_tree: int = 1) -> np.ndarray:
        """Makes one call of the oracle, at most, and returns the trees whose searches it has ended."""
        shared = self._requests, self._cache, self._symmetries
        leaves = leaves_a_tree if self._oracle else 0
        asked = simulation.gather(self.forest, self.game.rules, self._tuning, self._scratch, *shared, leaves)
        self.game.check()
        if asked:
            simulation.absorb(self.forest, *shared, *self._consult(asked))
        which = np.empty(len(self.forest.trees), np.int64)
        return which[: simulation.collect_finished(self.forest, which)]

    def conclude(self, which: np.ndarray, temperatures: np.ndarray) -> Conclusions:
        count = len(which)
        found = Conclusions(
            np.empty(count, np.int64), np.empty(count, np.float32), np.zeros((count, self.game.max_legal), np.float32)
        )
        selection.conclude(self.forest, self._tuning, which, temperatures, *found)
        return found

    def run(self, which: np.ndarray, check: Check, most_leaves: int = 1) -> Conclusions:
        """Searches these trees to the end without noise, and chooses their best moves."""
        count = len(which)
        self.begin_plainly(which, self.simulations)
        while count:
            check()
            count -= len(self.step(min(most_leaves, -(-self._batch // count))))
        return self.conclude(which, np.zeros(len(which)))

    def _consult(self, asked: int) -> tuple[np.ndarray, np.ndarray]:
        assert self._oracle is not None
        # Few sizes, because each one is compiled. The rows to spare hold earlier leaves.
        size = self._batch
        while size // 4 >= max(asked, SMALLEST_BATCH):
            size //= 4
        planes, legal = self._requests.planes[:size], self._requests.legal[:size]
        outcomes = self._mix.start(self._requests.states[:asked], self._rng) if self._mix else None
        answers = self._oracle({OBSERVATION: planes.reshape(size, *self.game.shape), LEGAL: legal})
        # Copied, so that the kernel sees one type of array whatever the oracle is.
        policy, value = (np.array(answers[name][:asked], np.float32) for name in ("policy", "value"))
        if not np.isfinite(policy.sum() + value.sum()):
            raise NotFinite("The network's policy or value became NaN or infinite. Lower optimizer.learning_rate.")
        self.evaluations += asked
        if self._mix and outcomes:
            leaves, gaps = self._requests.leaves[:asked], outcomes() - value
            self.forest.nodes["gap"][leaves["tree"], leaves["node"]] = gaps
            value += self._mix.share * gaps
        return policy, value
