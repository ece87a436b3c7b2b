"""What the jobs of learning a board game share, and that of learning one by self-play."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.alphazero import GamePolicy
from ...agents.policies import Policy
from ...core.files import write_arrays
from ...core.records import Arrays
from ...core.scores import Score
from ...environments.games.game import Game, random_opening
from ...networks.torsos import UserNetwork
from ...networks.tower import build_tower
from ...serving.model import Model
from ..algorithms import Algorithm
from ..commands.accuracy import KNOWN_GAMES
from ..config import convert_config
from ..episodes import Decide
from ..example_gen import check_has_records, generate_examples, read_examples
from ..game_scoring import score_games, scoring_match
from ..runs import Run, RunRecord
from .game_config import GameConfig
from .game_trainer import GameTrainer
from .job import Job


class BoardJob(Job):
    def __init__(self, record: RunRecord, task: Game, user_network: UserNetwork | None) -> None:
        super().__init__(record, task, user_network)
        self.game = task

    @staticmethod
    @abstractmethod
    def build_policy(game: Any, config: Any, network: UserNetwork | None, bfloat16: bool) -> Policy:
        """A new oracle for the search."""

    def policy(self) -> Policy:
        return self.build_policy(self.game, self.config, self.user_network, bfloat16=False)

    def generate_examples(self, run: Run, data: Sequence[Path]) -> None:
        generate_examples(check_has_records(self.game), run, data)

    def add_assets(self, run: Run, policy: Policy, saved_model: Path) -> None:
        if self.record.data:
            keys = np.union1d(*(part.keys for part in read_examples(run).split()))
            write_arrays(saved_model / KNOWN_GAMES, {"keys": keys})

    def questions(self, decide: Decide, count: int) -> list[Arrays]:
        rng = np.random.default_rng(self.record.seed)
        return [self.game.inputs(random_opening(self.game, plies, rng)[0].state) for plies in range(count)]

    def score(self, model: Model) -> Score:
        return score_games(self.game, model, self.record.seed)

    def compare(self, candidate: Model, score: Score, served: Model) -> tuple[bool, str]:
        result = scoring_match(self.game, candidate, served, self.record.seed)
        return result.wins >= result.losses, f"Against the served version {served.path}, it has {result}."


class GameJob(BoardJob):
    config: GameConfig

    @classmethod
    def configure(cls, algorithm: Algorithm, settings: Mapping[str, Any]) -> GameConfig:
        return convert_config(GameConfig(), settings)

    def trainer(self) -> GameTrainer:
        return GameTrainer(self)

    @staticmethod
    def build_policy(game: Game, config: GameConfig, network: UserNetwork | None, bfloat16: bool) -> GamePolicy:
        return GamePolicy(build_tower(game, config.network, network, bfloat16))
