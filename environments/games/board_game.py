"""What a user writes to add a game."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np


class BoardGame(ABC):
    """A game for two players, without chance or hidden information, in plain Python.

    A board is an array of fixed shape, [rows, columns] or [rows, columns, layers]. Players are 1, who begins,
    and −1. Moves are numbered from 0; if they are cells, row by row from the top.
    """

    name: str
    move_count: int
    moves_are: Literal["cells", "columns", "other"] = "other"
    # The rules must not change when the board is mirrored left to right, or also turned.
    symmetry: Literal["none", "mirror", "square"] = "none"
    # A game that lasts this long is a draw.
    max_plies: int = 500

    @abstractmethod
    def initial(self) -> np.ndarray: ...

    @abstractmethod
    def legal_moves(self, board: np.ndarray, player: int) -> Iterable[int]:
        """At least one, which may be a pass. Asked only while `winner` is None."""

    @abstractmethod
    def play(self, board: np.ndarray, player: int, move: int) -> np.ndarray | tuple[np.ndarray, int]:
        """The board after a legal move, or that and the player to move next. It may be `board` itself, changed."""

    @abstractmethod
    def winner(self, board: np.ndarray, player: int) -> int | None:
        """1 or −1, 0 for a draw, or None while the game goes on. `player` is to move."""

    def next_player(self, board: np.ndarray, player: int, move: int) -> int:
        """Who moves on `board`, which `player` has just made with `move`. Not asked if `play` has said."""
        return -player

    def encode(self, board: np.ndarray, player: int) -> np.ndarray:
        """The network's input: [rows, columns, planes] of whole numbers from 0 to 255, best kept small."""
        own = (board * player).reshape(*board.shape[:2], -1)
        ones = np.ones_like(own[..., :1])
        return np.concatenate([np.maximum(own, 0), np.maximum(-own, 0), ones * (player == 1), ones], axis=-1)

    def move_name(self, move: int) -> str:
        return str(move)

    def move_cells(self, player: int, move: int) -> Sequence[tuple[int, int]]:
        """Where a person clicks to make a move: no (row, column), one, or the origin and then the target.

        Not asked if the moves are cells.
        """
        return ()

    def cell_text(self, board: np.ndarray, row: int, column: int) -> str:
        """What is written on a piece: by default its number, if that is not 1."""
        size = abs(np.ravel(board[row, column])[0].item())
        return "" if size == 1 else f"{size:g}"
