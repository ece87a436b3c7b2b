"""What every component is given: a run's record, made live. It knows what differs between kinds of task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...agents.policies import Policy
from ...core.records import Arrays
from ...core.scores import Score
from ...networks.torsos import UserNetwork
from ...serving.model import Model
from ..algorithms import Algorithm, find_algorithm
from ..episodes import Decide
from ..runs import Run, RunRecord
from ..scaling.workers import Workers
from ..trainer import Training


class Job(ABC):
    # The command's, for an algorithm that takes them.
    workers = Workers()

    def __init__(self, record: RunRecord, task: Any, user_network: UserNetwork | None) -> None:
        """`task` is the environment's source, or the game."""
        self.record, self.user_network = record, user_network
        self.algorithm = find_algorithm(record.algorithm)
        self.config = self.configure(self.algorithm, record.config)

    @classmethod
    @abstractmethod
    def configure(cls, algorithm: Algorithm, settings: Mapping[str, Any]) -> Any:
        """The settings, typed and checked. They have `steps`, `env` and `evaluation.min_score` at least."""

    def generate_examples(self, run: Run, data: Sequence[Path]) -> None:
        """ExampleGen: from the user's files to `run.examples`, so that a resumed run needs the files no more."""
        raise NotImplementedError

    @abstractmethod
    def trainer(self) -> Training: ...

    @abstractmethod
    def policy(self) -> Policy:
        """A new policy in float32, to export."""

    def add_assets(self, run: Run, policy: Policy, saved_model: Path) -> None:  # noqa: B027
        """Writes what else belongs in the export."""

    @abstractmethod
    def questions(self, decide: Decide, count: int) -> list[Arrays]:
        """Batches of one input each, as the policy meets them in play."""

    @abstractmethod
    def score(self, model: Model) -> Score:
        """On other seeds than those that chose the checkpoint, whose score the choice has inflated."""

    @abstractmethod
    def compare(self, candidate: Model, score: Score, served: Model) -> tuple[bool, str]:
        """Whether the candidate, which has that score, is at least as good, and a sentence that says why."""
