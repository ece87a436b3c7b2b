"""The interface of a game of two players, and a game in progress."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ...core.errors import UserError
from ...core.records import LEGAL, OBSERVATION, Arrays, DiscreteActions, Part, Task
from .rules import UNDECIDED, Rules, random_move

RULE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
MAX_POSITION_CHARACTERS = 100_000


class Symmetries(NamedTuple):
    """Under symmetry s, what was on cell c goes to `cells[s, c]`, and the policy's entry m to `moves[s, m]`."""

    cells: np.ndarray
    moves: np.ndarray
    # The game's `policy_index`.
    entries: np.ndarray


class Game(ABC):
    """States are rows of bytes; `play` returns a new one. Moves are numbered from 0."""

    name: str
    # Which preset is its default.
    family = "board"
    rules: Rules
    rows: int
    columns: int
    plane_count: int
    # What the network multiplies each plane by, where some hold counts.
    plane_scales: np.ndarray | None = None
    # The size of a policy.
    move_count: int
    max_legal: int
    max_plies: int
    symmetry: Literal["none", "mirror", "square"] = "none"
    # What the first moves stand for, row by row from the top. Later ones, such as a pass, are off the board.
    # With "pieces", each cell has an equal run of the policy, for the moves from it.
    moves_are: Literal["cells", "columns", "pieces", "other"] = "cells"
    # Whether a finished game gives each cell to a player.
    has_territory = False
    # A game with dice has no `rules` for kernels to call, and is not searched.
    has_dice = False
    # Where pieces are captured: what a 1 on one cell of each plane adds to the mover's material, in pawns.
    plane_worths: np.ndarray | None = None
    sides = ("first player", "second player")
    example_moves = ""
    colors = ("#1b1b1b", "#f7f7f2")

    @abstractmethod
    def initial(self) -> np.ndarray: ...

    @abstractmethod
    def board(self, state: np.ndarray) -> np.ndarray:
        """[rows, columns], with 1 for the first player's pieces and −1 for the second's."""

    @abstractmethod
    def move_name(self, move: int) -> str: ...

    def deal(self, rng: np.random.Generator) -> np.ndarray:
        """The start of a game, with luck of its own if there are dice."""
        return self.initial()

    def stake(self, state: np.ndarray) -> int:
        """The points that a finished game is worth."""
        return 1

    def check_searchable(self) -> None:
        if self.has_dice:
            raise UserError(
                f"{self.name} has dice, and is not searched. "
                "Its models play in match, evaluate and watch, without --simulations."
            )

    def pieces(self, state: np.ndarray) -> list[list[str]]:
        """Each cell's letters, where pieces differ: capitals for the first player."""
        return []

    def in_hand(self, state: np.ndarray) -> str:
        return ""

    def territory(self, state: np.ndarray) -> tuple[np.ndarray, float]:
        """Each cell's owner, as in `board`, and the first player's lead in points."""
        raise NotImplementedError

    def spans(self) -> np.ndarray:
        """[spans, 2]: the start and end of each run of a state's bytes that can differ between positions."""
        return np.array([[0, len(self.initial())]])

    def threads(self, available: int) -> int:
        """How many threads should play it at once."""
        return available

    def check(self) -> None:  # noqa: B027
        """Raises what the rules could not while a kernel was calling them."""

    def legal_moves(self, state: np.ndarray) -> np.ndarray:
        return self.moves_by_the_board(state) if self.outcome(state) is None else np.zeros(0, np.int32)

    def moves_by_the_board(self, state: np.ndarray) -> np.ndarray:
        """The legal moves. In chess and shogi, also once a draw or a declaration has ended the game."""
        moves = np.empty(self.max_legal, np.int32)
        return moves[: self._call("legal", state, moves.ctypes.data)]

    def accepts(self, state: np.ndarray, move: int) -> bool:
        """Whether a move from a record or an outside engine can be made. Their rules may allow more than ours."""
        return move in self.legal_moves(state)

    def play(self, state: np.ndarray, move: int) -> np.ndarray:
        """The move must be one that `accepts` takes."""
        successor = state.copy()
        self._call("play", successor, int(move))
        return successor

    def outcome(self, state: np.ndarray) -> int | None:
        """1, 0 or −1 for the player to move, once the game is over."""
        result = self._call("outcome", state, 0)
        return None if result == UNDECIDED else result

    def random_move(self, state: np.ndarray, rng: np.random.Generator) -> int:
        """As a rollout would choose."""
        stream = rng.integers(2**64, size=1, dtype=np.uint64)
        move = random_move(self.rules, state, np.empty(self.max_legal, np.int32), stream)
        self.check()
        return int(move)

    def encode(self, state: np.ndarray) -> np.ndarray:
        planes = np.empty(self.shape, np.uint8)
        self._call("encode", state, planes.ctypes.data)
        return planes

    def inputs(self, state: np.ndarray) -> Arrays:
        """What a network takes, as a batch of one."""
        legal = np.zeros((1, self.move_count), bool)
        legal[0, self.policy_index[state[0], self.legal_moves(state)]] = True
        return {OBSERVATION: self.encode(state)[None], LEGAL: legal}

    def cell_of(self, state: np.ndarray, move: int) -> tuple[int, int] | None:
        """Where to draw a move."""
        on_board = self.moves_are == "cells" and move < self.rows * self.columns
        return divmod(move, self.columns) if on_board else None

    def origin_of(self, state: np.ndarray, move: int) -> tuple[int, int] | str | None:
        """The cell that a piece leaves, or its letter if it comes from the hand."""
        return None

    def gives_up(self, line: "Line", value: float) -> bool:
        """Whether a model that has this value should resign to a person."""
        return False

    def labels(self) -> tuple[Sequence[str], Sequence[str]]:
        """Of the rows from the top, and of the columns from the left."""
        return [str(self.rows - row) for row in range(self.rows)], [chr(97 + c) for c in range(self.columns)]

    def parse_move(self, text: str) -> int | None:
        return self._moves_by_name.get(text.strip().casefold())

    def split_position(self, text: str) -> list[str]:
        return text.replace(",", " ").split()

    def position_text(self, moves: Sequence[int], start: str = "") -> str:
        return " ".join(map(self.move_name, moves))

    def begin_line(self, text: str) -> "tuple[Line, list[str]]":
        """Where a position's text starts from, and the moves that follow."""
        return Line(self, self.initial()), self.split_position(text)

    def parse_position(self, text: str) -> "Line":
        if len(text) > MAX_POSITION_CHARACTERS:
            raise UserError(f"A position has at most {MAX_POSITION_CHARACTERS:,} characters.")
        line, names = self.begin_line(text)
        for number, name in enumerate(names, 1):
            move = self.parse_move(name)
            if move is None:
                examples = self.example_moves or f"{self.move_name(0)} or {self.move_name(self.move_count - 1)}"
                raise UserError(f"Move {number}, {name[:20]!r}, is not a move of {self.name}, such as {examples}.")
            if not self.accepts(line.state, move):
                cause = "is illegal there" if line.result is None else "comes after the end of the game"
                raise UserError(f"Move {number}, {name}, {cause}.")
            line.play(move)
        return line

    def record(self, line: "Line", names: Sequence[str]) -> tuple[str, bytes]:
        """A file's suffix and contents. The text is a position that `parse_position` reads."""
        return ".txt", (self.position_text(line.moves) + "\n").encode()

    @property
    def has_lead(self) -> bool:
        return self.has_territory or self.plane_worths is not None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rows, self.columns, self.plane_count

    @cached_property
    def task(self) -> Task:
        return Task((Part(OBSERVATION, self.shape, "uint8"),), DiscreteActions(self.move_count), board_game=True)

    @cached_property
    def policy_index(self) -> np.ndarray:
        """[mover, move]: a move's entry in the policy. They differ where the network sees the mover's side."""
        return np.tile(np.arange(self.move_count, dtype=np.int32), (2, 1))

    def symmetries(self, used: bool = True) -> Symmetries:
        """The identity comes first, and alone if they are not `used`."""
        grid = np.arange(self.rows * self.columns).reshape(self.rows, self.columns)
        views = [grid]
        if used and self.symmetry != "none":
            turned = [np.rot90(grid, turns) for turns in range(4 if self.symmetry == "square" else 1)]
            views = turned + [np.fliplr(view) for view in turned]
        cells = np.array([np.argsort(view.ravel()) for view in views], np.int32)
        moves = np.tile(np.arange(self.move_count, dtype=np.int32), (len(views), 1))
        moved = {"cells": grid.size, "columns": self.columns}.get(self.moves_are, 0)
        moves[:, :moved] = cells[:, :moved]
        return Symmetries(cells, moves, self.policy_index)

    @cached_property
    def _moves_by_name(self) -> dict[str, int]:
        return {self.move_name(move).casefold(): move for move in range(self.policy_index.shape[1])}

    def _call(self, rule: str, state: np.ndarray, argument: int) -> int:
        result = RULE(getattr(self.rules, rule))(state.ctypes.data, argument)
        self.check()
        return result


