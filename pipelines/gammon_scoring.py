"""The matches that score a model of backgammon."""

import msgspec

from ..core.records import Count, Finite, Settings
from ..core.scores import Score
from ..core.seeds import Purpose, seeds_for
from ..environments.games.backgammon import Backgammon
from ..search.backgammon_players import value_entrant
from ..search.matches import MatchResult, play_match
from ..search.players import Entrant, RandomPlayer
from ..serving.model import Model
from .game_scoring import Games


class GammonMatchSettings(Settings, frozen=True):
    every: Count = 2_000_000
    periodic_games: Games = 1_000
    games: Games = 1_000
    min_score: Finite | None = None


def gammon_match(game: Backgammon, model: Model, rival: Model | None, seed: int, games: int | None) -> MatchResult:
    """Without a rival, it is against random play."""
    games = games or msgspec.convert(model.card.config["evaluation"], GammonMatchSettings).games
    other = value_entrant(str(rival.path), game, rival.predict) if rival else Entrant("random", RandomPlayer)
    (match_seed,) = seeds_for(Purpose.SCORING, seed, 1)
    return play_match(game, (value_entrant(str(model.path), game, model.predict), other), games, match_seed, 0, 1)


def score_gammon(game: Backgammon, model: Model, seed: int, games: int | None = None) -> Score:
    return Score.of([float(points) for points in gammon_match(game, model, None, seed, games).points])
