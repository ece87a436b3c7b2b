"""How a board game's model searches, and the matches that score it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ..core.errors import UserError
from ..core.files import read_arrays
from ..core.hardware import core_count
from ..core.records import Count, Finite, Natural, Settings
from ..core.scores import Score
from ..core.seeds import Purpose, seeds_for
from ..environments.games.game import Game, Line
from ..environments.games.go import Go
from ..environments.games.go_rollouts import RolloutPolicy
from ..search.batched import MAX_SIMULATIONS, Oracle
from ..search.matches import MAX_GAMES, MatchResult, play_match
from ..search.mixing import Mix, MixedSearchSettings
from ..search.players import Entrant, Searcher, rollout_searcher
from ..search.self_play import SearchSettings
from ..serving.model import Model

ROLLOUT_WEIGHTS = Path("assets.extra", "rollout_policy.zst")

Games = Annotated[int, msgspec.Meta(ge=2, le=MAX_GAMES, multiple_of=2)]
Simulations = Annotated[int, msgspec.Meta(ge=0, le=MAX_SIMULATIONS)]


class MatchSettings(Settings, frozen=True):
    every: Count = 100_000
    periodic_games: Games = 64
    periodic_simulations: Simulations = 16
    games: Games = 100
    simulations: Simulations = 32
    opening: Natural = 2
    rollouts: Annotated[int, msgspec.Meta(ge=1, le=MAX_SIMULATIONS)] = 1_000
    min_score: Finite | None = None


def match_settings(config: Mapping[str, Any]) -> MatchSettings:
    """From a stored config, without Keras."""
    return msgspec.convert(config["evaluation"], MatchSettings)


def rollout_policy(game: Game, model: Path) -> RolloutPolicy:
    assert isinstance(game, Go)
    if not (model / ROLLOUT_WEIGHTS).is_file():
        raise UserError(f"{model} has no {ROLLOUT_WEIGHTS.as_posix()}, so it is not a whole model.")
    return RolloutPolicy(game, read_arrays(model / ROLLOUT_WEIGHTS)["weights"])


def has_mix(config: Mapping[str, Any]) -> bool:
    """Whether a stored config is AlphaGo's, whose search mixes a value with rollouts."""
    return "mix" in config.get("search", {})


def model_searcher(
    game: Game, oracle: Oracle, simulations: int, config: Mapping[str, Any], locate: Callable[[], Path]
) -> Searcher:
    """By a stored config. `locate` gives the SavedModel's folder, which only a search with rollouts needs."""
    if not has_mix(config):
        search = msgspec.convert(config["search"], SearchSettings)
        return Searcher(game, oracle, simulations, search.tuning(), search.symmetric)
    mixed = msgspec.convert(config["search"], MixedSearchSettings)
    mix = Mix(mixed.mix, rollout_policy(game, locate())) if mixed.mix else None
    return Searcher(game, oracle, simulations, mixed.tuning(), mixed.symmetric, mix=mix)


def scoring_match(game: Game, model: Model, rival: Model | None, seed: int, games: int | None = None) -> MatchResult:
    """Through the exported graphs, with `model`'s games and simulations. Without a rival, it is against rollout MCTS.

    A model's search has no chance in it here but for any rollouts, so that a model ties with itself.
    """
    settings = match_settings(model.card.config)

    def entrant(each: Model) -> Entrant:
        searcher = model_searcher(game, each.predict, settings.simulations, each.card.config, lambda: each.path)
        return replace(searcher, symmetric=False, virtual_loss=False).entrant(str(each.path))

    other = entrant(rival) if rival else rollout_searcher(game, settings.rollouts).entrant("rollouts")
    (match_seed,), threads = seeds_for(Purpose.SCORING, seed, 1), game.threads(core_count())
    return play_match(game, (entrant(model), other), games or settings.games, match_seed, settings.opening, threads)


def score_games(game: Game, model: Model, seed: int, games: int | None = None) -> Score:
    return Score.of([float(outcome) for outcome in scoring_match(game, model, None, seed, games).outcomes])


def game_against_itself(game: Game, entrant: Entrant, seed: int, opening: int = 0) -> Line:
    lines: list[Line] = []
    play_match(game, (entrant, entrant), 1, seed, opening, 1, lambda _, line: lines.append(line))
    return lines[0]
