"""The job of learning backgammon: rounds of self-play, each learned from while the next is played."""

import itertools
import math
import threading
from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from msgspec import field

from ..agents.base import Learner
from ..agents.gammon_kernels import Net, Room, learn_from_games, play_games
from ..agents.placement import HardwareSettings, place_tower
from ..agents.replay import NoReplay
from ..agents.td_gammon import Games, GammonPolicy, TdGammonSettings, transposed
from ..core.errors import NotFinite, UserError
from ..core.hardware import core_count
from ..core.records import Arrays, Count, Fraction, Positive, Settings
from ..core.schedules import linear
from ..core.scores import Score
from ..core.seeds import Purpose, seeds_for
from ..environments.games.backgammon import Backgammon, as_observation
from ..environments.games.backgammon_rules import points_won
from ..environments.games.game import random_opening
from ..environments.games.pictures import MOVES_A_SECOND, film_game
from ..networks.torsos import UserNetwork
from ..search.backgammon_players import value_entrant
from ..search.matches import MatchResult
from ..serving.model import Model
from .algorithms import Algorithm
from .checkpoints import Evaluation
from .config import convert_config
from .episodes import Decide
from .gammon_scoring import GammonMatchSettings, gammon_against_itself, gammon_match, score_gammon
from .interact import Clock, Outcome
from .job import Job
from .runs import Run, RunRecord
from .summaries import SummaryWriter
from .trainer import ANIMATION_SIDE, Trainer

# Games are handed to threads so many at a time.
SHARE = 16
FILMED_PLAYS = 150


class RateSettings(Settings, frozen=True):
    learning_rate: Positive = 0.01
    final_rate_share: Fraction = 0.02


class GammonConfig(Settings, frozen=True):
    steps: Count = 20_000_000
    checkpoint_seconds: Positive = 15.0
    env: dict[str, Any] = {}
    agent: TdGammonSettings = field(default_factory=TdGammonSettings)
    optimizer: RateSettings = field(default_factory=RateSettings)
    evaluation: GammonMatchSettings = field(default_factory=GammonMatchSettings)


class GammonJob(Job):
    config: GammonConfig

    def __init__(self, record: RunRecord, task: Backgammon, user_network: UserNetwork | None) -> None:
        if user_network is not None:
            raise UserError("td-gammon cannot train a network of your own. Set its width with agent.hidden.")
        super().__init__(record, task, None)
        self.game = task

    @classmethod
    def configure(cls, algorithm: Algorithm, settings: Mapping[str, Any]) -> GammonConfig:
        return convert_config(GammonConfig(), settings)

    def trainer(self) -> "GammonTrainer":
        return GammonTrainer(self)

    def policy(self) -> GammonPolicy:
        return GammonPolicy(self.config.agent.hidden)

    def questions(self, decide: Decide, count: int) -> list[Arrays]:
        rng = np.random.default_rng(self.record.seed)
        lines = [random_opening(self.game, 5 * index, rng)[0] for index in range(count)]
        return [as_observation(self.game.plays(line.state)[1][:1]) for line in lines]

    def score(self, model: Model) -> Score:
        return score_gammon(self.game, model, self.record.seed)

    def compare(self, candidate: Model, score: Score, served: Model) -> tuple[bool, str]:
        result = gammon_match(self.game, candidate, served, self.record.seed, None)
        return sum(result.points) >= 0, f"Against the served version {served.path}, it has {result}."


class GammonTrainer(Trainer):
    """A step is a play. Games are the same however many threads play them, so a seed gives one result."""

    def __init__(self, job: GammonJob) -> None:
        self._job, config = job, job.config
        self._placement = place_tower(HardwareSettings(xla=False, bfloat16=False), core_count())
        super().__init__(job.record, config.checkpoint_seconds, config.evaluation.every)
        self.agent = Learner(job.policy(), xla=False)
        self.agent.replay = NoReplay()
        self._net: Net | None = None
        self._rooms = threading.local()
        self._threads = self._resources.enter_context(ThreadPoolExecutor(config.agent.workers or core_count()))

    def _start_competes(self, run: Run) -> bool:
        """The start is the first opponent, at Elo 0."""
        return True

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

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        """A match against the best weights so far. The later of two that it cannot tell apart is kept."""
        if (best := self.state.best()) is None:
            return Evaluation(steps, 0.0, solved=False, promoted=True)
        nets, outcomes = (transposed(self.agent.policy.network.get_weights()), transposed(self._best_weights)), []
        (seed,), pairs = (
            seeds_for(Purpose.SELECTION, self._record.seed, 1, steps),
            self._job.config.evaluation.periodic_games // 2,
        )
        for sign in (1, -1):
            rng = np.random.default_rng(seed)
            for start in range(0, pairs, SHARE * 16):
                self._stop.check()
                games = Games.make(min(SHARE * 16, pairs - start), self._job.game.max_plies)
                self._play(nets[sign < 0], nets[sign > 0], rng, games)
                finished = np.array([points_won(board) > 0 for board in games.last_boards()])
                outcomes += (sign * finished * (2 * (games.lengths % 2) - 1)).tolist()
        result = MatchResult.of(("latest", "best"), outcomes)
        # The progress bar's score.
        self.state.recent_returns = [elo := best.mean + result.elo]
        summaries.scalars(steps, {"evaluation/elo": elo, "evaluation/score_against_best": result.score})
        highest = result.elo_interval[1]
        return Evaluation(steps, elo, solved=False, promoted=highest is None or highest >= 0)

    def _pictures(self) -> tuple[Iterable[np.ndarray], float]:
        # Not compiled, because each roll brings another number of boards.
        entrant = value_entrant(
            "best", self._job.game, lambda boards: {"value": np.array(self.agent.policy(boards)["value"])}
        )
        line = gammon_against_itself(self._job.game, entrant, self._record.seed)
        return itertools.islice(film_game(line, ANIMATION_SIDE), FILMED_PLAYS), MOVES_A_SECOND
