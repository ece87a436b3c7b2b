"""The Go Text Protocol, version 2, with Leela Zero's commands for analysis."""

import inspect
import math
import re
from collections.abc import Callable
from functools import cached_property, partial
from importlib import metadata
from pathlib import Path

import numpy as np

from ...core.errors import UserError
from ...environments.games.go import Go
from ...environments.games.sgf_position import read_sgf
from ...search.players import DEFAULT_SIMULATIONS
from .channel import Channel
from .go_board import GoBoard
from .thinker import Limit, Thinker, Thought, seconds_for_move

COLORS = {"b": 0, "black": 0, "w": 1, "white": 1}
# These write their own replies, a line at a time.
STREAMING = ("lz-analyze", "lz-genmove_analyze")
OVERHEAD_SECONDS = 0.2
ANALYZED_MOVES, SETTLING_SIMULATIONS = 30, 8


def _color(word: str) -> int:
    if word.lower() not in COLORS:
        raise UserError("syntax error: a colour is black or white")
    return COLORS[word.lower()]


def _number(word: str) -> float:
    if not re.fullmatch(r"[-+]?([0-9]{1,18}(\.[0-9]*)?|\.[0-9]+)", word):
        raise UserError(f"syntax error: {word[:20]!r} is not a number of up to 18 digits")
    return float(word)


