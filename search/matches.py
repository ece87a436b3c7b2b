"""Matches between two players, and their result in Elo."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial

import msgspec
import numpy as np

from ..core.threads import Halt, run_together
from ..environments.games.game import Game, Line, random_opening
from .players import RESIGN, Entrant, Player

MAX_GAMES = 100_000
Z_95 = 1.96


class MatchResult(msgspec.Struct, frozen=True):
    """From the side of the first-named player."""

    players: tuple[str, str]
    wins: int
    draws: int
    losses: int
    # A draw is half a point.
    score: float
    elo: float
    # Wilson's 95% interval, which draws make cautious. An end is None where it is unbounded.
    elo_interval: tuple[float | None, float | None]
    outcomes: list[int]
    # The outcomes times their stakes: 2 for a gammon, and 3 for a backgammon.
    points: list[int]

    @classmethod
    def of(cls, players: tuple[str, str], points: Sequence[int]) -> "MatchResult":
        outcomes = np.sign(points).tolist()
        games, (wins, draws, losses) = len(outcomes), (outcomes.count(each) for each in (1, 0, -1))
        score, pull = (wins + draws / 2) / games, Z_95**2 / games
        center = (score + pull / 2) / (1 + pull)
        margin = math.sqrt(pull * score * (1 - score) + pull**2 / 4) / (1 + pull)
        interval = (_elo(center - margin) if score > 0 else None, _elo(center + margin) if score < 1 else None)
        # A clean sweep is rated as if half a point had been dropped, less than any other result drops.
        least = 1 / (2 * games + 2)
        elo = _elo(min(max(score, least), 1 - least))
        return cls(players, wins, draws, losses, score, elo, interval, outcomes, list(points))

    def __str__(self) -> str:
        low, high = (f"{end:+.0f}" if end is not None else "unbounded" for end in self.elo_interval)
        counts = f"{self.wins} wins, {self.draws} draws and {self.losses} losses"
        stakes = f"; {np.mean(self.points):+.3f} points a game" * (self.points != self.outcomes)
        return f"{counts} ({self.score:.1%}); Elo {self.elo:+.0f} (95% interval {low} to {high}){stakes}"


def _elo(score: float) -> float:
    return 400 * math.log10(score / (1 - score))


def play_match(
    game: Game,
    entrants: tuple[Entrant, Entrant],
    games: int,
    seed: int,
    opening_plies: int,
    threads: int,
    on_game: Callable[[int, Line], object] | None = None,
    poll: Callable[[], object] = bool,
) -> MatchResult:
    """Games 2k and 2k + 1 share a random opening; the first entrant has the first player's side in the even one."""
    threads = min(threads, games)
    outcomes = [0] * games

    def start(number: int) -> Line:
        return random_opening(game, opening_plies, np.random.default_rng([seed, 0, number // 2]))[0]

    def play_share(thread: int, halt: Halt) -> None:
        numbers = np.array_split(np.arange(games), threads)[thread].tolist()
        width = min(len(numbers), *(entrant.widest for entrant in entrants))
        with ExitStack() as stack:
            players = [
                stack.enter_context(closing(entrant.make(width, np.random.default_rng([seed, 1 + side, thread]))))
                for side, entrant in enumerate(entrants)
            ]
            for number, line in _play_games(players, ((each, start(each)) for each in numbers), width, halt):
                assert line.result is not None
                outcomes[number] = line.result * game.stake(line.state) * (-1) ** number
                if on_game is not None:
                    on_game(number, line)

    run_together([partial(play_share, thread) for thread in range(threads)], poll)
    return MatchResult.of((entrants[0].name, entrants[1].name), outcomes)


def _play_games(
    players: Sequence[Player], waiting: Iterator[tuple[int, Line]], width: int, halt: Halt
) -> Iterator[tuple[int, Line]]:
    """Each game as it ends."""
    tables = dict(zip(range(width), waiting, strict=False))
    while tables:
        for side, player in enumerate(players):
            halt.check()
            lines = {table: line for table, (number, line) in tables.items() if (number + line.mover) % 2 == side}
            for (table, line), move in zip(
                lines.items(), player.choose(lines, halt.check) if lines else [], strict=True
            ):
                if move == RESIGN:
                    line.verdict = 2 * line.mover - 1, "R"
                else:
                    line.play(move)
                if line.result is None:
                    continue
                for each in players:
                    if line.verdict is None:
                        each.settle(line, halt.check)
                yield tables.pop(table)
                if (following := next(waiting, None)) is not None:
                    tables[table] = following
