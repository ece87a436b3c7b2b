"""A user's `BoardGame` behind the kernels' interface. Whatever it returns is checked before a kernel sees it."""

import ctypes
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...core.errors import UserError
from ...core.user_module import describe_failure
from .board_game import BoardGame
from .game import RULE, Game
from .rules import DRAW, UNDECIDED, Rules

MAX_MOVES, MAX_PLIES = 65_535, 30_000


def _memory(address: int, dtype: np.dtype, count: int) -> np.ndarray:
    return np.frombuffer(memoryview((ctypes.c_char * (dtype.itemsize * count)).from_address(address)), dtype)


class PythonGame(Game):
    def __init__(self, user: BoardGame) -> None:
        self._user, self._failure = user, None
        if not hasattr(user, "move_count"):
            raise UserError(f"{user.name} needs a move_count: the number of different moves that it has.")
        self.name, self.symmetry, self.moves_are = user.name, user.symmetry, user.moves_are
        self.move_count = self.max_legal = operator.index(user.move_count)
        self.max_plies = operator.index(user.max_plies)
        self._board = np.array(user.initial())
        planes = np.asarray(user.encode(self._board.copy(), 1)) if self._board.ndim >= 2 else self._board
        if planes.ndim != 3 or self._board.dtype.kind not in "biuf":
            raise UserError(
                f"{self.name}: initial must return numbers as [rows, columns], and encode as [rows, columns, planes]. "
                f"They gave {self._board.dtype} {list(self._board.shape)} and {list(planes.shape)}."
            )
        self.rows, self.columns, self.plane_count = planes.shape
        self._check_description()
        fields = [("mover", "u1"), ("plies", "i4"), ("board", self._board.dtype, self._board.shape)]
        self._state = np.dtype(fields, align=True)
        self._callbacks = [self._guarded(rule) for rule in (self._play, self._legal, self._outcome, self._encode)]
        self.rules = Rules(*(ctypes.cast(callback, ctypes.c_void_p).value or 0 for callback in self._callbacks))

    def initial(self) -> np.ndarray:
        state = np.zeros(1, self._state)
        state["board"] = self._board
        return state.view(np.uint8)

    def board(self, state: np.ndarray) -> np.ndarray:
        board = state.view(self._state)[0]["board"]
        return np.sign(board.reshape(*board.shape[:2], -1)[..., 0].astype(float)).astype(np.int8)

    def move_name(self, move: int) -> str:
        return str(self._user.move_name(move))

    def pieces(self, state: np.ndarray) -> list[list[str]]:
        board = state.view(self._state)[0]["board"].copy()
        with self._reporting():
            return [
                [str(self._user.cell_text(board, row, column)) if side else "" for column, side in enumerate(sides)]
                for row, sides in enumerate(self.board(state))
            ]

    def cell_of(self, state: np.ndarray, move: int) -> tuple[int, int] | None:
        return next(reversed(self._cells(state, move)), super().cell_of(state, move))

    def origin_of(self, state: np.ndarray, move: int) -> tuple[int, int] | None:
        return next(iter(self._cells(state, move)[:-1]), None)

    def labels(self) -> tuple[Sequence[str], Sequence[str]]:
        """Where moves are not cells, coordinates would be mistaken for their names."""
        rows, columns = self._board.shape[:2]
        return super().labels() if self.moves_are == "cells" else ([""] * rows, [""] * columns)

    def threads(self, available: int) -> int:
        """More would only pass Python's lock back and forth at every rule."""
        return 1

    def check(self) -> None:
        if self._failure is not None:
            with self._reporting():
                raise self._failure

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise UserError(f"The game {self.name} failed: {describe_failure(error)}") from error

    def _cells(self, state: np.ndarray, move: int) -> list[tuple[int, int]]:
        if self.moves_are == "cells":
            return []
        with self._reporting():
            given = self._user.move_cells(1 - 2 * int(state[0]), move)
            cells, size = np.array(given, int).reshape(-1, 2), self._board.shape[:2]
            if len(cells) > 2 or (cells < 0).any() or (cells >= size).any():
                raise ValueError(f"move_cells must give up to two (row, column) on a board of {size}, not {given}")
        return [(row, column) for row, column in cells.tolist()]

    def _check_description(self) -> None:
        on_board = {"cells": self.rows * self.columns, "columns": self.columns, "other": 1}
        turnable = self.moves_are == "cells" and self.rows == self.columns
        symmetries = ["none", *["mirror"] * (self.moves_are != "other"), *["square"] * turnable]
        if self.moves_are not in on_board:
            raise UserError(f"{self.name}: moves_are must be one of {list(on_board)}, not {self.moves_are!r}.")
        if not on_board[self.moves_are] <= self.move_count <= MAX_MOVES:
            raise UserError(f"{self.name}: move_count must be from {on_board[self.moves_are]} to {MAX_MOVES:,}.")
        if not 1 <= self.max_plies <= MAX_PLIES:
            raise UserError(f"{self.name}: max_plies must be from 1 to {MAX_PLIES:,}.")
        if self.symmetry not in symmetries:
            raise UserError(f"{self.name}: with this board and these moves, symmetry must be one of {symmetries}.")
        moves: dict[str, int] = {}
        for move in range(self.move_count):
            name = self.move_name(move)
            if self.split_position(name) != [name] or moves.setdefault(name.casefold(), move) != move:
                raise UserError(
                    f"{self.name}: move_name({move}) is {name!r}. Each move needs a name of its own, in either "
                    "letter case, without blanks or commas."
                )

    def _guarded(self, rule: Callable[[Any, int, int], int]) -> Any:
        """No exception can pass through a kernel, so after one every game ends at once, and `check` raises it."""

        def guarded(address: int, argument: int) -> int:
            if self._failure is None:
                try:
                    state = _memory(address, self._state, 1)[0]
                    return rule(state, 1 - 2 * int(state["mover"]), argument)
                except BaseException as error:
                    self._failure = error  # type: ignore[assignment]
            if rule != self._legal:
                return DRAW
            _memory(argument, np.dtype(np.int32), 1)[0] = 0
            return 1

        return RULE(guarded)

    def _play(self, state: Any, player: int, move: int) -> int:
        played = self._user.play(state["board"].copy(), player, move)
        says_who = isinstance(played, tuple) and len(played) == 2 and np.ndim(played[0]) > 1
        board = np.asarray(played[0] if says_who else played)
        if board.shape != self._board.shape:
            raise ValueError(f"play must return a board of shape {self._board.shape}, not {board.shape or played}")
        state["board"] = board
        mover = played[1] if says_who else self._user.next_player(board, player, move)
        if mover not in (1, -1):
            raise ValueError(f"the next player must be 1 or -1, not {mover!r}")
        state["mover"] = mover != 1
        state["plies"] += 1
        return 0

    def _legal(self, state: Any, player: int, address: int) -> int:
        given = list(self._user.legal_moves(state["board"].copy(), player))
        if not given:
            raise ValueError("legal_moves must give one or more moves while winner gives None. Add a move that passes")
        if isinstance(given[0], bool | np.bool_):
            raise ValueError("legal_moves must give the moves' numbers, not flags. Use np.flatnonzero")
        moves = sorted(set(map(operator.index, given)))
        if moves[0] < 0 or moves[-1] >= self.move_count:
            raise ValueError(f"legal_moves must give moves from 0 to {self.move_count - 1}, not {moves}")
        _memory(address, np.dtype(np.int32), len(moves))[:] = moves
        return len(moves)

    def _outcome(self, state: Any, player: int, _: int) -> int:
        winner = self._user.winner(state["board"].copy(), player)
        if winner is None:
            return UNDECIDED if state["plies"] < self.max_plies else DRAW
        if winner not in (-1, 0, 1):
            raise ValueError(f"winner must return 1, -1, 0 or None, not {winner!r}")
        return int(winner) * player

    def _encode(self, state: Any, player: int, address: int) -> int:
        planes = np.asarray(self._user.encode(state["board"].copy(), player))
        whole = planes.astype(np.uint8)
        if planes.shape != self.shape or (whole != planes).any():
            raise ValueError(f"encode must return whole numbers from 0 to 255 in the shape {self.shape}")
        _memory(address, whole.dtype, whole.size)[:] = whole.ravel()
        return 0
