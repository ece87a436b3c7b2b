"""Go on boards from 5×5 to 19×19, in GTP's notation."""

from collections.abc import Sequence

import numpy as np
from sgfmill import sgf

from ...core.errors import UserError
from . import go_planes, go_rules
from .game import Game, Line
from .go_rules import BLACK, BORDER, EMPTY, POINTS, STATE, WHITE
from .rules import compile_rules

MIN_SIZE, HOPELESS = 5, -0.9
COLUMN_LETTERS = "ABCDEFGHJKLMNOPQRST"
ENCODINGS = {
    "liberties": (go_rules.encode, go_rules.PLANES),
    "paper": (go_rules.encode_as_paper, go_rules.PAPER_PLANES),
    "alphago": (go_planes.encode, go_planes.PLANES),
}


class Go(Game):
    family, symmetry, has_territory, sides = "go", "square", True, ("Black", "White")

    def __init__(self, size: int, komi: float = 7.5, planes: str = "liberties") -> None:
        if not MIN_SIZE <= size <= go_rules.MAX_SIZE:
            raise UserError(f"Go is played on boards of {MIN_SIZE} to {go_rules.MAX_SIZE} lines, not {size}.")
        if isinstance(komi, bool) or not isinstance(komi, int | float) or not abs(komi) <= size**2:
            raise UserError(f"The komi must be a number from {-(size**2)} to {size**2}, not {komi!r}.")
        if planes not in list(ENCODINGS):
            raise UserError(f"env.planes must be liberties, paper or alphago, not {planes!r}.")
        self.name, self.size, self.komi = f"go{size}", size, float(komi)
        self.rows = self.columns = size
        self.pass_move, self.max_plies = size**2, 2 * size**2
        self.move_count = self.max_legal = size**2 + 1
        encode, self.plane_count = ENCODINGS[planes]
        self.rules = compile_rules(
            STATE,
            play=go_rules.play,
            legal=go_rules.legal,
            outcome=go_rules.outcome,
            encode=encode,
            random_move=go_rules.random_move,
            may_end=go_rules.may_end,
        )
        self._points = np.arange(1, size + 1)[:, None] * (size + 1) + np.arange(1, size + 1)

    def initial(self) -> np.ndarray:
        states = np.zeros(1, STATE)
        state, points = states[0], self._points.ravel()
        state["size"], state["stride"], state["komi"] = self.size, self.size + 1, self.komi
        state["max_plies"], state["empty_count"] = self.max_plies, len(points)
        state["color"], state["color"][points] = BORDER, EMPTY
        state["empties"][: len(points)], state["place"][points] = points, range(len(points))
        return states.view(np.uint8)

    def spans(self) -> np.ndarray:
        """A state has room for 19×19, of which a smaller board uses the front of each array."""
        used = {POINTS: (self.size + 2) * (self.size + 1) + 1, go_rules.MAX_PLIES + 1: self.max_plies + 1}
        fields = [
            (kind, start) for kind, start, *_ in (STATE.fields or {}).values() if kind.shape and kind.shape[0] in used
        ]
        return np.array(
            [[0, fields[0][1]], *([start, start + kind.base.itemsize * used[kind.shape[0]]] for kind, start in fields)]
        )

    def set_up(self, board: np.ndarray, mover: int) -> np.ndarray:
        """A state with these stones and no past. `board` is as the method of that name gives it."""
        state = self.initial()
        for row, column in np.argwhere(board):
            color = BLACK if board[row, column] > 0 else WHITE
            go_rules.put_stone(state.view(STATE)[0], self._points[row, column], color)
        stones = state.view(STATE)[0]
        heads = stones["head"][self._points[board != 0]]
        if not np.array_equal(self.board(state), board) or not stones["touches"][heads].all():
            raise UserError("The stones that are set up include a chain without liberties.")
        return self.with_mover(state, mover)

    def with_mover(self, state: np.ndarray, mover: int) -> np.ndarray:
        """In records and in GTP, one colour may move twice."""
        turned = state.copy()
        turned[0] = mover
        return turned

    def gives_up(self, line: Line, value: float) -> bool:
        """To the search, a pass that loses is the worst move, so it would play on until the board is full."""
        return value < HOPELESS and line.moves[-1:] == [self.pass_move]

    def with_komi(self, state: np.ndarray) -> np.ndarray:
        """A state from a game of another komi, under this one's."""
        changed = state.copy()
        changed.view(STATE)["komi"] = self.komi
        return changed

    def accepts(self, state: np.ndarray, move: int) -> bool:
        return bool(go_rules.accepts(state.view(STATE)[0], move))

    def board(self, state: np.ndarray) -> np.ndarray:
        return self._signed(state.view(STATE)[0]["color"])

    def territory(self, state: np.ndarray) -> tuple[np.ndarray, float]:
        reach = np.empty(POINTS, np.uint8)
        lead = go_rules.count_area(state.view(STATE)[0], reach)
        return self._signed(reach), lead

    def labels(self) -> tuple[Sequence[str], Sequence[str]]:
        return super().labels()[0], COLUMN_LETTERS[: self.size]

    def move_name(self, move: int) -> str:
        row, column = divmod(move, self.size)
        return "pass" if move == self.pass_move else f"{COLUMN_LETTERS[column]}{self.size - row}"

    def record(self, line: Line, names: Sequence[str]) -> tuple[str, bytes]:
        document = sgf.Sgf_game(self.size)
        detail = line.verdict[1] if line.verdict else f"{abs(self.territory(line.state)[1]):g}"
        result = {1: f"B+{detail}", -1: f"W+{detail}", 0: "0", None: "?"}[line.result]
        for key, value in {"KM": self.komi, "RU": "Chinese", "PB": names[0], "PW": names[1], "RE": result}.items():
            document.get_root().set(key, value)
        for ply, move in enumerate(line.moves):
            row, column = divmod(move, self.size)
            point = None if move == self.pass_move else (self.size - 1 - row, column)
            document.extend_main_sequence().set_move("bw"[ply % 2], point)
        return ".sgf", document.serialise()

    def _signed(self, colors: np.ndarray) -> np.ndarray:
        return np.array([0, 1, -1, 0], np.int8)[colors[self._points]]
