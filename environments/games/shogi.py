"""Shogi: SFEN, moves as USI writes them, and the 11,259 moves of Silver et al. 2018."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from . import shogi_rules
from .game import Line
from .piece_game import COUNT_SCALE, PieceGame, parse_number, parse_ranks, write_ranks
from .shogi_rules import BORDER, DEAD_ROWS, DIRECTIONS, PLANES_A_STEP, PROMOTED, PROMOTES, SQUARE_OF, STATE, WHITE

KINDS = "PLNSGBRK"
# Of those, then of the promoted P, L, N, S, B and R. Halved, as a capture counts for one side and against the other.
WORTHS = np.array((1, 3, 4, 5, 6, 8, 10, 0, 6, 6, 6, 6, 10, 12)) / 2
IN_THE_BOX = dict(zip(KINDS, (18, 4, 4, 4, 4, 2, 2, 2), strict=True))
_BLACK_PIECES = {letter: kind for kind, letter in enumerate(KINDS, 1)}
_BLACK_PIECES |= {f"+{letter}": _BLACK_PIECES[letter] + PROMOTED for letter in "PLNSBR"}
PIECES = _BLACK_PIECES | {name.lower(): piece + WHITE for name, piece in _BLACK_PIECES.items()}
NAMES = {piece: name for name, piece in PIECES.items()}
CELLS = [file + rank for rank in "abcdefghi" for file in "987654321"]
MOVES_A_CELL = 139


class Shogi(PieceGame):
    name, rows, columns, move_count = "shogi", 9, 9, 81 * MOVES_A_CELL
    start, notation = "lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL b - 1", "SFEN"
    sides, example_moves = ("Black", "White"), "7g7f, 8h2b+ or P*5e"

    def __init__(self, planes: Literal["current", "paper"] = "current") -> None:
        super().__init__(shogi_rules, planes)
        # Pieces in hand, and the move number.
        self.plane_scales[np.arange(self.plane_count) % PLANES_A_STEP >= 31] = 1 / 2
        self.plane_scales[-1] = 1 / COUNT_SCALE
        self.plane_worths[:28] = np.outer((1, -1), WORTHS).ravel()
        self.plane_worths[31:45] = np.outer((1, -1), WORTHS[:7]).ravel() / len(CELLS)

    @cached_property
    def policy_index(self) -> np.ndarray:
        """Cell × 139 + plane: 8 directions × 8 distances and 2 jumps, the same promoting, and 7 drops on the cell."""
        planes = np.zeros((17, 17), np.int32)
        for number, (down, right) in enumerate(DIRECTIONS[:8]):
            planes[down * np.arange(1, 9), right * np.arange(1, 9)] = number * 8 + np.arange(8)
        planes[tuple(np.transpose(DIRECTIONS[8:]))] = 64, 65
        promotes, source, cell = np.unravel_index(np.arange(2 * PROMOTES), (2, 88, 81))
        index = []
        for origin, target in ((source % 81, cell), (80 - source % 81, 80 - cell)):
            moved = origin * MOVES_A_CELL + 66 * promotes + planes[target // 9 - origin // 9, target % 9 - origin % 9]
            index.append(np.where(source > 80, target * MOVES_A_CELL + 132 + source - 81, moved))
        return np.array(index, np.int32)

    def move_name(self, move: int) -> str:
        origin, target = divmod(move % PROMOTES, 81)
        return (
            (f"{KINDS[origin - 81]}*" if origin > 80 else CELLS[origin]) + CELLS[target] + "+" * int(move >= PROMOTES)
        )

    def cell_of(self, state: np.ndarray, move: int) -> tuple[int, int]:
        return divmod(move % 81, 9)

    def origin_of(self, state: np.ndarray, move: int) -> tuple[int, int] | str:
        origin = move % PROMOTES // 81
        return KINDS[origin - 81] if origin > 80 else divmod(origin, 9)

    def labels(self) -> tuple[Sequence[str], Sequence[str]]:
        return "abcdefghi", "987654321"

    def pieces(self, state: np.ndarray) -> list[list[str]]:
        return [
            [NAMES.get(piece, "") for piece in row] for row in state.view(STATE)[0]["board"][SQUARE_OF].reshape(9, 9)
        ]

    def in_hand(self, state: np.ndarray) -> str:
        hands = state.view(STATE)[0]["hands"]
        held = [(hands[side, kind], NAMES[kind + WHITE * side]) for side in (0, 1) for kind in range(7, 0, -1)]
        return "".join(f"{count if count > 1 else ''}{name}" for count, name in held if count)

    def diagram(self, state: np.ndarray) -> str:
        number = state.view(STATE)[0]["move_number"]
        return f"{write_ranks(self.pieces(state))} {'bw'[state[0]]} {self.in_hand(state) or '-'} {number}"

    def parse_diagram(self, fields: list[str]) -> np.ndarray:
        if not 3 <= len(fields) <= 4:
            raise ValueError("it needs the board, the side to move and the pieces in hand")
        names = [name for row in parse_ranks(fields[0], 9, list(PIECES)) for name in row]
        if fields[1].lower() not in ("b", "w"):
            raise ValueError(f"the side to move is b or w, not {fields[1][:20]!r}")
        if not re.fullmatch(r"-|([0-9]{0,2}[PLNSGBRplnsgbr]){1,40}", fields[2]):
            raise ValueError(f"the pieces in hand are like R2Pb, or -, not {fields[2][:20]!r}")
        held = [name for count, name in re.findall(r"([0-9]*)([A-Za-z])", fields[2]) for _ in range(int(count or 1))]
        _check_pieces(names, held)
        state = np.zeros(1, STATE)
        record, mover = state[0], "bw".index(fields[1].lower())
        record["mover"], record["board"], record["board"][SQUARE_OF] = mover, BORDER, 0
        record["move_number"] = parse_number([*fields, "1"][3], "the move number", 1)
        for square, name in zip(SQUARE_OF, names, strict=True):
            shogi_rules.put(record, square, PIECES.get(name, 0))
        for name in held:
            record["hands"][divmod(PIECES[name], WHITE)] += 1
        if shogi_rules.is_attacked(record, mover, int(record["kings"][1 - mover]), -1, -1):
            raise ValueError(f"{self.sides[1 - mover]} is in check, but not to move")
        shogi_rules.arrive(record)
        return state.view(np.uint8)

    def record(self, line: Line, names: Sequence[str]) -> tuple[str, bytes]:
        start = f"sfen {line.start}" if line.start else "startpos"
        return ".usi", f"position {self.position_text(line.moves, start)}\n".encode()


def _check_pieces(names: list[str], held: list[str]) -> None:
    for letter, count in Counter(name[-1].upper() for name in names + held if name).items():
        if count > IN_THE_BOX[letter]:
            raise ValueError(f"it has {count} of the piece {letter}, and a set has {IN_THE_BOX[letter]}")
    if max(names.count("K"), names.count("k")) > 1:
        raise ValueError("one side has two kings")
    for cell, name in enumerate(names):
        if name and (cell // 9 if name.isupper() else 8 - cell // 9) < DEAD_ROWS[PIECES[name] % WHITE]:
            raise ValueError(f"the piece on {CELLS[cell]} could never move")
        if name in ("P", "p") and names[cell % 9 :: 9].count(name) > 1:
            raise ValueError(f"one side has two pawns on file {CELLS[cell][0]}")
