"""The stages that train something. Each is a Trainer of its own, with checkpoints and TensorBoard's curves."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np

from ....agents.against_pool import PolicyBuilder, ReinforceAgainstPool, Sampler
from ....agents.alphago import RolloutLearner, Supervised, move_terms, start_trunk_from, value_terms
from ....agents.base import Context
from ....agents.placement import Placement
from ....agents.reinforce import ReinforceSettings
from ....environments.games.against_opponent import AgainstOpponent
from ....environments.games.go import Go
from ....environments.games.go_examples import Examples
from ....environments.games.go_records import Records
from ....networks.alphago import AlphaGoNetworks
from ...checkpoints import Evaluation
from ...loops.clock import Clock, Outcome
from ...loops.fit import fit
from ...loops.interact import interact
from ...runs import Run, RunRecord
from ...summaries import SummaryWriter
from ...trainer import Trainer
from .config import AlphaGoConfig, LearningSettings

# For a periodic evaluation.
JUDGED_POSITIONS, JUDGED_GAMES = 8_192, 1_000
# Of the value network's positions, every so many chooses its checkpoint.
HELD_OUT_EVERY = 20


@dataclass(frozen=True)
class Setting:
    """What each stage is built from. The record has that stage's budget."""

    record: RunRecord
    config: AlphaGoConfig
    game: Go
    networks: AlphaGoNetworks
    placement: Placement


class Stage(Trainer):
    def __init__(self, setting: Setting, settings: LearningSettings) -> None:
        super().__init__(setting.record, setting.config.checkpoint_seconds, settings.evaluate_every)
        self._game, self._placement, self._batch_size = setting.game, setting.placement, settings.batch_size

    def _pictures(self) -> tuple[Iterable[np.ndarray], float]:
        return (), 1.0


class RolloutStage(Stage):
    agent: RolloutLearner

    def __init__(self, setting: Setting, records: Records) -> None:
        super().__init__(setting, setting.config.rollout)
        # XLA fuses the optimiser's passes over the table.
        self.agent = RolloutLearner(setting.game, setting.config.rollout.optimizer, xla=True)
        self._learned, self._judged = records.split()

    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        def update(fraction: float) -> tuple[dict[str, float], int]:
            return self.agent.learn(
                self._learned, self._rng.integers(len(self._learned), size=self._batch_size), fraction
            )

        return fit(update, clock)

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        study = self.agent.rollout_policy().study(self._judged, np.arange(min(len(self._judged), JUDGED_GAMES)))
        accuracy, loss = (float(sums.sum() / study.positions.sum()) for sums in (study.hits, study.loss))
        summaries.scalars(steps, {"evaluation/accuracy": accuracy, "evaluation/policy": loss})
        return Evaluation(steps, -loss, solved=False)


class NetworkStage(Stage):
    """Fits a network to `_learned`, and keeps the checkpoint with the least `judged_by` on `_judged`."""

    agent: Supervised
    _learned: Examples
    _judged: Examples
    judged_by: str
    with_territory = False

    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        def update(fraction: float) -> tuple[dict[str, float], int]:
            batch = self._learned.sample(self._batch_size, self._rng, self.with_territory)
            return self.agent.learn(batch, fraction), self._batch_size

        return fit(update, clock)

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        # The same positions each time.
        rng, results = np.random.default_rng(0), []
        for _ in range(-(-min(JUDGED_POSITIONS, 8 * len(self._judged.positions)) // self._batch_size)):
            self._stop.check()
            results.append(self.agent.measure(self._judged.sample(self._batch_size, rng, self.with_territory)))
        means = {name.partition("/")[2]: float(np.mean([each[name] for each in results])) for name in results[0]}
        summaries.scalars(steps, {f"evaluation/{name}": mean for name, mean in means.items()})
        return Evaluation(steps, -means[self.judged_by], solved=False)


class SupervisedStage(NetworkStage):
    judged_by = "policy"

    def __init__(self, setting: Setting, records: Records, start: list[np.ndarray] | None) -> None:
        settings = setting.config.supervised
        super().__init__(setting, settings)
        self.agent = Supervised(setting.networks.policy(), move_terms, settings.optimizer, setting.placement.xla)
        self._learned, self._judged = (Examples(setting.game, part) for part in records.split())
        self._given_start = start is not None
        if start is not None:
            self.agent.start_from(start)

    def _start_competes(self, run: Run) -> bool:
        return self._given_start


class ValueStage(NetworkStage):
    judged_by, with_territory = "value", True

    def __init__(self, setting: Setting, games: Records, positions: np.ndarray, policy: list[np.ndarray]) -> None:
        settings = setting.config.value
        super().__init__(setting, settings)
        terms = partial(value_terms, settings.territory_weight)
        self.agent = Supervised(setting.networks.value(), terms, settings.optimizer, setting.placement.xla)
        if settings.from_policy:
            start_trunk_from(self.agent.policy.network, policy)
        held = np.arange(len(games)) % HELD_OUT_EVERY == 0
        self._learned = Examples(setting.game, games, positions[~held] if len(games) > 1 else positions)
        self._judged = Examples(setting.game, games, positions[held])


class ReinforceStage(Stage):
    """Its periodic evaluation is the share of games won against the supervised policy, with both drawing moves."""

    agent: ReinforceAgainstPool

    def __init__(self, setting: Setting, supervised: list[np.ndarray]) -> None:
        settings, game, xla = setting.config.reinforce, setting.game, setting.placement.xla
        super().__init__(setting, settings)
        task = msgspec.structs.replace(game.task, masked=True)
        context = Context(
            task, PolicyBuilder(setting.networks), settings.optimizer, settings.batch_size, xla, self._rng
        )
        rules = ReinforceSettings(discount=1.0, baseline=False, episodes_per_update=settings.batch_size, chunk_size=256)
        self.agent = ReinforceAgainstPool(context, rules, settings.pool, settings.pool_every)
        self.agent.start_from(supervised)
        self._supervised = Sampler(setting.networks.policy(), xla, self._rng)
        self._supervised.network.set_weights(supervised)
        self._games = setting.config.evaluation.periodic_games

    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        self.agent.draw_opponent()
        yield from interact(self.agent, AgainstOpponent(self._game, self.agent.opponent, self._batch_size), [], clock)

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        games = AgainstOpponent(self._game, self._supervised, self._games)
        observation, outcomes = games.reset([]), np.full(self._games, np.nan)
        while np.isnan(outcomes).any():
            self._stop.check()
            step = games.step(self.agent.explore(observation, self.state.position))
            observation, first = step.observation, step.ended & np.isnan(outcomes)
            outcomes[first] = step.reward[first]
        score = float(1 + outcomes.mean()) / 2
        summaries.scalars(steps, {"evaluation/score_against_supervised": score})
        # So few games could not tell checkpoints apart, so the latest is kept.
        return Evaluation(steps, score, solved=False, promoted=True)
