"""A match in shares, each of which a worker plays as a short match of its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ...core.seeds import Purpose, seeds_for
from ...environments.games.catalog import find_game
from ...environments.games.game import Game, Line
from ...search.matches import MatchResult, play_match
from ...search.players import MAX_WIDTH, Entrant
from ..game_models import GameModel
from ..pairings import Pairing
from .host import Site
from .sent_models import SentModel
from .workers import Workers


class MatchPlayer:
    def __init__(self, pairing: Pairing, models: list[SentModel | None], opening: int, site: Site) -> None:
        players = [
            name if model is None else model.arrive(site.spare / str(side))
            for side, (name, model) in enumerate(zip(pairing.players, models, strict=True))
        ]
        self._game, self._opening = find_game(pairing.game, pairing.options, site.module), opening
        self._entrants = replace(pairing, players=tuple(players)).entrants(self._game, site.module, 1)

    def play(self, share: tuple[int, int]) -> tuple[MatchResult, dict[int, dict[str, Any]]]:
        """A game holds addresses in this process, so its lines travel without it."""
        lines: dict[int, Line] = {}
        result = play_match(self._game, self._entrants, *share, self._opening, 1, lines.__setitem__)
        return result, {number: vars(line) | {"game": None} for number, line in lines.items()}


def play_in_crew(
    workers: Workers,
    pairing: Pairing,
    game: Game,
    found: list[Entrant | GameModel],
    games: int,
    seed: int,
    opening: int,
    on_game: Callable[[int, Line], object],
) -> MatchResult:
    """A share counts once it is whole, so one that a dead worker had is played again and no game counts twice."""
    models = [
        SentModel.of(name) if isinstance(each, GameModel) else None
        for name, each in zip(pairing.players, found, strict=True)
    ]
    pairs = -(-games // 2)
    with workers.crew(partial(MatchPlayer, pairing, models, opening), pairs) as crew:
        count = crew.size * -(-games // (crew.size * MAX_WIDTH))
        # Even, so that a pair of games stays together.
        starts = [min(games, 2 * (pairs * share // count)) for share in range(count + 1)]
        seeds = seeds_for(Purpose.SCORING, seed, count)
        results = {}
        shares = [(starts[share + 1] - starts[share], seeds[share]) for share in range(count)]
        for share, (result, lines) in crew.map("play", shares):
            results[share] = result
            for number, line in lines.items():
                on_game(starts[share] + number, Line(**line | {"game": game}))
    first, second = pairing.players
    return MatchResult.of((first, second), [each for share in range(count) for each in results[share].points])
