"""From what the user calls a player to one that plays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from ..core.errors import UserError
from ..environments.games.backgammon import Backgammon
from ..environments.games.catalog import find_game
from ..environments.games.game import Game
from ..environments.games.go import Go
from ..search.backgammon_players import GNUBG_WIDTH, GnubgPlayer
from ..search.batched import MAX_SIMULATIONS
from ..search.engine_process import EngineSettings
from ..search.exhaustive import MAX_DEPTH
from ..search.gtp import GtpPlayer
from ..search.players import Entrant, MinimaxPlayer, RandomPlayer, rollout_searcher
from ..search.uci import UciPlayer
from .game_models import GameModel, split_manner
from .models import find_model
from .runs import Run
from .user_inputs import PathLike, whole_number

PROTOCOLS = {"gtp": "go", "uci": "chess", "usi": "shogi", "gnubg": "backgammon"}


def find_player(
    player: PathLike, game: Game, options: Mapping[str, Any], module: ModuleType | None, engines: EngineSettings
) -> Entrant | GameModel:
    name = str(player)
    kind, colon, detail = name.partition(":")
    if name == "random":
        return Entrant(name, RandomPlayer)
    if kind in ("minimax", "rollouts"):
        game.check_searchable()
        what, most = ("DEPTH", MAX_DEPTH) if kind == "minimax" else ("N", MAX_SIMULATIONS)
        number = whole_number(f"In {kind}:{what}, {what}", int(detail) if detail.isdecimal() else detail, 1, most)
        if kind == "minimax":
            return Entrant(name, partial(MinimaxPlayer, number))
        return rollout_searcher(game, number).entrant(name)
    if colon and kind in PROTOCOLS:
        if game.family != PROTOCOLS[kind]:
            raise UserError(f"An engine that speaks {kind.upper()} plays {PROTOCOLS[kind].title()}, not {game.name}.")
        if isinstance(game, Backgammon):
            return Entrant(name, partial(GnubgPlayer, game, detail, engines), widest=GNUBG_WIDTH)
        if isinstance(game, Go):
            return Entrant(name, partial(GtpPlayer, game, detail, engines.seconds), widest=1)
        return Entrant(name, partial(UciPlayer, "uci" if kind == "uci" else "usi", detail, engines), widest=1)
    bare = split_manner(player)[0]
    try:
        if not Run(Path(bare)).exists():
            find_model(bare)
    except UserError as error:
        raise UserError(
            f"{error} A player is a model, random, minimax:DEPTH, rollouts:N, or gtp:, uci:, usi: or gnubg:COMMAND."
        ) from error
    model = GameModel.find(player, module)
    if model.game.name != game.name:
        raise UserError(f"{name} plays {model.game.name}, not {game.name}.")
    # The match sets the rules; a model keeps only its own way of seeing the board.
    trained = model.origin.environment.options
    rules = {key: value for key, value in options.items() if key != "planes"}
    seen = find_game(game.name, rules | {key: trained[key] for key in trained.keys() & {"planes"}}, module)
    if not seen.task.fits(model.origin.task):
        raise UserError(
            f"{name} was trained on {game.name} with the options {trained}. Give them with --set env.KEY=VALUE."
        )
    return replace(model, game=seen)


@dataclass(frozen=True)
class Pairing:
    """A match's players as the user named them. Unlike them, it can be sent to a worker."""

    game: str
    options: Mapping[str, Any]
    players: tuple[str, ...]
    engines: EngineSettings
    simulations: int | None
    # About how many each will be asked about.
    positions: int

    def find(self, game: Game, module: ModuleType | None) -> list[Entrant | GameModel]:
        return [find_player(each, game, self.options, module, self.engines) for each in self.players]

    def entrants(self, game: Game, module: ModuleType | None, threads: int) -> tuple[Entrant, Entrant]:
        a, b = (
            each if isinstance(each, Entrant) else each.entrant(name, self.simulations, self.positions, threads)
            for each, name in zip(self.find(game, module), self.players, strict=True)
        )
        return a, b
