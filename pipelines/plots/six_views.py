"""AlphaGo's six views of a position (Silver et al. 2016, Figure 5)."""

from collections.abc import Mapping

import numpy as np

from ...environments.games.batch import observe
from ...environments.games.game import Line
from ...environments.games.pictures import draw_board
from ...search.analysis import Analysis
from ...search.players import Searcher

SIDE = 700
# Of the policy or the simulations, for a move to be drawn.
LEAST_SHARE = 0.005


def draw_six_views(line: Line, analysis: Analysis, searcher: Searcher) -> np.ndarray:
    """`analysis` must have all the moves. Values are the mover's chance of winning, in percent."""
    game, candidates = searcher.game, {line.game.parse_move(each.move) or 0: each for each in analysis.candidates}
    successors = np.array([game.play(line.state, move) for move in candidates])
    assert searcher.oracle is not None
    after = -searcher.oracle(observe(game, successors))["value"]
    visits = max(1, sum(each.visits for each in candidates.values()))

    def view(caption: str, numbers: Mapping[int, float]) -> np.ndarray:
        ranked = sorted(numbers, key=numbers.__getitem__, reverse=True)
        low, high = (numbers[ranked[end]] if ranked else 0 for end in (-1, 0))
        marks = {
            move: (((numbers[move] - low) / (high - low + 1e-9)) ** 2, f"{100 * numbers[move]:.0f}") for move in ranked
        }
        best = f": {game.move_name(ranked[0])}" if ranked else ": none"
        return draw_board(game, line.state, marks, caption + best, SIDE)

    def chances(values: Mapping[int, float | None]) -> dict[int, float]:
        return {move: abs(1 + value) / 2 for move, value in values.items() if value is not None}

    searched = {move: each for move, each in candidates.items() if each.visits >= LEAST_SHARE * visits}
    mixed = any(each.by_network is not None for each in candidates.values())
    variation = [game.parse_move(name) or 0 for name in analysis.candidates[0].variation]
    views = [
        view("a. Value network", chances(dict(zip(candidates, after.tolist(), strict=True)))),
        view(
            "b. Tree, by the value network",
            chances({m: c.by_network if mixed else c.value for m, c in searched.items()}),
        ),
        view("c. Tree, by rollouts", chances({move: each.by_rollouts for move, each in searched.items()})),
        view("d. Policy, %", {move: each.prior for move, each in candidates.items() if each.prior >= LEAST_SHARE}),
        view("e. Simulations, %", {move: each.visits / visits for move, each in searched.items()}),
        draw_board(
            game,
            line.state,
            {move: (1.0 - ply % 2, str(ply + 1)) for ply, move in reversed(list(enumerate(variation)))},
            f"f. Principal variation, {analysis.to_move} first",
            SIDE,
        ),
    ]
    return np.vstack([np.hstack(views[:3]), np.hstack(views[3:])])
