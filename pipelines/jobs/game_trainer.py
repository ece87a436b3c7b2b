"""The Trainer for a board game that is learned by self-play with a search."""

from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...agents.alphazero import AlphaZero, GamePolicy
from ...agents.compiled import make_compiler
from ...agents.placement import place_tower, self_play_threads
from ...agents.window import Window
from ...core.seeds import Purpose, seeds_for
from ...environments.games.game import Line
from ...environments.games.go_examples import Examples
from ...environments.games.pictures import MOVES_A_SECOND, film_game
from ...networks.tower import build_tower
from ...search.batched import Oracle
from ...search.matches import MatchResult, play_match
from ...search.players import Searcher
from ...search.self_play import SelfPlay
from ..checkpoints import Evaluation
from ..example_gen import check_has_records, read_examples
from ..loops.clock import Clock, Outcome
from ..loops.fit import fit
from ..loops.self_play import in_threads, self_play
from ..plots.animation import encode_gif
from ..runs import Run
from ..scaling.self_players import SelfPlayer, in_crew
from ..summaries import SummaryWriter
from ..trainer import ANIMATION_SIDE
from .match_trainer import MatchTrainer

if TYPE_CHECKING:
    from .game_job import GameJob


class GameTrainer(MatchTrainer):
    agent: AlphaZero

    def __init__(self, job: "GameJob") -> None:
        self._job, config, game = job, job.config, job.game
        # Threads on this machine. With self-play on Ray, they only play the periodic matches.
        asked = None if job.workers.on_ray else job.workers.count or config.search.workers
        self._workers = asked or game.threads(self_play_threads())
        self._placement = place_tower(config.hardware, 1 if job.workers.elsewhere else self._workers)
        super().__init__(job.record, config.checkpoint_seconds, config.evaluation.every)
        network, actor, self._best = (
            build_tower(game, config.network, job.user_network, self._placement.bfloat16) for _ in range(3)
        )
        window = Window(game, config.agent.window, config.agent.symmetries, self._rng)
        self.agent = AlphaZero(network, actor, window, config.agent, config.optimizer, self._placement.xla)
        self._ask_best = make_compiler(self._best.variables, self._placement.xla).compile(GamePolicy(self._best))
        self._shown: Line | None = None
        self._examples: Examples | None = None
        if job.record.data:
            check_has_records(game)
        # Refuses trees that cannot fit before anything is written.
        self._players = self._make_players()

    def _make_players(self) -> list[SelfPlay]:
        config = self._job.config
        seeds = self._draw_seeds(1 if self._job.workers.on_ray else self._workers)
        return [
            SelfPlay(
                self._job.game, self.agent.oracle, config.search, np.random.default_rng(seed), config.agent.played_out
            )
            for seed in seeds
        ]

    def _open(self, run: Run) -> None:
        if self._record.data:
            self._examples = Examples(check_has_records(self._job.game), read_examples(run).split()[0])

    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        if self._examples is not None and not self.agent.replay.count:
            with closing(fit(partial(self.agent.imitate, self._examples, self._rng), clock)) as updates:
                while clock.position.fraction < self.agent.settings.examples_share:
                    yield next(updates)
            self.agent.forget_updates()
        gated = self.agent.settings.gate is not None
        self.agent.actor.set_weights(self._best_weights if gated else self.agent.policy.network.get_weights())
        job, round_moves = self._job, self._job.config.search.round_moves
        with ExitStack() as stack:
            if job.workers.on_ray:
                build = partial(SelfPlayer, job.game.name, job.config, job.user_network, self._draw_seeds)
                crew = stack.enter_context(job.workers.crew(build, uses_keras=True))
                players = in_crew(self.agent, crew, round_moves * self._players[0].size, clock)
            else:
                if self.resumed_from:
                    self._players = self._make_players()
                players = in_threads(self.agent, self._players, round_moves, clock)
            yield from self_play(self.agent, players, clock, self._stop.is_set)

    def _match_against_best(self, steps: int) -> MatchResult:
        self._best.set_weights(self._best_weights)
        return self._match(self.agent.decide, self._ask_best, self._job.config.evaluation.periodic_games, steps)

    def _promotes(self, result: MatchResult) -> bool:
        gate = self.agent.settings.gate
        return super()._promotes(result) if gate is None else result.score > gate

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        evaluation = super()._assess(steps, summaries)
        if evaluation.promoted and self.agent.settings.gate is not None:
            self.agent.actor.set_weights(self.agent.policy.network.get_weights())
        if self._shown is not None and (gif := encode_gif(*self._film_of(self._shown, last_only=True), ANIMATION_SIDE)):
            summaries.animation(steps, "evaluation/board", gif)
        return evaluation

    def _pictures(self) -> tuple[Iterable[np.ndarray], float]:
        self._match(self.agent.decide, self.agent.decide, 1, 0)
        assert self._shown is not None
        return self._film_of(self._shown)

    def _film_of(self, line: Line, last_only: bool = False) -> tuple[Iterable[np.ndarray], float]:
        return film_game(line, ANIMATION_SIDE, len(line.moves) if last_only else 0), MOVES_A_SECOND

    def _match(self, first: Oracle, second: Oracle, games: int, steps: int) -> MatchResult:
        config, game = self._job.config, self._job.game
        simulations, tuning = config.evaluation.periodic_simulations, config.search.tuning()
        latest, best = (Searcher(game, oracle, simulations, tuning, virtual_loss=False) for oracle in (first, second))
        (seed,) = seeds_for(Purpose.SELECTION, self._record.seed, 1, offset=steps)

        def keep_first(number: int, line: Line) -> None:
            if number == 0:
                self._shown = line

        entrants = latest.entrant("latest"), best.entrant("best")
        threads = min(self._workers, max(1, games // 32))
        return play_match(game, entrants, games, seed, config.evaluation.opening, threads, keep_first, self._stop.check)