@dataclass
class Line:
    """The moves of one game so far, and the state that they led to."""

    game: Game
    state: np.ndarray
    moves: list[int] = field(default_factory=list)
    # The first player's outcome where the board does not tell it, and why.
    verdict: tuple[int, str] | None = None
    # The diagram that the moves start from, if it is not the usual start.
    start: str = ""

    def play(self, move: int) -> None:
        self.state = self.game.play(self.state, move)
        self.moves.append(int(move))

    def copy(self) -> "Line":
        return Line(self.game, self.state, list(self.moves), self.verdict, self.start)

    @property
    def mover(self) -> int:
        return int(self.state[0])

    @property
    def result(self) -> int | None:
        """The first player's outcome, once the game is over."""
        if self.verdict is not None:
            return self.verdict[0]
        outcome = self.game.outcome(self.state)
        return None if outcome is None else outcome * (1 - 2 * self.mover)


def random_opening(game: Game, plies: int, rng: np.random.Generator) -> tuple[Line, list[int]]:
    """Up to this many random moves that leave the game undecided, and who made them."""
    line, movers = Line(game, game.deal(rng)), []
    for _ in range(plies):
        move = game.random_move(line.state, rng)
        if game.outcome(successor := game.play(line.state, move)) is not None:
            break
        movers.append(line.mover)
        line.state = successor
        line.moves.append(move)
    return line, movers
