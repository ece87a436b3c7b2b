"""The job of learning a board game."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..agents.alphazero import GamePolicy
from ..core.records import Arrays
from ..core.scores import Score
from ..environments.games.game import Game, random_opening
from ..networks.torsos import UserNetwork
from ..networks.tower import build_tower
from ..serving.model import Model
from .algorithms import Algorithm
from .config import convert_config
from .episodes import Decide
from .game_config import GameConfig
from .game_scoring import score_games, scoring_match
from .game_trainer import GameTrainer
from .job import Job
from .runs import RunRecord


class GameJob(Job):
    config: GameConfig

    def __init__(self, record: RunRecord, task: Game, user_network: UserNetwork | None) -> None:
        super().__init__(record, task, user_network)
        self.game = task

    @classmethod
    def configure(cls, algorithm: Algorithm, settings: Mapping[str, Any]) -> GameConfig:
        return convert_config(GameConfig(), settings)

    def trainer(self) -> GameTrainer:
        return GameTrainer(self)

    def policy(self) -> GamePolicy:
        return GamePolicy(build_tower(self.game, self.config.network, self.user_network))

    def questions(self, decide: Decide, count: int) -> list[Arrays]:
        rng = np.random.default_rng(self.record.seed)
        return [self.game.inputs(random_opening(self.game, plies, rng)[0].state) for plies in range(count)]

    def score(self, model: Model) -> Score:
        return score_games(self.game, model, self.record.seed)

    def compare(self, candidate: Model, score: Score, served: Model) -> tuple[bool, str]:
        result = scoring_match(self.game, candidate, served, self.record.seed)
        return result.wins >= result.losses, f"Against the served version {served.path}, it has {result}."
