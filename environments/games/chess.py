"""Chess: FEN, moves as UCI writes them, PGN, and the 4,672 moves of Silver et al. 2018."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from . import chess_rules
from .chess_rules import DIRECTIONS, JUMPS, NO_SQUARE, QUEEN, STATE
from .game import Line
from .piece_game import COUNT_SCALE, PieceGame, parse_number, parse_ranks, write_ranks

KINDS, WORTHS, RIGHTS = "PNBRQK", (1, 3, 3, 5, 9, 0), "KQkq"
SQUARES = [file + rank for rank in "12345678" for file in "abcdefgh"]
MOVES_A_SQUARE = 73


class Chess(PieceGame):
    name, rows, columns, move_count = "chess", 8, 8, 64 * MOVES_A_SQUARE
    start, notation = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1", "FEN"
    sides, colors, example_moves = ("White", "Black"), ("#f7f7f2", "#1b1b1b"), "e2e4 or a7a8q"

    def __init__(self, planes: Literal["current", "paper"] = "current") -> None:
        super().__init__(chess_rules, planes)
        self.plane_scales[[-6, -1]] = 1 / COUNT_SCALE
        self.plane_worths[:12] = np.outer((1, -1), WORTHS).ravel()

    @cached_property
    def policy_index(self) -> np.ndarray:
        """Square × 73 + plane: 8 directions × 7 distances, 8 jumps, and 3 under-promotions × 3 files."""
        planes = np.zeros((15, 15), np.int32)
        for number, (up, right) in enumerate(DIRECTIONS):
            planes[up * np.arange(1, 8), right * np.arange(1, 8)] = number * 7 + np.arange(7)
        planes[tuple(np.transpose(JUMPS))] = 56 + np.arange(8)
        becomes, origin, target = np.unravel_index(np.arange((QUEEN + 1) * 4096), (QUEEN + 1, 64, 64))
        index = []
        for mirror in (0, 56):
            ranks, files = (target ^ mirror) // 8 - (origin ^ mirror) // 8, target % 8 - origin % 8
            under = 64 + (becomes - 1) * 3 + np.clip(files, -1, 1) + 1
            index.append(
                (origin ^ mirror ^ 56) * MOVES_A_SQUARE + np.where(becomes % QUEEN, under, planes[ranks, files])
            )
        return np.array(index, np.int32)

    def move_name(self, move: int) -> str:
        return SQUARES[move >> 6 & 63] + SQUARES[move & 63] + ("", *"nbrq")[move >> 12]

    def cell_of(self, state: np.ndarray, move: int) -> tuple[int, int]:
        return divmod(move & 63 ^ 56, 8)

    def origin_of(self, state: np.ndarray, move: int) -> tuple[int, int]:
        return divmod(move >> 6 & 63 ^ 56, 8)

    def pieces(self, state: np.ndarray) -> list[list[str]]:
        record, names = state.view(STATE)[0], np.full(64, "")
        for side in (0, 1):
            for kind, letter in enumerate(KINDS.lower() if side else KINDS):
                names[(record["sides"][side] & record["kinds"][kind]) >> np.arange(64) & 1 == 1] = letter
        return names.reshape(8, 8)[::-1].tolist()

    def diagram(self, state: np.ndarray) -> str:
        record = state.view(STATE)[0]
        rights = "".join(letter for bit, letter in enumerate(RIGHTS) if record["castling"] >> bit & 1)
        passed = "-" if record["passed"] == NO_SQUARE else SQUARES[record["passed"]]
        counts = f"{record['quiet_plies']} {record['move_number']}"
        return f"{write_ranks(self.pieces(state))} {'wb'[record['mover']]} {rights or '-'} {passed} {counts}"

    def parse_diagram(self, fields: list[str]) -> np.ndarray:
        if not 4 <= len(fields) <= 6:
            raise ValueError("it needs the board, the side to move, the castling rights and the square passed")
        ranks, turn, rights, passed, quiet_plies, move_number = fields + ["0", "1"][len(fields) - 4 :]
        names = [name for row in parse_ranks(ranks, 8, list(KINDS + KINDS.lower()))[::-1] for name in row]
        if turn.lower() not in ("w", "b"):
            raise ValueError(f"the side to move is w or b, not {turn[:20]!r}")
        _check_material(names)
        state = np.zeros(1, STATE)
        record, mover = state[0], "wb".index(turn.lower())
        record["mover"], record["castling"] = mover, _parse_rights(rights, names)
        record["passed"] = _parse_passed(passed.lower(), names, mover)
        record["quiet_plies"] = parse_number(quiet_plies, "the count of quiet plies", 0)
        record["move_number"] = parse_number(move_number, "the move number", 1)
        for square, name in enumerate(names):
            if name:
                chess_rules.toggle(record, int(name.islower()), KINDS.index(name.upper()), square)
        if chess_rules.checkers(record, 1 - mover):
            raise ValueError(f"{self.sides[1 - mover]} is in check, but not to move")
        chess_rules.arrive(record)
        return state.view(np.uint8)

    def algebraic(self, state: np.ndarray, move: int) -> str:
        """The move as PGN writes it."""
        names = [name for row in self.pieces(state)[::-1] for name in row]
        origin, target = move >> 6 & 63, move & 63
        kind, file, rank = names[origin].upper(), SQUARES[origin][0], SQUARES[origin][1]
        if kind == "K" and abs(target - origin) == 2:
            text = "O-O" if target > origin else "O-O-O"
        elif kind == "P":
            text = f"{file}x" * (origin % 8 != target % 8) + SQUARES[target] + f"={KINDS[move >> 12]}" * (move >= 4096)
        else:
            origins = {other >> 6 & 63 for other in self.moves_by_the_board(state) if other & 63 == target} - {origin}
            rivals = [SQUARES[other] for other in origins if names[other] == names[origin]]
            hint = next(part for part in ("", file, rank, file + rank) if not any(part in rival for rival in rivals))
            text = kind + hint + "x" * bool(names[target]) + SQUARES[target]
        after = self.play(state, move)
        in_check = chess_rules.checkers(after.view(STATE)[0], int(after[0]))
        return text + ("#" if self.outcome(after) == -1 else "+" if in_check else "")

    def record(self, line: Line, names: Sequence[str]) -> tuple[str, bytes]:
        result = {1: "1-0", -1: "0-1", 0: "1/2-1/2", None: "*"}[line.result]
        tags = {"Event": "miai", "Site": "?", "Date": "????.??.??", "Round": "?", "White": names[0], "Black": names[1]}
        state = self.parse_position(line.start).state
        tags |= {"Result": result} | ({"SetUp": "1", "FEN": self.diagram(state)} if line.start else {})
        words: list[str] = []
        for move in line.moves:
            number = state.view(STATE)[0]["move_number"]
            words += [f"{number}."] if state[0] == 0 else [] if words else [f"{number}..."]
            words.append(self.algebraic(state, move))
            state = self.play(state, move)
        quoted = {tag: re.sub(r'(["\\])', r"\\\1", " ".join(text.split())) for tag, text in tags.items()}
        header = "".join(f'[{tag} "{text}"]\n' for tag, text in quoted.items())
        return ".pgn", f"{header}\n{textwrap.fill(' '.join([*words, result]), 79, break_on_hyphens=False)}\n".encode()


def _check_material(names: list[str]) -> None:
    if "P" in "".join(names[:8] + names[56:]).upper():
        raise ValueError("a pawn stands on the first or last rank")
    for side, letters in (("White", KINDS), ("Black", KINDS.lower())):
        pawns, *officers, kings = (Counter(names)[letter] for letter in letters)
        if kings != 1:
            raise ValueError(f"{side} has {kings} kings")
        if pawns + sum(max(0, count - usual) for count, usual in zip(officers, (2, 2, 2, 1), strict=True)) > 8:
            raise ValueError(f"{side} has more pawns and promoted pieces than eight")


def _parse_rights(text: str, names: list[str]) -> int:
    if not re.fullmatch(r"-|[KQkq]{1,4}", text):
        raise ValueError(f"the castling rights are some of KQkq, or -, not {text[:20]!r}")
    for letter, king, rook in zip(RIGHTS, (4, 4, 60, 60), (7, 0, 63, 56), strict=True):
        if letter in text and names[king] + names[rook] != ("KR" if letter.isupper() else "kr"):
            raise ValueError(
                f"the castling right {letter} needs the king on {SQUARES[king]} and a rook on {SQUARES[rook]}"
            )
    return sum(1 << bit for bit, letter in enumerate(RIGHTS) if letter in text)


def _parse_passed(text: str, names: list[str], mover: int) -> int:
    if text == "-":
        return NO_SQUARE
    if text in SQUARES and text[1] == "63"[mover]:
        square, ahead = SQUARES.index(text), 8 - 16 * mover
        if names[square - ahead] == "pP"[mover] and not names[square] and not names[square + ahead]:
            return square
    raise ValueError(f"no pawn can have just passed {text[:20]!r}")
