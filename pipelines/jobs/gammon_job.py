"""The job of learning backgammon."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import field

from ...agents.td_gammon import GammonPolicy, TdGammonSettings
from ...core.errors import UserError
from ...core.records import Arrays, Fraction, Positive, Settings
from ...core.scores import Score
from ...environments.games.backgammon import Backgammon, as_observation
from ...environments.games.game import random_opening
from ...networks.torsos import UserNetwork
from ...serving.model import Model
from ..algorithms import Algorithm
from ..config import RunSettings, convert_config
from ..episodes import Decide
from ..gammon_scoring import GammonMatchSettings, gammon_match, score_gammon
from ..runs import RunRecord
from .gammon_trainer import GammonTrainer
from .job import Job


class RateSettings(Settings, frozen=True):
    learning_rate: Positive = 0.01
    final_rate_share: Fraction = 0.02


class GammonConfig(RunSettings, frozen=True):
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

    def trainer(self) -> GammonTrainer:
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
