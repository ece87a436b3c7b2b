"""Small games and oracles with known answers. It also serves as a `--module`."""

import functools
import sys
from pathlib import Path

import numpy as np

import miai
from miai.core.user_module import load_module
from miai.environments.games.catalog import find_game

OTHELLO = Path(__file__).resolve().with_name("othello.py")
KALAH = OTHELLO.parents[1] / "examples" / "kalah.py"


class Nim(miai.BoardGame):
    """Take one to three counters; whoever takes the last wins. A multiple of four loses."""

    name = "nim"
    move_count = 3

    def __init__(self, counters=10):
        self.counters = counters

    def initial(self):
        return np.ones((1, self.counters), np.int8)

    def legal_moves(self, board, player):
        return range(min(3, board.sum()))

    def play(self, board, player, move):
        board[0, board.sum() - move - 1 :] = 0
        return board

    def winner(self, board, player):
        return None if board.any() else -player

    def encode(self, board, player):
        return board[..., None]


class DoubleNim(Nim):
    """Taking three earns another turn."""

    name = "double-nim"

    def next_player(self, board, player, move):
        return player if move == 2 and board.any() else -player


class Corridor(miai.BoardGame):
    """The same position comes back for ever."""

    name = "corridor"
    move_count = 1
    max_plies = 2_000

    def initial(self):
        return np.zeros((1, 1))

    def legal_moves(self, board, player):
        return [0]

    def play(self, board, player, move):
        return board

    def winner(self, board, player):
        return None


@functools.cache
def game_named(name, **options):
    file = {"othello": OTHELLO, "kalah": KALAH}.get(name)
    return find_game(name, options, load_module(file) if file else sys.modules[__name__])


def random_lines(game, count, seed=0):
    """Every position of some random games, as a copy of the line that led to it."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        line = game.parse_position("")
        yield line.copy()
        while line.result is None:
            line.play(rng.choice(game.legal_moves(line.state)))
            yield line.copy()


def sensible_line(game, seed, prefer=None, plies=None):
    """A game as a rollout plays it, but for the moves that `prefer` gives, which it mostly follows."""
    rng, line = np.random.default_rng(seed), game.parse_position("")
    while line.result is None and len(line.moves) != plies:
        move = prefer(line) if prefer and rng.random() < 0.95 else None
        legal = game.legal_moves(line.state)
        move = game.random_move(line.state, rng) if move is None else move
        line.play(move if move in legal else game.pass_move)
    return line


def sgf_of(line):
    return line.game.record(line, ("a", "b"))[1]


def solve(game, state, known=None):
    """The outcome for the mover under perfect play, by plain recursion."""
    known = {} if known is None else known
    key = game.board(state).tobytes(), state[0]
    if key not in known:
        known[key] = game.outcome(state)
        if known[key] is None:
            successors = [game.play(state, move) for move in game.legal_moves(state)]
            known[key] = max(solve(game, s, known) * (1 if s[0] == state[0] else -1) for s in successors)
    return known[key]


def oracle_of(weigh=None, value=None):
    """Equal priors and a value of 0, unless these functions of the batch say otherwise."""

    def oracle(batch):
        weights = batch["legal"] * (1.0 if weigh is None else weigh(batch))
        values = np.zeros(len(weights)) if value is None else value(batch)
        return {"policy": weights / weights.sum(axis=1, keepdims=True), "value": values}

    return oracle
