"""One search whose leaves workers evaluate and roll out, as in distributed AlphaGo (Silver et al. 2016)."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...core.records import LEGAL, OBSERVATION, Arrays, concatenate, take
from ...search.mixing import Mix
from ...search.players import MAX_LEAVES, Searcher
from ..game_models import GameModel
from ..user_inputs import PathLike
from .crew import Crew
from .host import Site
from .sent_models import SentModel
from .workers import Workers


class LeafWorker:
    def __init__(
        self, model: SentModel, options: Mapping[str, Any], simulations: int | None, positions: int, site: Site
    ) -> None:
        self._searcher = GameModel.find(model.arrive(site.spare), site.module, options).searcher(simulations, positions)

    def evaluate(self, leaves: Arrays) -> Arrays:
        oracle, mix = self._searcher.oracle, self._searcher.mix
        assert oracle is not None
        answers = oracle({name: leaves[name] for name in (OBSERVATION, LEGAL)})
        answers = {name: answers[name] for name in ("policy", "value")}
        if mix is not None and "states" in leaves:
            answers["outcomes"] = mix.roll_out(leaves["states"].copy(), leaves["seeds"].copy())
        return answers


class SpreadOracle:
    """Deals a batch's rows out in turn, with any `rollouts` that wait, which leave their `outcomes`."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self.rollouts: Arrays = {}
        self.outcomes = np.empty(0)

    def __call__(self, inputs: Arrays) -> Arrays:
        leaves, self.rollouts = inputs | self.rollouts, {}
        count = min(self._crew.size, len(inputs[LEGAL]))
        hands = [take(leaves, slice(first, None, count)) for first in range(count)]
        answered = dict(self._crew.map("evaluate", hands))
        joined = concatenate([answered[first] for first in range(count)])
        answers = {name: _undealt(rows, count) for name, rows in joined.items()}
        self.outcomes = answers.pop("outcomes", self.outcomes)
        return answers


def _undealt(rows: np.ndarray, hands: int) -> np.ndarray:
    ordered = np.empty_like(rows)
    ordered[np.argsort(np.arange(len(rows)) % hands, kind="stable")] = rows
    return ordered


@dataclass(frozen=True)
class SpreadMix(Mix):
    """The rollouts go out with the call of the oracle that follows, so a leaf makes one trip."""

    oracle: SpreadOracle

    def start(self, states: np.ndarray, rng: np.random.Generator) -> Callable[[], np.ndarray]:
        self.oracle.rollouts = {"states": states, "seeds": self.draw_seeds(len(states), rng)}
        return lambda: self.oracle.outcomes


def spread_searcher(crew: Crew, model: GameModel, simulations: int | None) -> Searcher:
    searcher = model.searcher_with(oracle := SpreadOracle(crew), simulations)
    mix = searcher.mix and SpreadMix(searcher.mix.share, searcher.mix.roll_out, oracle)
    return replace(searcher, mix=mix, most_leaves=MAX_LEAVES * crew.size)


@contextmanager
def leaf_crew(
    workers: Workers, model: PathLike, options: Mapping[str, Any], simulations: int | None, positions: int
) -> Iterator[Crew | None]:
    """None unless workers were asked for. It waits for the first of them here, where Ctrl-C is heard."""
    if not workers.asked_for:
        yield None
        return
    with workers.crew(partial(LeafWorker, SentModel.of(model), options, simulations, positions)) as crew:
        while not crew.started:
            crew.collect()
        yield crew
