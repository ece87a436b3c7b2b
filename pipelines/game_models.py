"""A board game's model, as a player."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import msgspec

from ..core.errors import UserError
from ..core.records import REINFORCED, Fraction, Settings
from ..core.scores import Score
from ..environments.games.backgammon import Backgammon
from ..environments.games.game import Game, Line
from ..search.backgammon_players import value_entrant
from ..search.batched import MAX_SIMULATIONS, Oracle
from ..search.players import DEFAULT_SIMULATIONS, Entrant, Searcher
from ..serving.cards import ModelCard, read_card
from ..serving.model import Model
from .algorithms import find_algorithm
from .game_scoring import Simulations, game_against_itself, has_mix, match_settings, model_searcher, score_games
from .gammon_scoring import score_gammon
from .models import find_model, load, weights_of
from .overrides import merge
from .runs import Run, RunRecord
from .tasks import reopen_game
from .user_inputs import PathLike, whole_number

WATCHED_SIMULATIONS = 100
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

    @staticmethod
    def find(model: PathLike, module: ModuleType | None, options: Mapping[str, Any] | None = None) -> "GameModel":
        """`options` replace those that the game had in training."""
        origin, (name, manner) = game_origin(model), split_manner(model)
        if (manner.mix is not None or manner.policy) and not has_mix(origin.config):
            raise UserError(f"{name} was trained by {origin.algorithm}. Only alphago has a mix and two policies.")
        kind = GammonModel if origin.task.dice else GameModel
        return kind(name, origin, reopen_game(origin.environment, origin.task, options or {}, module), manner)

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
        return self.searcher(simulations, positions, threads).entrant(name)

    def play_itself(self, seed: int) -> Line:
        entrant = self.entrant(str(self.name), WATCHED_SIMULATIONS, self.game.max_plies // 2)
        return game_against_itself(self.game, entrant, seed, match_settings(self.origin.config).opening)

    def score(self, loaded: Model, seed: int, games: int | None) -> Score:
        return score_games(self.game, loaded, seed, games)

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


class GammonModel(GameModel):
    """It plays by its values, and cannot search."""

    game: Backgammon

    def entrant(self, name: str, simulations: int | None, positions: int, threads: int = 1) -> Entrant:
        if simulations:
            self.game.check_searchable()
        return value_entrant(name, self.game, load(self.name).predict)

    def play_itself(self, seed: int) -> Line:
        return game_against_itself(self.game, self.entrant(str(self.name), 0, 0), seed)

    def score(self, loaded: Model, seed: int, games: int | None) -> Score:
        return score_gammon(self.game, loaded, seed, games)
