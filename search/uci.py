"""An outside engine for chess or shogi as a player, over UCI or USI."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from ..core.errors import UserError
from ..environments.games.game import Line
from .batched import Check
from .engine_process import EngineProcess, EngineSettings
from .players import RESIGN, Player


class UciPlayer(Player):
    def __init__(
        self,
        protocol: Literal["uci", "usi"],
        command: str,
        settings: EngineSettings,
        width: int,
        rng: np.random.Generator,
    ) -> None:
        self._protocol, self._settings = protocol, settings
        self._engine = EngineProcess(command, settings.seconds)
        self._line: Line | None = None

    def choose(self, lines: Mapping[int, Line], check: Check) -> list[int]:
        (line,) = lines.values()
        if self._line is None:
            self._greet(check)
        if self._line is not line:
            self._ask("isready", "readyok", check)
            self._engine.send(f"{self._protocol}newgame")
            self._line = line
        position = line.game.position_text(line.moves, "startpos")
        self._engine.send(f"position {position}")
        answer = [*self._ask(f"go {self._settings.go}", "bestmove", check)[-1].split(), ""][1]
        if answer == "resign":
            return [RESIGN]
        move = line.game.parse_move(answer)
        if move is None or not line.game.accepts(line.state, move):
            raise self._engine.failure(f"played {answer[:40]!r}, which is illegal after {position!r}")
        return [move]

    def close(self) -> None:
        self._engine.send("quit")
        self._engine.close()

    def _greet(self, check: Check) -> None:
        greeting = self._ask(self._protocol, f"{self._protocol}ok", check)
        known = [row[12:].partition(" type ")[0] for row in greeting if row.startswith("option name ")]
        for name, value in self._settings.options.items():
            # An engine would pass over a misspelt option, and play at its full strength.
            if name.lower() not in map(str.lower, known):
                raise UserError(f"The engine has no option {name!r}. It has: {', '.join(known)}.")
            self._engine.send(f"setoption name {name} value {value}")

    def _ask(self, command: str, last_word: str, check: Check) -> list[str]:
        """The lines up to the one that begins with `last_word`, but for the search's reports."""
        self._engine.send(command)
        rows = [""]
        while rows[-1].partition(" ")[0] != last_word:
            if not (row := " ".join(self._engine.receive(check).split())).startswith("info"):
                rows.append(row)
        return rows
