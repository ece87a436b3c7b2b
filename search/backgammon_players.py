"""Players of backgammon: a value network, and GNU Backgammon."""

import itertools
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..environments.games.backgammon import Backgammon, as_observation, fields
from ..environments.games.backgammon_rules import BAR, CHECKERS, OFF, SLOTS, move_checker
from ..environments.games.game import Line
from .batched import Check, Oracle
from .engine_process import EngineProcess, EngineSettings
from .players import Entrant, Player

MAX_GNUBG_PLIES = 4
# It sleeps for some 10 ms over each hint, so a core has this many games, each with a process of its own.
GNUBG_WIDTH = 8
# The best of a hint's plays, as in "1. Cubeless 0-ply   bar/22* 13/11(2)   Eq.: +0.120".
HINT = re.compile(r"1\.\s+Cubeless\s+\d-ply(.{1,100}?)Eq\.")
PLACES = {"bar": BAR, "off": OFF}


class ValuePlayer(Player):
    """Makes the play that ends the game, or else the one whose board the oracle values most."""

    def __init__(self, game: Backgammon, oracle: Oracle, width: int, rng: np.random.Generator) -> None:
        self._game, self._oracle = game, oracle

    def choose(self, lines: Mapping[int, Line], check: Check) -> list[int]:
        codes, boards = zip(*(self._game.plays(line.state) for line in lines.values()), strict=True)
        after = np.concatenate(boards)
        values = np.where(after[:, OFF] == CHECKERS, np.inf, self._oracle(as_observation(after))["value"])
        shares = np.split(values, np.cumsum([len(each) for each in codes]))
        return [int(each[share.argmax()]) for each, share in zip(codes, shares, strict=False)]


def value_entrant(name: str, game: Backgammon, oracle: Oracle) -> Entrant:
    return Entrant(name, partial(ValuePlayer, game, oracle))


class GnubgPlayer(Player):
    """Sets up each position at GNU Backgammon's command line, and plays its hint for a cubeless money game."""

    def __init__(
        self, game: Backgammon, command: str, settings: EngineSettings, width: int, rng: np.random.Generator
    ) -> None:
        plies = str(settings.options.get("plies", 0))
        if settings.options.keys() - {"plies"} or plies not in map(str, range(MAX_GNUBG_PLIES + 1)):
            raise UserError(f"GNU Backgammon's only --engine-option is plies, from 0 to {MAX_GNUBG_PLIES}.")
        self._game, command = game, f"{command} --tty --quiet --no-rc --lang C"
        evaluation = [f"evaluation chequerplay evaluation {each}" for each in (f"plies {plies}", "cubeful off")]
        rules = ("player 0 human", "player 1 human", "display off", "jacoby off", "cube use off", *evaluation)
        # Each process makes it if it is missing, and exits if another was quicker.
        with suppress(OSError):
            Path("~/.gnubg").expanduser().mkdir(mode=0o700)
        self._engines = [EngineProcess(command, settings.seconds) for _ in range(width)]
        for engine in self._engines:
            for line in (*(f"set {each}" for each in rules), "new game", "set turn 1"):
                engine.send(line)

    def choose(self, lines: Mapping[int, Line], check: Check) -> list[int]:
        turns = [(self._engines[key], line.state, *self._game.plays(line.state)) for key, line in lines.items()]
        for engine, state, codes, _ in turns:
            if len(codes) > 1:
                _ask(engine, state)
        return [
            int(codes[_hinted_row(engine, state, boards, check) if len(codes) > 1 else 0])
            for engine, state, codes, boards in turns
        ]

    def close(self) -> None:
        for engine in self._engines:
            engine.close()


def _ask(engine: EngineProcess, state: np.ndarray) -> None:
    board, (high, low) = fields(state)["board"], fields(state)["dice"][:2]
    points = board[1:BAR] - board[SLOTS + BAR - 1 : SLOTS : -1]
    engine.send(" ".join(map(str, ["set board simple", board[BAR], *points, board[SLOTS + BAR]])))
    engine.send(f"set dice {high} {low}")
    engine.send("hint 1")


def _hinted_row(engine: EngineProcess, state: np.ndarray, boards: np.ndarray, check: Check) -> int:
    """The one among the legal `boards` that the engine's answer leads to."""
    board = fields(state)["board"].copy()
    while (hint := HINT.match(engine.receive(check))) is None:
        continue
    for path, times in re.findall(r"([\w/*]+)(?:\((\d)\))?", hint[1]):
        stops = [PLACES[stop] if stop in PLACES else int(stop) for stop in re.findall(r"bar|off|\d+", path)]
        for origin, end in list(itertools.pairwise(stops)) * int(times or 1):
            if not OFF <= end < origin <= BAR:
                raise engine.failure(f"answered {hint[1].strip()!r}, which is no play")
            move_checker(board, origin, origin - end)
    for row in np.flatnonzero((boards == board).all(axis=1)):
        return int(row)
    raise engine.failure(f"answered {hint[1].strip()!r}, which is not legal")
