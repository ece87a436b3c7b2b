"""What chess and shogi share: a position is a diagram, and then moves."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from types import ModuleType

import numpy as np

from ...core.errors import UserError
from .game import Game, Line
from .rules import compile_rules

# Counts reach the network as fractions of this.
COUNT_SCALE = 100


class PieceGame(Game):
    moves_are = "pieces"
    plane_scales: np.ndarray
    plane_worths: np.ndarray
    # The first position, and the name of its notation.
    start: str
    notation: str

    def __init__(self, kernels: ModuleType, planes: str) -> None:
        if planes not in ("current", "paper"):
            raise UserError(f"env.planes must be current or paper, not {planes!r}.")
        self.family, self.max_legal, self.max_plies = self.name, kernels.MAX_LEGAL, kernels.MAX_PLIES
        steps, encode = (kernels.HISTORY, kernels.encode_as_paper) if planes == "paper" else (1, kernels.encode)
        self.plane_count = steps * kernels.PLANES_A_STEP + kernels.OTHER_PLANES
        self.plane_scales = np.ones(self.plane_count, np.float32)
        self.plane_worths = np.zeros(self.plane_count)
        shared = {name: getattr(kernels, name) for name in ("play", "legal", "outcome", "may_end")}
        self.rules = compile_rules(kernels.STATE, encode=encode, **shared)
        self._state = kernels.STATE
        self._initial = self.parse_diagram(self.start.split())

    @abstractmethod
    def parse_diagram(self, fields: list[str]) -> np.ndarray:
        """Raises a ValueError with the cause, if it is malformed or cannot arise."""

    @abstractmethod
    def diagram(self, state: np.ndarray) -> str: ...

    def initial(self) -> np.ndarray:
        return self._initial.copy()

    def accepts(self, state: np.ndarray, move: int) -> bool:
        """Elsewhere, a draw may need a claim."""
        return bool(state.view(self._state)["plies"][0] < self.max_plies) and move in self.moves_by_the_board(state)

    def parse_long_position(self, text: str) -> Line:
        """A game that may outlast the move limit starts anew from a diagram, well before its latest moves."""
        line, names = self.begin_line(text)
        start, step = line.start, self.max_plies // 2
        while len(names) > 1.5 * step:
            start, names = (
                self.diagram(self.parse_position(" ".join([start, "moves", *names[:step]])).state),
                names[step:],
            )
        return self.parse_position(" ".join([start, "moves", *names]))

    def position_text(self, moves: Sequence[int], start: str = "") -> str:
        played = super().position_text(moves)
        return f"{start} moves {played}" if start and played else start or played

    def begin_line(self, text: str) -> tuple[Line, list[str]]:
        """As UCI and USI write it, where every keyword may be left out: position fen F moves M…"""
        words = self.split_position(text)
        for keyword in ("position", "startpos", self.notation.lower()):
            words = words[1:] if words and words[0].lower() == keyword else words
        split = next((index for index, word in enumerate(words) if word.lower() == "moves"), None)
        if split is None and not (words and "/" in words[0]):
            return Line(self, self.initial()), words
        fields, names = (words, []) if split is None else (words[:split], words[split + 1 :])
        try:
            state = self.parse_diagram(fields) if fields else self.initial()
        except ValueError as error:
            raise UserError(f"The {self.notation} is not a position of {self.name}: {error}.") from error
        return Line(self, state, start=" ".join(fields)), names

    def board(self, state: np.ndarray) -> np.ndarray:
        return np.array(
            [[0 if not name else 1 if name.isupper() else -1 for name in row] for row in self.pieces(state)], np.int8
        )


def parse_ranks(text: str, size: int, names: Sequence[str]) -> list[list[str]]:
    """The rows of FEN and SFEN from the top, with "" for an empty square."""
    rows = []
    for rank in text.split("/"):
        row: list[str] = []
        for name in re.findall(r"\+?.", rank):
            if name not in names and name not in list("123456789"):
                raise ValueError(f"{name!r} is no piece")
            row += [name] if name in names else [""] * int(name)
        rows.append(row)
    if [len(row) for row in rows] != [size] * size:
        raise ValueError(f"the board needs {size} ranks of {size} squares, and has {[len(row) for row in rows][:20]}")
    return rows


def write_ranks(rows: list[list[str]]) -> str:
    text = "/".join("".join(name or "." for name in row) for row in rows)
    return re.sub(r"\.+", lambda gap: str(len(gap[0])), text)


def parse_number(text: str, what: str, least: int) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text):
        raise ValueError(f"{what} must be a whole number below 10,000, not {text[:20]!r}")
    return max(least, int(text))
