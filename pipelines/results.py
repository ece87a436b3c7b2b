"""What the commands return. With `--json` they print these."""

from typing import Any

import msgspec

from ..core.schedules import Position
from ..core.scores import Score
from ..serving.cards import ModelCard
from .artifacts import Blessing
from .checkpoints import Evaluation
from .runs import RunRecord


class TrainResult(msgspec.Struct, kw_only=True):
    run: str
    # The SavedModel in the run folder. Under JAX there is none yet, and so no score.
    model: str | None = None
    steps: int
    resumed_from: int
    train_seconds: float
    solved: bool
    score: float | None = None
    evaluation: Score | None = None
    pushed: str | None = None
    # PNG files that show what was learned.
    pictures: list[str] = []
    # Why the model was pushed, or was not.
    reason: str


class Accuracy(Score, frozen=True, kw_only=True):
    """`returns` has the share of the moves that were predicted in each game or episode."""

    # The share among all positions.
    accuracy: float
    positions: int
    # Left out, as the model had learned from them.
    known_games: int = 0
    rollout_accuracy: float | None = None

    def __str__(self) -> str:
        text = f"{self.accuracy:.1%} of the moves in {self.positions:,} positions of {len(self.returns):,} games"
        text += "" if self.rollout_accuracy is None else f"; the rollout policy, {self.rollout_accuracy:.1%}"
        return text + f". {self.known_games:,} games that the model learned from are left out" * bool(self.known_games)


class ActionAccuracy(Accuracy, frozen=True, kw_only=True):
    def __str__(self) -> str:
        return f"{self.accuracy:.1%} of the actions in {self.positions:,} steps of {len(self.returns):,} episodes"


class Watched(msgspec.Struct):
    score: float
    steps: int
    out: str | None


class Recorded(msgspec.Struct):
    out: str
    episodes: int
    steps: int
    score: Score


class ModelSummary(msgspec.Struct, tag="model", tag_field="kind"):
    path: str
    size_bytes: int
    card: ModelCard


class StageSummary(msgspec.Struct):
    checkpoint: Position
    evaluations: list[Evaluation]


class RunSummary(msgspec.Struct, tag="run", tag_field="kind"):
    path: str
    record: RunRecord
    checkpoint: Position | None
    evaluations: list[Evaluation]
    model: str | None
    evaluator: Blessing | None
    infra_validator: Blessing | None
    pushed: str | None
    # AlphaGo's, of which `checkpoint` is the sum.
    stages: dict[str, StageSummary] = {}


class DemonstrationSummary(msgspec.Struct, tag="demonstrations", tag_field="kind"):
    path: str
    files: int
    episodes: int
    steps: int
    # Those that `miai record` wrote into the files.
    environments: list[str]
    # The shape of one step of each array, in the first file.
    shapes: dict[str, tuple[int, ...]]


class Catalog(msgspec.Struct):
    algorithms: dict[str, dict[str, Any]]
    games: dict[str, str]
    shipped_models: dict[str, ModelSummary]
    local_models: dict[str, ModelSummary]