class GtpEngine:
    """A command's method takes its words. It returns the reply's text, if there is any."""

    def __init__(self, name: str, thinker: Thinker, channel: Channel, simulations: int | None) -> None:
        self._thinker, self._channel, self._simulations = thinker, channel, simulations
        # Seconds and stones of a period of byoyomi, and each colour's seconds and stones left.
        self._period = (0.0, 0.0)
        self._clocks: list[tuple[float, float]] | None = None
        self._request_id, self._streaming = "", False
        self._commands: dict[str, Callable[..., str | None]] = {
            "protocol_version": lambda: "2",
            "name": lambda: name,
            "version": lambda: metadata.version("miai"),
            "known_command": lambda command: str(command in self._commands).lower(),
            "list_commands": lambda: "\n".join(self._commands),
            "quit": lambda: "",
            "boardsize": self._boardsize,
            "clear_board": lambda: self._board.reset(),
            "komi": lambda komi: self._board.set_komi(_number(komi)),
            "play": lambda color, vertex: self._board.play(_color(color), self._vertex(vertex)),
            "undo": lambda: self._board.undo(),
            "genmove": lambda color: self._genmove(color),
            "kgs-genmove_cleanup": lambda color: self._genmove(color),
            "fixed_handicap": self._fixed_handicap,
            "place_free_handicap": self._fixed_handicap,
            "set_free_handicap": lambda *vertices: self._board.set_handicap([*map(self._vertex, vertices)]),
            "time_settings": self._time_settings,
            "time_left": self._time_left,
            "final_score": self._final_score,
            "final_status_list": self._final_status_list,
            "loadsgf": self._loadsgf,
            "showboard": lambda: self._board.drawing(),
            "lz-analyze": partial(self._analyze, False),
            "lz-genmove_analyze": partial(self._analyze, True),
        }

    @cached_property
    def _board(self) -> GoBoard:
        game = self._thinker.game
        assert isinstance(game, Go)
        return GoBoard(game)

    def run(self) -> None:
        for request in self._channel:
            self._end_stream()
            words = re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", "", request).partition("#")[0].split()
            if not words:
                continue
            self._request_id = words.pop(0) if re.fullmatch(r"[0-9]+", words[0]) else ""
            command = words[0].lower() if words else ""
            try:
                answer = self._obey(command, words[1:])
                if command not in STREAMING:
                    self._channel.send(f"={self._request_id} {answer or ''}\n")
            except UserError as error:
                self._channel.send(f"?{self._request_id} {' '.join(str(error).split())}\n")
            if command == "quit":
                break
        self._end_stream()

    def _obey(self, command: str, words: list[str]) -> str | None:
        if command not in self._commands:
            raise UserError("unknown command")
        try:
            inspect.signature(self._commands[command]).bind(*words)
        except TypeError:
            raise UserError("syntax error: wrong number of arguments") from None
        return self._commands[command](*words)

    def _end_stream(self) -> None:
        if self._streaming:
            self._thinker.stop()
            self._channel.send("")
            self._streaming = False

    def _vertex(self, word: str) -> int:
        if (move := self._board.game.parse_move(word)) is None:
            raise UserError(f"illegal move: {word[:20]!r} is not on the board")
        return move

    def _names(self, moves: list[int]) -> str:
        return " ".join(map(self._board.game.move_name, moves))

    def _boardsize(self, size: str) -> None:
        if _number(size) != self._board.game.size:
            raise UserError("unacceptable size")
        self._board.reset()

    def _fixed_handicap(self, count: str) -> str:
        self._board.set_handicap(moves := self._board.fixed_handicap(int(_number(count))))
        return self._names(moves)

    def _time_settings(self, main: str, period: str, stones: str) -> None:
        left, seconds, count = (max(0.0, _number(word)) for word in (main, period, stones))
        self._period, unlimited = (seconds, count), not count and (seconds or not left)
        self._clocks = None if unlimited else [(left, 0.0) if left else self._period] * 2

    def _time_left(self, color: str, seconds: str, stones: str) -> None:
        clock = max(0.0, _number(seconds)), max(0.0, _number(stones))
        self._clocks = self._clocks or [clock, clock]
        self._clocks[_color(color)] = clock

    def _limit(self, mover: int) -> Limit:
        if self._clocks is None:
            return Limit(DEFAULT_SIMULATIONS if self._simulations is None else self._simulations)
        (left, stones), (period, period_stones) = self._clocks[mover], self._period
        main, byoyomi = (0.0, left / stones) if stones else (left, period / period_stones if period_stones else 0.0)
        moves_to_go = max(20, int((self._board.game.board(self._board.line.state) == 0).sum()) // 2)
        seconds = seconds_for_move(main, 0, byoyomi, moves_to_go, OVERHEAD_SECONDS)
        return Limit(math.inf if self._simulations is None else self._simulations, seconds)

    def _genmove(self, color: str, every: float | None = None) -> str:
        mover, board = _color(color), self._board
        line, report = board.turned_to(mover), None if every is None else self._report
        thought = self._thinker.start(line, self._limit(mover), report, every or math.inf, ANALYZED_MOVES).result()
        if self._clocks is not None and not self._clocks[mover][1]:
            # Not every GUI sends time_left.
            self._clocks[mover] = max(0.0, self._clocks[mover][0] - thought.seconds), 0.0
        if board.game.gives_up(line, thought.value):
            return "resign"
        board.play(mover, thought.move)
        return board.game.move_name(thought.move)

    def _analyze(self, then_move: bool, *words: str) -> None:
        """[COLOUR] [interval] [CENTISECONDS]; the filters that may follow are not applied."""
        named = [word for word in words[:1] if word.lower() in COLORS]
        rest = [word for word in words[len(named) :] if word.lower() != "interval"]
        every = max(0.05, _number(rest[0]) / 100) if rest and not rest[0].isalpha() else 1.0
        color = named[0] if named else "bw"[self._board.line.mover]
        self._channel.send(f"={self._request_id}")
        if then_move:
            self._channel.send(f"play {self._genmove(color, every)}\n")
        else:
            self._streaming = True
            self._thinker.start(
                self._board.turned_to(_color(color)), Limit(endless=True), self._report, every, ANALYZED_MOVES
            )

    def _report(self, thought: Thought) -> None:
        infos = [
            f"info move {each.move} visits {each.visits} winrate {5000 * (1 + each.value):.0f} "
            f"prior {10_000 * each.prior:.0f} order {order} pv {' '.join(each.variation)}"
            for order, each in enumerate(thought.candidates)
            if each.value is not None
        ]
        # An empty line would end the reply.
        if infos:
            self._channel.send(" ".join(infos))

    def _settled(self) -> tuple[np.ndarray, float]:
        return self._board.settled(lambda line: self._thinker.start(line, Limit(SETTLING_SIMULATIONS)).result().move)

    def _final_score(self) -> str:
        lead = self._settled()[1]
        return f"{'B' if lead > 0 else 'W'}+{abs(lead):g}" if lead else "0"

    def _final_status_list(self, status: str) -> str:
        if status not in ("alive", "dead", "seki"):
            raise UserError("syntax error: a status is alive, dead or seki")
        if status == "seki":
            return ""
        stones = self._board.game.board(self._board.line.state)
        dead = stones * self._settled()[0] < 0
        return self._names(np.flatnonzero((stones != 0) & (dead == (status == "dead"))).tolist())

    def _loadsgf(self, file: str, move_number: str | None = None) -> None:
        before = None if move_number is None else max(0, int(_number(move_number)) - 1)
        try:
            line = read_sgf(Path(file), self._board.game)
            if before is not None and before < len(line.moves):
                line = read_sgf(Path(file), self._board.game, before)
        except UserError as error:
            raise UserError(f"cannot load file: {error}") from error
        assert isinstance(line.game, Go)
        self._board.game = line.game
        self._board.reset([line])
