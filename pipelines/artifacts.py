"""What the components hand to each other: a folder, which counts once its manifest is there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from ..core.files import Stored, read_arrays, read_record, write_arrays, write_record
from ..core.records import numbered
from ..core.schedules import Position
from ..core.scores import Score

Manifest = TypeVar("Manifest", bound=Stored)


class Reached(Stored, kw_only=True):
    """Of a round of AlphaGo's games, and a part of the manifest of each stage."""

    position: Position


class Trained(Stored, kw_only=True):
    position: Position
    solved: bool
    updates: int
    chosen_at_step: int


class Exported(Stored, kw_only=True):
    signatures: list[str]


class Blessing(Stored, kw_only=True):
    """The verdict of the Evaluator or the InfraValidator."""

    blessed: bool
    reason: str
    score: Score | None = None


class Pushed(Stored, kw_only=True):
    version: str


@dataclass(frozen=True)
class Artifact(Generic[Manifest]):
    folder: Path
    kind: type[Manifest]

    def exists(self) -> bool:
        return (self.folder / "manifest.json").is_file()

    def read(self) -> Manifest:
        return read_record(self.folder / "manifest.json", self.kind)

    def publish(self, manifest: Manifest) -> None:
        write_record(self.folder / "manifest.json", manifest)


class Artifacts:
    """All that the pipeline made of a run as it stood at one step."""

    def __init__(self, folder: Path) -> None:
        self.trainer = Artifact(folder / "trainer", Trained)
        self.exporter = Artifact(folder / "exporter", Exported)
        self.evaluator = Artifact(folder / "evaluator", Blessing)
        self.infra_validator = Artifact(folder / "infra_validator", Blessing)
        self.pusher = Artifact(folder / "pusher", Pushed)
        self.weights = self.trainer.folder / "weights.zst"
        self.reward_weights = self.trainer.folder / "reward.zst"
        self.saved_model = self.exporter.folder / "saved_model"
        self.probe = self.exporter.folder / "probe.zst"

    def check_weights(self) -> None:
        read_arrays(self.weights)
        if self.reward_weights.exists():
            read_arrays(self.reward_weights)


def write_weights(path: Path, weights: list[np.ndarray]) -> None:
    write_arrays(path, numbered(weights))


def read_weights(path: Path) -> list[np.ndarray]:
    return list(read_arrays(path).values())
