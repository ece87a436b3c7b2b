"""Backgammon, with gammons and backgammons but no cube."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...core.records import OBSERVATION, Arrays, DiscreteActions, Part, Task
from . import backgammon_rules as rules
from .backgammon_picture import draw_backgammon
from .backgammon_rules import BAR, BOARD_BYTES, OFF, SLOTS
from .game import Game, Line
from .pictures import draw_board

# The mover's byte comes first, as in every game, and the board is from the mover's side.
STATE = np.dtype([("mover", "u1"), ("dice", "u1", 7), ("stream", "u8", 1), ("board", "i1", BOARD_BYTES)])

_room = threading.local()


def fields(state: np.ndarray) -> Any:
    return state.view(STATE)[0]


def as_observation(boards: np.ndarray) -> Arrays:
    """What a model takes: boards after a play, from the side that made it."""
    return {OBSERVATION: boards[:, : 2 * SLOTS].reshape(-1, 2, SLOTS).astype(np.uint8)}


class Backgammon(Game):
    """A state carries the stream of its dice. The first player is the one who won the opening roll."""

    name = family = "backgammon"
    has_dice = True
    max_legal = rules.MAX_PLAYS
    # Not a rule, as there are no draws. Self-play stops there.
    max_plies = 1_000
    sides = ("black", "white")

    def initial(self) -> np.ndarray:
        return self.deal(np.random.default_rng(0))

    def deal(self, rng: np.random.Generator) -> np.ndarray:
        own = fields(state := np.zeros(STATE.itemsize, np.uint8))
        own["board"], own["stream"] = rules.START, rng.integers(2**64, size=1, dtype=np.uint64)
        own["dice"][:2] = rules.roll(own["stream"], True)
        return state

    def plays(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The codes of the legal plays, and the boards after them."""
        if not hasattr(_room, "plays"):
            _room.plays = rules.Plays.make()
        own = fields(state)
        high, low = own["dice"][:2].tolist()
        rows = slice(*rules.list_plays(own["board"], high, low, _room.plays))
        return _room.plays.codes[rows].copy(), _room.plays.boards[rows].copy()

    def moves_by_the_board(self, state: np.ndarray) -> np.ndarray:
        return self.plays(state)[0]

    def random_move(self, state: np.ndarray, rng: np.random.Generator) -> int:
        return int(rng.choice(self.legal_moves(state)))

    def play(self, state: np.ndarray, move: int) -> np.ndarray:
        own = fields(successor := state.copy())
        for origin, die in rules.unpack(int(move))[1]:
            rules.move_checker(own["board"], origin, die)
        rules.turn_board(own["board"])
        own["mover"], own["dice"][:2] = 1 - own["mover"], rules.roll(own["stream"], False)
        return successor

    def outcome(self, state: np.ndarray) -> int | None:
        return -1 if state[-BOARD_BYTES + SLOTS + OFF] == rules.CHECKERS else None

    def stake(self, state: np.ndarray) -> int:
        rules.turn_board(board := fields(state)["board"].copy())
        return rules.points_won(board)

    def board(self, state: np.ndarray) -> np.ndarray:
        """[2, slots]: the first player's checkers, and the second's."""
        return fields(state)["board"][: 2 * SLOTS].reshape(2, SLOTS)[:: 1 - 2 * int(state[0])]

    def move_name(self, move: int) -> str:
        dice, moves = rules.unpack(move)
        steps = [f"{'bar' if at == BAR else at}/{at - die if at > die else 'off'}" for at, die in moves]
        return " ".join([f"{max(dice)}{min(dice)}:", *steps])

    def record(self, line: Line, names: Sequence[str]) -> tuple[str, bytes]:
        plays = [f"{self.sides[ply % 2]} {self.move_name(move)}" for ply, move in enumerate(line.moves)]
        winner = f"{self.sides[(line.result or 0) < 0]} wins {self.stake(line.state)}"
        players = [f"{side}: {name}" for side, name in zip(self.sides, names, strict=True)]
        return ".txt", "".join(f"{row}\n" for row in (*players, *plays, winner)).encode()

    @cached_property
    def task(self) -> Task:
        return Task((Part(OBSERVATION, (2, SLOTS), "uint8"),), DiscreteActions(0), board_game=True, dice=True)


draw_board.register(Backgammon, draw_backgammon)
