"""The Trainer for backgammon: rounds of self-play, each learned from while the next is played."""

import itertools
import math
import threading
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from ...agents.base import Learner
from ...agents.gammon_kernels import Net, Room, learn_from_games, play_games
from ...agents.placement import HardwareSettings, place_tower
from ...agents.replay import NoReplay
from ...agents.td_gammon import Games, transposed
from ...core.errors import NotFinite
from ...core.hardware import core_count
from ...core.schedules import linear
from ...core.seeds import Purpose, seeds_for
from ...environments.games.backgammon_rules import points_won
from ...environments.games.pictures import MOVES_A_SECOND, film_game
from ...search.backgammon_players import value_entrant
from ...search.matches import MatchResult
from ..game_scoring import game_against_itself
from ..loops.clock import Clock, Outcome
from ..trainer import ANIMATION_SIDE
from .match_trainer import MatchTrainer

if TYPE_CHECKING:
    from .gammon_job import GammonJob

# Games are handed to threads so many at a time.
SHARE = 16
FILMED_PLAYS = 150


class GammonTrainer(MatchTrainer):
    """A step is a play. Games are the same however many threads play them, so a seed gives one result."""

    def __init__(self, job: "GammonJob") -> None:
        self._job, config = job, job.config
        self._placement = place_tower(HardwareSettings(xla=False, bfloat16=False), core_count())
        super().__init__(job.record, config.checkpoint_seconds, config.evaluation.every)
        self.agent = Learner(job.policy(), xla=False)
        self.agent.replay = NoReplay()
        self._net: Net | None = None
        self._rooms = threading.local()
        self._threads = self._resources.enter_context(ThreadPoolExecutor(config.agent.workers or core_count()))

    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        settings, rates = self._job.config.agent, self._job.config.optimizer
        net = self._net = transposed(self.agent.policy.network.get_weights())
        played, spare = (Games.make(settings.round_games, self._job.game.max_plies) for _ in range(2))
        self._play(net, net, self._rng, played)

        def learn(games: Games, rate: float) -> float:
            return learn_from_games(net, *games, rate, settings.trace_decay, self._room())

        while True:
            rate = rates.learning_rate * linear(1.0, rates.final_rate_share, clock.position.fraction)
            frozen = Net(*(each.copy() for each in net))
            learning = self._threads.submit(learn, played, rate)
            self._play(frozen, frozen, self._rng, spare)
            plays = int(played.lengths.sum())
            if not math.isfinite(error := learning.result() / plays):
                raise NotFinite("A loss became NaN or infinite. Lower optimizer.learning_rate.")
            clock.tick(plays)
            gammons = float(np.mean([points_won(board) > 1 for board in played.last_boards()]))
            metrics = {"loss/equity": error, "self_play/gammons": gammons, "schedule/learning_rate": rate}
            yield Outcome(metrics, [], played.lengths.tolist())
            played, spare = spare, played

    def _play(self, first: Net, second: Net, rng: np.random.Generator, games: Games) -> None:
        streams = rng.integers(2**64, size=len(games.lengths), dtype=np.uint64)

        def play(rows: slice) -> None:
            play_games(first, second, streams[rows], games.boards[rows], games.lengths[rows], self._room())

        list(self._threads.map(play, [slice(start, start + SHARE) for start in range(0, len(streams), SHARE)]))

    def _room(self) -> Room:
        if not hasattr(self._rooms, "room"):
            self._rooms.room = Room.make(self._job.config.agent.hidden)
        return self._rooms.room

    def _update_variables(self) -> None:
        if self._net is not None:
            self.agent.policy.network.set_weights(list(transposed(self._net)))

    def _match_against_best(self, steps: int) -> MatchResult:
        nets, outcomes = (transposed(self.agent.policy.network.get_weights()), transposed(self._best_weights)), []
        (seed,) = seeds_for(Purpose.SELECTION, self._record.seed, 1, steps)
        pairs = self._job.config.evaluation.periodic_games // 2
        for sign in (1, -1):
            rng = np.random.default_rng(seed)
            for start in range(0, pairs, SHARE * 16):
                self._stop.check()
                games = Games.make(min(SHARE * 16, pairs - start), self._job.game.max_plies)
                self._play(nets[sign < 0], nets[sign > 0], rng, games)
                finished = np.array([points_won(board) > 0 for board in games.last_boards()])
                outcomes += (sign * finished * (2 * (games.lengths % 2) - 1)).tolist()
        return MatchResult.of(("latest", "best"), outcomes)

    def _pictures(self) -> tuple[Iterable[np.ndarray], float]:
        # Not compiled, because each roll brings another number of boards.
        entrant = value_entrant(
            "best", self._job.game, lambda boards: {"value": np.array(self.agent.policy(boards)["value"])}
        )
        line = game_against_itself(self._job.game, entrant, self._record.seed)
        return itertools.islice(film_game(line, ANIMATION_SIDE), FILMED_PLAYS), MOVES_A_SECOND
