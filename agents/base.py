"""The interface of an agent."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from ..core.errors import NotFinite
from ..core.records import ACTION, TERMINATED, Arrays, Fraction, Settings, Step, Task, with_prefix
from ..core.schedules import Position, multiples_passed
from ..networks.encoders import Tensor
from ..networks.optimizers import OptimizerSettings, build_optimizer
from ..networks.torsos import NetworkBuilder
from .compiled import make_compiler
from .policies import Policy
from .replay import NEXT, Log, NoReplay, Replay


class AgentSettings(Settings, frozen=True):
    discount: Fraction = 0.99
    clip_rewards: bool = False
    life_loss_is_terminal: bool = False
    reward: str | None = None


@dataclass(frozen=True)
class Rewards:
    """Changes to the rewards that an agent learns from, as functions of batches."""

    # Φ, of observations.
    potential: Callable[[Arrays], np.ndarray] | None = None
    # In place of the environment's: of what a `LearnedReward` takes.
    learned: Callable[[Arrays], np.ndarray] | None = None


UNCHANGED = Rewards()


@dataclass(frozen=True)
class Context:
    """What an agent is built from, beside its own settings."""

    task: Task
    networks: NetworkBuilder
    optimizer: OptimizerSettings
    num_envs: int
    xla: bool
    rng: np.random.Generator
    rewards: Rewards = UNCHANGED


def penalties(network: keras.Model) -> Tensor:
    """The sum of the regularisers that a user's layers carry."""
    return sum((ops.cast(loss, "float32") for loss in network.losses), 0.0)


def finite_means(results: Arrays) -> dict[str, float]:
    """The results of some updates, as metrics."""
    means = {name: float(values.sum()) / values.size for name, values in results.items()}
    if not math.isfinite(sum(means.values())):
        raise NotFinite("A loss became NaN or infinite. Lower optimizer.learning_rate.")
    return means


def mean_metrics(steps: Iterable[dict[str, float]]) -> dict[str, float]:
    updates = [metrics for metrics in steps if metrics]
    names = {name for metrics in updates for name in metrics}
    return {name: statistics.fmean(metrics[name] for metrics in updates if name in metrics) for name in names}


def with_rate(stacked: Arrays, rate: float) -> Arrays:
    """Batches that are stacked for `Compiler.repeat`, each with its `learning_rate`."""
    return stacked | {"learning_rate": np.full(len(next(iter(stacked.values()))), rate, np.float32)}


class Learner:
    """A policy with what trains it. It never steps an environment, logs or writes files."""

    policy: Policy
    replay: Log

    def __init__(self, policy: Policy, xla: bool) -> None:
        self.policy = policy
        # All that a checkpoint must hold, in a fixed order.
        self.variables = list(policy.network.variables)
        self.compiler = make_compiler(self.variables, xla)
        self.decide = self.compiler.compile(policy)

    def track(self, owner: Any) -> Any:
        """Adds the variables of a built network, layer or optimiser. For use before any compiled call."""
        self.variables.extend(owner.variables)
        return owner

    def start_from(self, weights: list[np.ndarray]) -> None:
        self.policy.network.set_weights(weights)


class Agent(Learner, ABC):
    """A learner that chooses actions in environments."""

    settings_type: ClassVar[type[AgentSettings]] = AgentSettings
    # An off-policy agent can learn while the environments are still stepping.
    off_policy: ClassVar[bool] = False

    settings: AgentSettings
    replay: Replay

    def __init__(self, context: Context, settings: Any) -> None:
        self.context, self.settings, self.replay = context, settings, NoReplay()
        super().__init__(self.make_policy(context.networks, context.task, settings), context.xla)

    @classmethod
    @abstractmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: Any) -> Policy: ...

    @abstractmethod
    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        """The actions to take while training."""

    @abstractmethod
    def learn(self, position: Position) -> dict[str, float]:
        """Makes the updates that are due after the latest step, and returns their metrics, if any."""

    def store(self, observation: Arrays, action: np.ndarray, step: Step) -> None:
        """Keeps a step for learning. What is changed here never reaches a reported score."""
        self._keep(action, *self.as_learned(observation, action, step))

    def as_learned(self, observation: Arrays, action: np.ndarray, step: Step) -> tuple[Step, np.ndarray]:
        """The step with the rewards to learn from, and where returns end."""
        settings, rewards, reward = self.settings, self.context.rewards, step.reward
        terminal = step.terminated | step.life_lost if settings.life_loss_is_terminal else step.terminated
        if rewards.learned is not None:
            outcome = {ACTION: action, TERMINATED: step.terminated} | with_prefix(NEXT, step.successor)
            reward = rewards.learned(observation | outcome).astype(float)
        if settings.clip_rewards:
            reward = np.clip(reward, -1, 1)
        if rewards.potential is not None:
            # Ng et al. 1999. Φ must be 0 where a return ends, and nowhere else, or the best policy could change.
            later = settings.discount * ~terminal * rewards.potential(step.successor)
            reward = reward + later - rewards.potential(observation)
        return step if reward is step.reward else replace(step, reward=reward), terminal

    def optimizer_for(self, trainable: Sequence[Any]) -> keras.optimizers.Optimizer:
        """By the run's settings, and tracked."""
        return self.track(build_optimizer(self.context.optimizer, trainable))

    def rounds_due(self, position: Position, period: int, first_step: int) -> int:
        """How many multiples of `period` the latest step of the environments has passed, from `first_step` on."""
        before = position.steps - self.context.num_envs
        if before < 0 or position.steps < first_step or self.replay.is_refilling(first_step):
            return 0
        return multiples_passed(before, position.steps, period)

    def fit_batches(self, update: Callable[[Arrays], Arrays], stacked: Arrays, position: Position) -> dict[str, float]:
        """The metrics of a compiled `Compiler.repeat`, at the learning rate that is due."""
        rate = self.context.optimizer.rate_at(position.fraction)
        return finite_means(update(with_rate(stacked, rate))) | {"schedule/learning_rate": rate}

    def _keep(self, action: np.ndarray, step: Step, terminal: np.ndarray) -> None:
        self.replay.add(action, step, terminal)


class Offline(Agent):
    """It learns from demonstrations or from a model, and takes no steps of its own."""

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        return self.decide(observation)[ACTION]
