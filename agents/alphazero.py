"""AlphaGo Zero and AlphaZero (Silver et al. 2017, 2018): a tower that learns the results of its own search."""

import math
from typing import Annotated

import keras
import msgspec
import numpy as np
from keras import ops

from ..core.errors import UserError
from ..core.records import (
    LEGAL,
    OBSERVATION,
    Arrays,
    Count,
    Fraction,
    NonNegative,
    Positive,
    Settings,
    Size,
    with_prefix,
)
from ..core.threads import Halt
from ..environments.games.go_examples import Examples
from ..networks.encoders import Tensor
from ..networks.optimizers import OptimizerSettings, build_optimizer
from ..search.batched import Oracle
from ..search.self_play import PlayedGame
from . import losses, resignation
from .base import Learner, finite_means, mean_metrics, penalties
from .compiled import Tensors, make_compiler
from .policies import Policy
from .window import Window


class AlphaZeroSettings(Settings, frozen=True):
    batch_size: Size = 256
    batch_parts: Size = 1
    reuse: Positive = 4.0
    learning_starts: Count = 2_000
    window: Count = 300_000
    window_share: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.3
    symmetries: bool = True
    l2: NonNegative = 1e-5
    td_lambda: Fraction = 0.9
    territory_weight: NonNegative = 1.5
    lead_weight: NonNegative = 0.5
    lead_share: Fraction = 0.15
    gate: Fraction | None = None
    played_out: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    examples_share: Fraction = 0.25


class GamePolicy(Policy):
    """An oracle for the search. With a `lead_share`, the value favours a larger lead, not only a win."""

    def __init__(self, network: keras.Model, lead_share: float = 0.0) -> None:
        self.network, self._lead_share = network, lead_share

    def __call__(self, inputs: Tensors) -> Tensors:
        outputs = self.network({OBSERVATION: inputs[OBSERVATION]}, training=False)
        value = outputs["value"]
        if self._lead_share and "lead" in outputs:
            value += self._lead_share * (outputs["lead"] - value)
        return {"policy": ops.softmax(losses.masked(outputs["logits"], inputs[LEGAL]), axis=1), "value": value}


def self_play_oracle(actor: keras.Model, settings: AlphaZeroSettings, xla: bool) -> Oracle:
    playing = GamePolicy(actor, settings.lead_share if settings.lead_weight else 0)
    return make_compiler(actor.variables, xla).compile(playing)


class AlphaZero(Learner):
    """Self-play asks the `actor`, a copy of the network that stands still while the network learns."""

    replay: Window

    def __init__(
        self,
        network: keras.Model,
        actor: keras.Model,
        window: Window,
        settings: AlphaZeroSettings,
        optimizer: OptimizerSettings,
        xla: bool,
    ) -> None:
        if settings.batch_size % settings.batch_parts:
            raise UserError("agent.batch_size must be a multiple of agent.batch_parts.")
        super().__init__(GamePolicy(network), xla)
        self.settings, self.replay, self._rates = settings, window, optimizer
        self.optimizer = self.track(build_optimizer(optimizer, network.trainable_variables, settings.batch_parts))
        self.update = self.compiler.compile(self._update)
        self.actor = actor
        self.oracle = self_play_oracle(actor, settings, xla)
        self._evidence = keras.Variable(resignation.no_evidence(), trainable=False)
        self.variables.append(self._evidence)

    @property
    def resign_below(self) -> float:
        return resignation.resignation_threshold(self._evidence.numpy())

    def store(self, games: list[PlayedGame], rows: list[Arrays]) -> None:
        for each in rows:
            self.replay.append(each)
        if self.settings.played_out < 1:
            self._evidence.assign(resignation.with_games(self._evidence.numpy(), games))

    def learn(self, fraction: float, halt: Halt) -> dict[str, float]:
        """Updates until each position has been learned from `reuse` times on average."""
        settings, positions = self.settings, self.replay.count
        if positions - self.replay.lost < settings.learning_starts:
            return {}
        newest, results = max(settings.learning_starts, math.ceil(settings.window_share * positions)), []
        for number in range(self._updates_made(), math.ceil(positions * settings.reuse / settings.batch_size)):
            rate = self._rates.warmed_up(fraction, number)
            for _ in range(settings.batch_parts):
                if not halt.is_set():
                    batch = self.replay.sample(settings.batch_size // settings.batch_parts, newest)
                    results.append(self._descend(batch, rate))
        return mean_metrics(results)

    def imitate(self, examples: Examples, rng: np.random.Generator, fraction: float) -> tuple[dict[str, float], int]:
        """One part of a batch from records, where the move that was played stands for the search's policy."""
        size = self.settings.batch_size // self.settings.batch_parts
        batch = examples.sample(size, rng)
        batch["policy"] = (batch.pop("move")[:, None] == np.arange(examples.game.move_count)) & batch[LEGAL]
        batch["policy"] = batch["policy"].astype(np.float32)
        return self._descend(batch, self._rates.warmed_up(fraction, self._updates_made())), size

    def forget_updates(self) -> None:
        """`learn` paces itself by the optimiser's count, which must not include what `imitate` did."""
        for variable in self.optimizer.variables:
            variable.assign(ops.zeros(variable.shape, variable.dtype))

    def _updates_made(self) -> int:
        return int(self.optimizer.iterations.numpy())

    def _descend(self, batch: Arrays, rate: float) -> dict[str, float]:
        terms = self.update(batch | {"learning_rate": np.array(rate, np.float32)})
        return finite_means(with_prefix("loss/", terms)) | {"schedule/learning_rate": rate}

    def _update(self, batch: Tensors) -> Tensors:
        network, settings = self.policy.network, self.settings

        def loss(batch: Tensors) -> tuple[Tensor, Tensors]:
            outputs = network({OBSERVATION: batch[OBSERVATION]}, training=True)
            terms = {
                "value": ops.mean(ops.square(batch["value"] - outputs["value"])),
                "policy": ops.mean(losses.cross_entropy(batch["policy"], outputs["logits"], batch[LEGAL])),
                "l2": settings.l2 * sum(ops.sum(ops.square(weight)) for weight in network.trainable_variables),
            }
            scored = ops.cast(batch.get("scored", 0), "float32")
            if "territory" in batch:
                cells = losses.ownership(batch["territory"], outputs["territory"])
                terms["territory"] = settings.territory_weight * ops.mean(scored * cells)
            if "lead" in batch:
                terms["lead"] = settings.lead_weight * ops.mean(scored * ops.square(batch["lead"] - outputs["lead"]))
            return sum(terms.values()) + penalties(network), terms

        gradients, terms = self.compiler.batch_gradients(loss, batch, network.trainable_variables)
        self.compiler.apply(self.optimizer, gradients, batch["learning_rate"])
        return terms
