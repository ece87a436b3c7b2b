"""The Trainer: runs an agent through its budget, and publishes its best weights."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import asdict
from functools import partial
from typing import Protocol

import keras
import numpy as np

from ..agents.base import Learner
from ..agents.placement import Placement
from ..core.errors import Interrupted, NotFinite, UserError
from ..core.files import write_file
from ..core.records import numbered, under_prefix, with_prefix
from ..core.schedules import Budget
from ..core.seeds import Purpose, seeds_for
from ..core.user_module import describe_failure
from .artifacts import Artifacts, Trained, read_weights, write_weights
from .checkpoints import Checkpoints, Evaluation, TrainingState
from .loops.clock import Clock, Outcome
from .monitor import Monitor, ProgressCallback
from .overrides import flatten
from .plots.animation import encode_gif
from .runs import Run, RunRecord
from .signals import StopRequest
from .summaries import SummaryWriter

log = logging.getLogger("miai")

VARIABLES, BEST = "variables/", "best/"
RECENT_EPISODES = 20
# Checkpoints and periodic evaluations are spaced out to stay within these shares of the run.
CHECKPOINT_SHARE, LONGEST_CHECKPOINT_GAP = 0.02, 600.0
EVALUATION_GAP_SHARE = 0.04
ANIMATION_SIDE = 300


class Training(Protocol):
    """What the pipeline needs of a Trainer, or of several in a row."""

    resumed_from: int

    def clock_stopped(self) -> AbstractContextManager[None]: ...

    def check_fits(self, weights: list[np.ndarray]) -> None: ...

    def run(self, run: Run, callbacks: Sequence[ProgressCallback]) -> Artifacts: ...


class Trainer(ABC):
    """Building one checks everything that can be checked, and writes nothing. A subclass brings the loop."""

    agent: Learner
    _placement: Placement

    def __init__(self, record: RunRecord, checkpoint_seconds: float, evaluate_every: int) -> None:
        self._started = time.monotonic()
        self._record, self._checkpoint_seconds, self._evaluate_every = record, checkpoint_seconds, evaluate_every
        network_seed, agent_seed = seeds_for(Purpose.AGENT, record.seed, 2)
        keras.utils.set_random_seed(network_seed)
        self._rng = np.random.default_rng(agent_seed)
        self.state = TrainingState()
        self.resumed_from = 0
        self._best_weights: list[np.ndarray] = []
        self._stop = StopRequest()
        # Closed when the run ends.
        self._resources = ExitStack()

    @abstractmethod
    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        """Trains for as long as it is asked. At each yield nothing is in flight, so a checkpoint is whole."""

    @abstractmethod
    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        """The periodic evaluation of the policy as it stands."""

    @abstractmethod
    def _pictures(self) -> tuple[Iterable[np.ndarray], float]:
        """The policy at play, and the pictures a second."""

    def _open(self, run: Run) -> None:  # noqa: B027
        """Reads what else it needs from the run, such as its examples."""

    def _update_variables(self) -> None:  # noqa: B027
        """For an agent that learns outside its variables: they are about to be read."""

    def _figures(self) -> dict[str, bytes]:
        """PNG files, by name, that show what the chosen weights have learned."""
        return {}

    @property
    def _draw_seeds(self) -> Callable[[int], list[int]]:
        """So many seeds for training, which are new after each resume. It can be sent to a worker."""
        return partial(seeds_for, Purpose.TRAINING, self._record.seed, offset=self.resumed_from)

    def _budget(self) -> Budget:
        return self._record.budget

    def _start_competes(self, run: Run) -> bool:
        """The weights given with --init do, so that training cannot lose them."""
        return run.initial_weights.is_file()

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """For work before `run` that is not the Trainer's."""
        began = time.monotonic()
        yield
        self._started += time.monotonic() - began

    def check_fits(self, weights: list[np.ndarray]) -> None:
        check_shapes(weights, self.agent.policy.network)

    def run(self, run: Run, callbacks: Sequence[ProgressCallback]) -> Artifacts:
        record = self._record
        if self._placement.devices:
            from ..agents.devices import Replicas

            self.agent.compiler.spread_over(Replicas(self._placement.devices))
        self._open(run)
        checkpoints = self._restore(run)
        clock = Clock(self._budget(), self.state.position, self._started)
        with self._stop, self._resources, closing(SummaryWriter(run.tensorboard, self.resumed_from)) as summaries:
            chosen = {"hardware": asdict(self._placement)}
            identity = {"algorithm": record.algorithm, "environment": record.environment.name, "seed": record.seed}
            summaries.hyperparameters(flatten(identity | record.config | chosen))
            summaries.list_weights(self.agent.policy.network.weights)
            try:
                if self._start_competes(run) and not self.state.evaluations:
                    self._evaluate(clock, summaries)
                if not clock.spent:
                    self._learn(clock, checkpoints, summaries, callbacks)
                if self._last_evaluated() != clock.position.steps:
                    self._evaluate(clock, summaries)
            except Interrupted:
                self._checkpoint(clock, checkpoints)
                raise
            self._checkpoint(clock, checkpoints)
            self._film(clock.position.steps, summaries)
            self._plot(run, clock.position.steps, summaries)
            self._stop.check()
        return self._publish(run)

    def _learn(
        self, clock: Clock, checkpoints: Checkpoints, summaries: SummaryWriter, callbacks: Sequence[ProgressCallback]
    ) -> None:
        state = self.state
        checkpoint_due = clock.position.seconds + self._checkpoint_seconds
        with closing(self._loop(clock)) as outcomes:
            monitor = Monitor(clock, state, summaries, callbacks)
            for outcome in outcomes:
                state.updates += bool(outcome.metrics)
                state.episodes += len(outcome.lengths)
                state.recent_returns = (state.recent_returns + outcome.returns)[-RECENT_EPISODES:]
                monitor.record(outcome)
                self._stop.check()
                if clock.spent:
                    break
                if clock.position.seconds >= checkpoint_due:
                    began = clock.tick().seconds
                    self._checkpoint(clock, checkpoints)
                    affordable = min((clock.tick().seconds - began) / CHECKPOINT_SHARE, LONGEST_CHECKPOINT_GAP)
                    checkpoint_due = began + max(self._checkpoint_seconds, affordable)
                if self._evaluation_is_due(clock.position.steps):
                    self._evaluate(clock, summaries)
                    clock.refit(self._budget())
            monitor.log()
            monitor.report()

    def _last_evaluated(self) -> int | None:
        return self.state.evaluations[-1].steps if self.state.evaluations else None

    def _evaluation_is_due(self, steps: int) -> bool:
        # By steps and never by the clock, so that a seed gives one result.
        last = self._last_evaluated() or 0
        return steps - last >= max(self._evaluate_every, EVALUATION_GAP_SHARE * last)

    def _evaluate(self, clock: Clock, summaries: SummaryWriter) -> None:
        self._update_variables()
        steps, network = clock.position.steps, self.agent.policy.network
        weights = _finite(network.get_weights())
        self.state.evaluations.append(self._assess(steps, summaries))
        if self.state.best() is self.state.evaluations[-1]:
            self._best_weights = weights
        summaries.histograms(steps, network.weights, weights)

    def _checkpoint(self, clock: Clock, checkpoints: Checkpoints) -> None:
        self._update_variables()
        self.state.position, self.state.random_state = clock.tick(), dict(self._rng.bit_generator.state)
        values = _finite([np.asarray(variable.numpy()) for variable in self.agent.variables])
        arrays = with_prefix(VARIABLES, numbered(values)) | with_prefix(BEST, numbered(self._best_weights))
        checkpoints.save(self.state, arrays, self.agent.replay)

    def _restore(self, run: Run) -> Checkpoints:
        checkpoints = Checkpoints(run.checkpoints)
        if (loaded := checkpoints.load(self.agent.replay)) is None:
            if run.initial_weights.is_file():
                self.agent.start_from(read_weights(run.initial_weights))
            return checkpoints
        self.state, arrays = loaded
        values = list(under_prefix(VARIABLES, arrays).values())
        if [value.shape for value in values] != [tuple(variable.shape) for variable in self.agent.variables]:
            raise UserError("The network differs from the checkpoint's. Resume with the one that the run began with.")
        for variable, value in zip(self.agent.variables, values, strict=True):
            variable.assign(value)
        self._best_weights = list(under_prefix(BEST, arrays).values())
        self._rng.bit_generator.state = self.state.random_state
        self.resumed_from = self.state.position.steps
        if checkpoints.skipped:
            log.warning("%s Going on from the checkpoint at step %d.", " ".join(checkpoints.skipped), self.resumed_from)
        return checkpoints

    def _film(self, steps: int, summaries: SummaryWriter) -> None:
        """Shows the chosen weights, which replace the latest ones; those are in the checkpoint."""
        self.agent.policy.network.set_weights(self._best_weights)
        try:
            gif = encode_gif(*self._pictures(), ANIMATION_SIDE)
        except Exception as error:
            # A renderer that needs a screen or a missing package must not cost the user the model.
            log.warning("TensorBoard gets no animation, as drawing failed: %s", describe_failure(error))
        else:
            if gif is not None:
                summaries.animation(steps, "evaluation/episode", gif)

    def _plot(self, run: Run, steps: int, summaries: SummaryWriter) -> None:
        for name, png in self._figures().items():
            summaries.animation(steps, f"evaluation/{name}", png)
            write_file(run.artifacts_at(steps).trainer.folder / f"{name}.png", png)

    def _publish(self, run: Run) -> Artifacts:
        state, best = self.state, self.state.best()
        assert best is not None
        artifacts = run.artifacts_at(state.position.steps)
        write_weights(artifacts.weights, self._best_weights)
        if (reward := self.agent.policy.reward) is not None:
            write_weights(artifacts.reward_weights, [np.asarray(each.numpy()) for each in reward.variables])
        artifacts.trainer.publish(
            Trained(
                position=state.position,
                solved=state.solved_at() is not None,
                updates=state.updates,
                chosen_at_step=best.steps,
            )
        )
        return artifacts


def check_shapes(weights: list[np.ndarray], network: keras.Layer) -> None:
    given, needed = ([tuple(w.shape) for w in each] for each in (weights, network.weights))
    if given != needed:
        raise UserError(
            f"The weights to start from have the shapes {given}, but this network has {needed}. "
            "Start from a model for the same spaces, algorithm and network."
        )


def _finite(arrays: list[np.ndarray]) -> list[np.ndarray]:
    if not all(np.isfinite(array).all() for array in arrays):
        raise NotFinite("The weights became NaN or infinite. Lower optimizer.learning_rate.")
    return arrays
