"""The job of training an agent in environments."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from ...agents.policies import Policy
from ...core.recall import Recall
from ...core.records import Arrays
from ...core.scores import Score
from ...core.seeds import Purpose, seeds_for
from ...environments.sources import Source
from ...networks.torsos import NetworkBuilder, UserNetwork
from ...serving.model import Model
from ..algorithms import Algorithm
from ..config import Config, build_config
from ..episodes import Arena, Decide, step_cap
from ..runs import RunRecord
from .environment_trainer import EnvironmentTrainer
from .job import Job


class EnvironmentJob(Job):
    config: Config[Any]

    def __init__(self, record: RunRecord, task: Source, user_network: UserNetwork | None) -> None:
        super().__init__(record, task, user_network)
        self.source, self.agent_type = task, self.algorithm.agent_type()

    @classmethod
    def configure(cls, algorithm: Algorithm, settings: Mapping[str, Any]) -> Config[Any]:
        return build_config(algorithm.agent_type(), settings)

    def trainer(self) -> EnvironmentTrainer:
        return self.algorithm.trainer_type()(self)

    def policy(self) -> Policy:
        networks = NetworkBuilder(self.source.task, self.config.network, self.user_network)
        return self.agent_type.make_policy(networks, self.source.task, self.config.agent)

    def questions(self, decide: Decide, count: int) -> list[Arrays]:
        with closing(self.source.open(1)) as environment:
            observation, recall, questions = environment.reset([self.record.seed % 2**31]), Recall(), []
            recall.decide(decide, observation)  # So that the first question has a state too, where there is one.
            for _ in range(count):
                questions.append(observation | recall.inputs)
                observation = environment.step(recall.decide(decide, observation)["action"]).observation
        return questions

    def score(self, model: Model) -> Score:
        settings = self.config.evaluation
        seeds = seeds_for(Purpose.SCORING, self.record.seed, settings.episodes)
        with closing(Arena(self.source)) as arena:
            return arena.score(model.predict, seeds, step_cap(self.source, settings.max_steps))

    def compare(self, candidate: Model, score: Score, served: Model) -> tuple[bool, str]:
        theirs = self.score(served).mean
        reason = f"It scores {score.mean:g}; the served version {served.path}, {theirs:g} on the same seeds."
        return score.mean >= theirs, reason
