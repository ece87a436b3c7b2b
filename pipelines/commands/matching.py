"""`match` and `perft`."""

import itertools
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.errors import UserError
from ...core.hardware import core_count
from ...environments.games.catalog import find_game
from ...environments.games.game import Line
from ...search import exhaustive
from ...search.engine_process import EngineSettings
from ...search.matches import MAX_GAMES, MatchResult, play_match
from ..pairings import Pairing
from ..progress_bar import counting
from ..scaling.matches import play_in_crew
from ..scaling.workers import Workers
from ..tasks import game_options
from ..user_inputs import PathLike, check_writable, optional_module, whole_number


def match(
    game: str,
    first: PathLike,
    second: PathLike,
    *,
    games: int = 100,
    simulations: int | None = None,
    opening: int = 2,
    seed: int = 0,
    records: PathLike | None = None,
    engine_seconds: float = 120.0,
    engine_go: str = "movetime 100",
    engine_options: Mapping[str, object] | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    module: PathLike | None = None,
    progress_bar: bool = True,
) -> MatchResult:
    """Plays pairs of games that share `opening` random moves, with the colours swapped.

    A player is a model, "random", "minimax:DEPTH", "rollouts:N", or "gtp:", "uci:", "usi:" or "gnubg:" and a
    command. The result is `first`'s.
    """
    games, seed = whole_number("games", games, 1, MAX_GAMES), whole_number("seed", seed, 0)
    if not (isinstance(engine_seconds, int | float) and engine_seconds > 0):
        raise UserError(f"engine_seconds must be a number above 0, not {engine_seconds!r}.")
    engines = EngineSettings(engine_seconds, engine_go, engine_options or {})
    if not "".join(map(str, [engine_go, *engines.options, *engines.options.values()])).isprintable():
        raise UserError("What is passed to an engine must be one line of text.")
    user_module, options = optional_module(module), game_options(settings)
    played = find_game(game, options, user_module)
    opening = whole_number("opening", opening, 0, played.max_plies)
    if records is not None:
        check_writable(Path(records))
    helpers, names = Workers.given(workers, ray_address, user_module), (str(first), str(second))
    pairing = Pairing(game, options, names, engines, simulations, games * played.max_plies // 3)
    numbers, lock = itertools.count(1), threading.Lock()

    with counting("games", games, progress_bar) as count:

        def keep(number: int, line: Line) -> None:
            with lock:
                count()
                if records is not None:
                    suffix, contents = played.record(line, names[:: (-1) ** number])
                    _write_new(Path(records), numbers, suffix, contents)

        if helpers.on_ray:
            return play_in_crew(helpers, pairing, played, pairing.find(played, user_module), games, seed, opening, keep)
        threads = min(helpers.count or played.threads(core_count()), games)
        return play_match(played, pairing.entrants(played, user_module, threads), games, seed, opening, threads, keep)


def _write_new(folder: Path, numbers: "itertools.count[int]", suffix: str, contents: bytes) -> None:
    """Under the next free number, so that no earlier record is lost."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        try:
            with (folder / f"game-{number:04}{suffix}").open("xb") as file:
                file.write(contents)
            return
        except FileExistsError:
            continue


def perft(
    game: str,
    depth: int,
    *,
    position: str = "",
    settings: Mapping[str, Any] | None = None,
    module: PathLike | None = None,
) -> int:
    """The number of ways to make `depth` moves from a position, which is a check on the rules."""
    depth = whole_number("depth", depth, 0, exhaustive.MAX_DEPTH)
    played = find_game(game, game_options(settings), optional_module(module))
    played.check_searchable()
    return exhaustive.perft(played, played.parse_position(position).state, depth)
