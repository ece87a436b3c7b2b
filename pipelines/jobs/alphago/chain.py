"""AlphaGo's Trainer: the stages in turn, each in a folder that is named after all that goes into it."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from ....agents.alphago import AlphaGo, Parts
from ....agents.placement import place_tower
from ....core.errors import DamagedFile
from ....core.files import Stored, checksum
from ....core.schedules import Budget, Position, is_spent
from ....networks.alphago import AlphaGoNetworks
from ...artifacts import Artifact, Artifacts, Trained, read_weights, write_weights
from ...example_gen import copy_from_sibling, fingerprint_of, read_examples
from ...monitor import Progress, ProgressCallback
from ...runs import Run
from ...trainer import check_shapes
from .games import drop_damaged_rounds, play_games, played_so_far, read_games
from .stages import ReinforceStage, RolloutStage, Setting, Stage, SupervisedStage, ValueStage

if TYPE_CHECKING:
    from .job import AlphaGoJob

log = logging.getLogger("miai")


class Finished(Stored, kw_only=True):
    budget: Budget
    position: Position
    updates: int
    # Changes whenever what the stage hands on does.
    output: str


class Chain:
    def __init__(self, job: "AlphaGoJob") -> None:
        self._job, self.resumed_from = job, 0
        placement = place_tower(job.config.hardware, 1)
        networks = AlphaGoNetworks(job.game, job.config.network, job.user_network, placement.bfloat16)
        self._setting = Setting(job.record, job.config, job.game, networks, placement)
        # Refuses a user's network that does not fit before anything is written.
        self._whole = AlphaGo(networks)
        self._finished: dict[str, Finished] = {}
        self._folders: dict[str, Run] = {}

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """Each stage starts its own."""
        yield

    def check_fits(self, weights: list[np.ndarray]) -> None:
        check_shapes(weights, self._whole.network)

    def run(self, run: Run, callbacks: Sequence[ProgressCallback]) -> Artifacts:
        self._run, self._callbacks = run, callbacks
        records, examples, weights = partial(read_examples, run), fingerprint_of(run), self._weights
        start, origin = None, ""
        if run.initial_weights.is_file():
            self._whole.network.set_weights(read_weights(run.initial_weights))
            start, origin = self._whole.parts.supervised.get_weights(), checksum(run.initial_weights)
        self._train("rollout", [examples], lambda setting: RolloutStage(setting, records()))
        self._train("supervised", [examples, origin], lambda setting: SupervisedStage(setting, records(), start))
        self._train("reinforce", self._outputs("supervised"), lambda s: ReinforceStage(s, weights("supervised")))
        self._stage("games", self._outputs("supervised", "reinforce"), self._play)
        self._train(
            "value",
            self._outputs("supervised", "games"),
            lambda setting: ValueStage(setting, *read_games(self._folders["games"]), weights("supervised")),
        )
        total = self._total()
        artifacts = run.artifacts_at(total.steps)
        parts = Parts(*map(weights, ("supervised", "reinforce", "value", "rollout")))
        write_weights(artifacts.weights, [weight for part in parts for weight in part])
        updates = self._finished["supervised"].updates
        artifacts.trainer.publish(Trained(position=total, solved=False, updates=updates, chosen_at_step=total.steps))
        return artifacts

    def _train(self, name: str, inputs: list[str], build: Callable[[Setting], Stage]) -> None:
        def work(setting: Setting, folder: Run, callbacks: Sequence[ProgressCallback]) -> tuple[Position, int, str]:
            stage = build(setting)
            artifacts = stage.run(folder, callbacks)
            self.resumed_from += stage.resumed_from
            return stage.state.position, stage.state.updates, checksum(artifacts.weights)

        self._stage(name, inputs, work)

    def _play(self, setting: Setting, folder: Run, callbacks: Sequence[ProgressCallback]) -> tuple[Position, int, str]:
        drop_damaged_rounds(folder)
        self.resumed_from += played_so_far(folder).steps
        play_games(setting, [self._weights("supervised"), self._weights("reinforce")], folder, callbacks)
        position = played_so_far(folder)
        return position, 0, f"{folder.path.name} {position}"

    def _stage(
        self,
        name: str,
        inputs: list[str],
        work: Callable[[Setting, Run, Sequence[ProgressCallback]], tuple[Position, int, str]],
    ) -> None:
        budget, path = self._budget(name), self._run.path / "stages" / f"{name}-{self._key(name, inputs)}"
        self._folders[name], artifact = Run(path), Artifact(path, Finished)
        # The user's network is code, which no key can stand for.
        if not self._job.record.user_network:
            copy_from_sibling(self._run, artifact, lambda other: other.budget == budget)
        if artifact.exists() and self._is_whole(name, artifact) and is_spent(budget, artifact.read().position):
            self.resumed_from += artifact.read().position.steps
        else:
            setting = replace(self._setting, record=msgspec.structs.replace(self._job.record, budget=budget))
            position, updates, output = work(setting, self._folders[name], [partial(self._report, name)])
            if name != "games" and not updates:
                log.warning("The budget of the stage %s ended before its first update.", name)
            artifact.publish(Finished(budget=budget, position=position, updates=updates, output=output))
        self._finished[name] = artifact.read()

    def _is_whole(self, name: str, artifact: Artifact[Finished]) -> bool:
        folder = self._folders[name]
        try:
            position = artifact.read().position
            if name == "games":
                drop_damaged_rounds(folder)
                return played_so_far(folder) == position
            folder.artifacts_at(position.steps).check_weights()
        except (DamagedFile, FileNotFoundError) as error:
            log.warning("%s The stage %s is finished again.", error, name)
            return False
        return True

    def _budget(self, name: str) -> Budget:
        whole, steps, time = self._job.record.budget, self._share(name, "steps"), self._share(name, "time_share")
        return Budget(whole.steps and math.ceil(round(whole.steps * steps, 6)), whole.minutes and whole.minutes * time)

    def _share(self, name: str, weight: str) -> float:
        stages = self._job.config.stages()
        return getattr(stages[name], weight) / sum(getattr(each, weight) for each in stages.values())

    def _key(self, name: str, inputs: list[str]) -> str:
        """The budget is left out, so that a stage goes on when that grows."""
        record, config = self._job.record, self._job.record.config
        settings = {key: value for key, value in config[name].items() if key not in ("steps", "time_share")}
        network = None if name == "rollout" else config["network"]
        facts = name, inputs, settings, network, record.environment, record.seed, record.versions.get("miai")
        return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).hexdigest()[:12]

    def _outputs(self, *names: str) -> list[str]:
        return [self._finished[name].output for name in names]

    def _weights(self, name: str) -> list[np.ndarray]:
        return read_weights(self._folders[name].artifacts_at(self._finished[name].position.steps).weights)

    def _total(self) -> Position:
        positions = [each.position for each in self._finished.values()]
        return Position(sum(each.steps for each in positions), sum(each.seconds for each in positions), 1.0)

    def _report(self, name: str, progress: Progress) -> None:
        """As a part of the whole run."""
        before, done = self._total(), sum(self._share(each, "time_share") for each in self._finished)
        fraction, seconds = (
            done + self._share(name, "time_share") * progress.fraction,
            before.seconds + progress.seconds,
        )
        left = progress.seconds_left + (progress.seconds + progress.seconds_left) * (
            (1 - done) / self._share(name, "time_share") - 1
        )
        whole = replace(
            progress,
            steps=before.steps + progress.steps,
            seconds=seconds,
            fraction=fraction,
            seconds_left=left,
            stage=name,
        )
        for callback in self._callbacks:
            callback(whole)
