"""From what the user calls a player to one that plays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import msgspec

from ..core.errors import UserError
from ..core.records import REINFORCED, Fraction, Settings
from ..environments.games.backgammon import Backgammon
from ..environments.games.catalog import find_game
from ..environments.games.game import Game, Line
from ..environments.games.go import Go
from ..search.backgammon_players import GNUBG_WIDTH, GnubgPlayer, value_entrant
from ..search.batched import MAX_SIMULATIONS, Oracle
from ..search.engine_process import EngineSettings
from ..search.exhaustive import MAX_DEPTH
from ..search.gtp import GtpPlayer
from ..search.matches import play_match
from ..search.players import DEFAULT_SIMULATIONS, Entrant, MinimaxPlayer, RandomPlayer, Searcher, rollout_searcher
from ..search.uci import UciPlayer
from ..serving.cards import ModelCard, read_card
from .algorithms import find_algorithm
from .game_scoring import Simulations, match_settings, model_searcher
from .gammon_scoring import gammon_against_itself
from .models import find_model, load, weights_of
from .overrides import merge
from .runs import Run, RunRecord
from .user_inputs import PathLike, reopen_game, whole_number

WATCHED_SIMULATIONS = 100
PROTOCOLS = {"gtp": "go", "uci": "chess", "usi": "shogi", "gnubg": "backgammon"}
# Some ten seconds of a core, in float32.
PRODUCTS_WORTH_REBUILDING = 1e12


class Manner(Settings, frozen=True):
    """What may follow a model's name and an "@", as in `alphago-go19@mix=0,simulations=100`."""

    simulations: Simulations | None = None
    mix: Fraction | None = None
    policy: Literal["supervised", "reinforced"] | None = None


def split_manner(model: PathLike) -> tuple[PathLike, Manner]:
    name, at, text = str(model).rpartition("@")
    if not (at and "=" in text) or Path(model).exists():
        return model, Manner()
    pairs = (each.lower().partition("=") for each in text.split(","))
    try:
        return name, msgspec.convert({key.strip(): value.strip() for key, _, value in pairs}, Manner, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(
            f"After the @ in {model} come simulations=N, mix=0 to 1, and policy=supervised or reinforced. {error}."
        ) from error


def game_origin(model: PathLike) -> RunRecord | ModelCard:
    model = split_manner(model)[0]
    run = Run(Path(model))
    origin = run.read() if run.exists() and run.finished_stages() else read_card(find_model(model))
    if not origin.task.board_game:
        raise UserError(f"{model} plays {origin.environment.name}, which is not a board game.")
    return origin


@dataclass(frozen=True)
class GameModel:
    """A model with its game, before anything heavy is loaded."""

    name: PathLike
    origin: RunRecord | ModelCard
    game: Game
    manner: Manner

    @classmethod
    def find(cls, model: PathLike, module: ModuleType | None, options: Mapping[str, Any] | None = None) -> "GameModel":
        """`options` replace those that the game had in training."""
        origin, (name, manner) = game_origin(model), split_manner(model)
        if (manner.mix is not None or manner.policy) and origin.algorithm != "alphago":
            raise UserError(f"{name} was trained by {origin.algorithm}. Only alphago has a mix and two policies.")
        return cls(name, origin, reopen_game(origin.environment, origin.task, options or {}, module), manner)

    def searcher(self, simulations: int | None, positions: int, threads: int = 1) -> Searcher:
        """For about so many positions, and for use by this many threads at once."""
        self.game.check_searchable()
        signature = REINFORCED if self.manner.policy == "reinforced" else None
        if self._pays_to_rebuild(positions * (self._simulations(simulations) + 1)):
            return self.searcher_with(self._rebuild(threads, signature), simulations)
        return self.searcher_with(partial(load(self.name).predict, signature=signature), simulations)

    def searcher_with(self, oracle: Oracle, simulations: int | None) -> Searcher:
        config = merge(self.origin.config, {} if self.manner.mix is None else {"search.mix": self.manner.mix})
        return model_searcher(self.game, oracle, self._simulations(simulations), config, partial(find_model, self.name))

    def entrant(self, name: str, simulations: int | None, positions: int, threads: int = 1) -> Entrant:
        if isinstance(self.game, Backgammon) and not simulations:
            return value_entrant(name, self.game, load(self.name).predict)
        return self.searcher(simulations, positions, threads).entrant(name)

    def play_itself(self, seed: int) -> Line:
        if isinstance(self.game, Backgammon):
            return gammon_against_itself(self.game, self.entrant(str(self.name), 0, 0), seed)
        entrant, lines = self.searcher(WATCHED_SIMULATIONS, self.game.max_plies // 2).entrant(str(self.name)), []
        opening = match_settings(self.origin.config).opening
        play_match(self.game, (entrant, entrant), 1, seed, opening, 1, lambda _, line: lines.append(line))
        return lines[0]

    def _simulations(self, given: int | None) -> int:
        wanted = next(each for each in (self.manner.simulations, given, DEFAULT_SIMULATIONS) if each is not None)
        return whole_number("simulations", wanted, 0, MAX_SIMULATIONS)

    def _pays_to_rebuild(self, evaluations: int) -> bool:
        """The exported graph loads in under a second. Keras takes several, but may use bfloat16 or XLA."""
        tower, stages = self.origin.config["network"], Run(Path(self.name)).finished_stages()
        products = evaluations * self.game.rows * self.game.columns * tower["blocks"] * 18 * tower["width"] ** 2
        unexported = any(not stage.exporter.exists() for stage in stages[:1])
        return not self.origin.user_network and (unexported or products > PRODUCTS_WORTH_REBUILDING)

    def _rebuild(self, threads: int, signature: str | None) -> Oracle:
        from ..agents.compiled import make_compiler
        from ..agents.placement import HardwareSettings, place_tower

        placement, algorithm = place_tower(HardwareSettings(), threads), find_algorithm(self.origin.algorithm)
        job: Any = algorithm.job_type()
        policy = job.build_policy(self.game, job.configure(algorithm, self.origin.config), None, placement.bfloat16)
        policy.network.set_weights(weights_of(self.name))
        return make_compiler(policy.network.variables, placement.xla).compile(policy.others().get(signature, policy))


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
