"""The Universal Chess Interface, and USI, which is its counterpart for shogi."""

import itertools
import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from ...core.errors import UserError
from ...environments.games.game import Line
from ...environments.games.piece_game import PieceGame
from ...environments.games.rules import WIN
from ...search.batched import MAX_SIMULATIONS
from ...search.players import DEFAULT_SIMULATIONS
from .channel import Channel
from .thinker import Limit, Thinker, Thought, seconds_for_move

REPORT_SECONDS = 0.5
# The tree has no depth limit, so a depth stands for this many simulations a ply.
SIMULATIONS_A_PLY = 200
NUMBERS = ("nodes", "depth", "movetime", "movestogo", "wtime", "btime", "winc", "binc", "byoyomi")


class UciEngine:
    def __init__(
        self, protocol: Literal["uci", "usi"], name: str, thinker: Thinker, channel: Channel, simulations: int | None
    ) -> None:
        """`simulations` caps every search that has an end."""
        self._protocol, self._name, self._thinker, self._channel = protocol, name, thinker, channel
        # Each option's value and range. With Simulations at -1, only the GUI's limits count.
        self._options = {
            "Simulations": [-1 if simulations is None else simulations, -1, MAX_SIMULATIONS],
            "MultiPV": [1, 1, 100],
            "MoveOverhead": [50, 0, 10_000],
        }
        self._position = ""
        self._after_ponder: tuple[Line, Limit] | None = None
        self._silent = False

    def run(self) -> None:
        for request in self._channel:
            command, _, rest = re.sub(r"\s+", " ", request).partition(" ")
            if command.lower() == "quit":
                break
            try:
                self._obey(command.lower(), rest)
            except UserError as error:
                self._channel.send(f"info string error: {error}")
        self._thinker.stop()

    def _obey(self, command: str, rest: str) -> None:
        if command == self._protocol:
            self._channel.send(f"id name {self._name}\nid author miai")
            for name, (value, least, most) in self._options.items():
                self._channel.send(f"option name {name} type spin default {value} min {least} max {most}")
            self._channel.send(f"{self._protocol}ok")
        elif command == "isready":
            assert self._thinker.game
            self._channel.send("readyok")
        elif command == "setoption":
            self._set_option(rest)
        elif command == "position":
            # Kept even if it is bad, so that the next search does not answer for an earlier one.
            self._position = rest
            self._line()
        elif command == "go":
            self._go(rest.lower().split())
        elif command == "ponderhit":
            self._go_on_after_ponder()
        elif command in ("stop", "gameover", f"{self._protocol}newgame"):
            self._after_ponder = None
            self._thinker.stop()
        elif command not in ("", "debug", "register"):
            raise UserError(f"Unknown command {command[:40]!r}.")

    def _set_option(self, text: str) -> None:
        parts = re.fullmatch(r"name (.+?)(?: value (.*))?", text, re.IGNORECASE)
        name, value = (parts[1].lower(), parts[2] or "") if parts else (text, "")
        option = next((option for known, option in self._options.items() if known.lower() == name), None)
        if option is None:
            # Shogi's GUIs send these to every engine.
            if not name.startswith("usi_"):
                raise UserError(f"Unknown option {name[:40]!r}. There are {', '.join(self._options)}.")
        elif re.fullmatch(r"-?[0-9]{1,9}", value) and option[1] <= int(value) <= option[2]:
            option[0] = int(value)
        else:
            raise UserError(f"{name} takes a whole number from {option[1]} to {option[2]}.")

    def _line(self) -> Line:
        game = self._thinker.game
        assert isinstance(game, PieceGame)
        return game.parse_long_position(self._position)

    def _go(self, words: list[str]) -> None:
        """Every `go` gets one `bestmove`, even a bad one."""
        self._after_ponder = None
        self._thinker.stop()
        no_move = "bestmove (none)" if self._protocol == "uci" else "bestmove resign"
        if self._protocol == "usi" and words[:1] == ["mate"]:
            return self._channel.send("checkmate notimplemented")
        try:
            line = self._line()
        except UserError as error:
            return self._channel.send(f"info string error: {error}\n{no_move}")
        if not len(line.game.moves_by_the_board(line.state)):
            return self._channel.send(no_move)
        if line.game.outcome(line.state) == WIN and not {"ponder", "infinite"} & set(words):
            return self._channel.send("bestmove win")
        limit = self._limit(words, line.mover)
        self._after_ponder = (line, limit) if "ponder" in words else None
        return self._start(line, Limit(endless=True) if "ponder" in words else limit)

    def _go_on_after_ponder(self) -> None:
        """The tree is kept, and the clock starts now."""
        search, self._after_ponder = self._after_ponder, None
        if search is not None:
            self._silent = True
            self._thinker.stop()
            self._silent = False
            self._start(*search)

    def _start(self, line: Line, limit: Limit) -> None:
        def finish(thought: Thought) -> None:
            if not self._silent:
                self._channel.send(f"bestmove {line.game.move_name(thought.move)}")

        self._thinker.start(line, limit, self._report, REPORT_SECONDS, self._options["MultiPV"][0], finish)

    def _limit(self, words: list[str], mover: int) -> Limit:
        given: dict[str, float] = {}
        for key, value in itertools.pairwise(words):
            with suppress(ValueError):
                given |= {key: min(max(0, int(value)), 10**12)} if key in NUMBERS else {}
        if "infinite" in words:
            return Limit(endless=True)
        cap, overhead = self._options["Simulations"][0], self._options["MoveOverhead"][0] / 1000
        limit = Limit(min(given.get("nodes", math.inf), given.get("depth", math.inf) * SIMULATIONS_A_PLY))
        # White begins in chess, and Black in shogi.
        side = "wb"[mover ^ (self._protocol == "usi")]
        if "movetime" in given:
            limit = replace(limit, seconds=given["movetime"] / 1000 - overhead)
        elif given.keys() & {f"{side}time", "byoyomi"}:
            left, increment, byoyomi = (given.get(key, 0) / 1000 for key in (f"{side}time", f"{side}inc", "byoyomi"))
            limit = replace(
                limit, seconds=seconds_for_move(left, increment, byoyomi, int(given.get("movestogo", 0)), overhead)
            )
        if cap >= 0:
            return replace(limit, simulations=min(limit.simulations, cap))
        return replace(limit, simulations=DEFAULT_SIMULATIONS) if limit == Limit() else limit

    def _report(self, thought: Thought) -> None:
        spent = f"nodes {thought.simulations} nps {thought.simulations / max(thought.seconds, 1e-3):.0f}"
        for rank, each in enumerate(thought.candidates, 1):
            value = thought.value if rank == 1 else each.value
            if value is None:
                break
            # The score that would be the Elo difference of this expected outcome.
            score = f"cp {400 * math.log10((1.001 + value) / (1.001 - value)):.0f}"
            if rank == 1 and thought.mate is not None:
                moves = math.copysign((abs(thought.mate) + 1) // 2, thought.mate)
                score = f"mate {thought.mate if self._protocol == 'usi' else moves:.0f}"
            self._channel.send(
                f"info depth {len(each.variation)} multipv {rank} score {score} {spent} "
                f"time {thought.seconds * 1000:.0f} pv {' '.join(each.variation)}"
            )
