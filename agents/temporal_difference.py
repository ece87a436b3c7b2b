"""Q-learning, Sarsa and TD(λ), on fixed features (Sutton and Barto 2018, chapters 6, 10 and 12)."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import keras
import numpy as np
from msgspec import field

from ..core.errors import NotFinite, UserError
from ..core.hardware import available_memory
from ..core.records import MASK, Arrays, DiscreteActions, Finite, Fraction, NonNegative, Positive, Step, Task
from ..core.schedules import Position, linear
from ..networks.torsos import NetworkBuilder
from . import td_updates
from .base import Agent, AgentSettings, Context
from .features import Active, FeatureSettings, Tiles, Traced
from .linear_policy import LinearPolicy
from .td_updates import UNCHOSEN, Td

USER_FEATURES = "linear_features"
CHOICES = {"softmax": td_updates.SOFTMAX, "ucb": td_updates.UCB}


class ChoiceSettings(AgentSettings, frozen=True):
    exploration: Literal["greedy", "epsilon", "softmax", "ucb"] = "epsilon"
    epsilon_start: Fraction = 1.0
    epsilon_end: Fraction = 0.1
    temperature_start: Positive = 1.0
    temperature_end: Positive = 0.1
    exploration_fraction: Fraction = 0.5
    ucb_weight: NonNegative = 2.0
    initial_value: Finite = 0.0
    averaging: bool = False


class SarsaSettings(ChoiceSettings, frozen=True):
    features: FeatureSettings = field(default_factory=FeatureSettings)
    use_model: bool = True


class QLearningSettings(SarsaSettings, frozen=True):
    double: bool = False


class TdLambdaSettings(SarsaSettings, frozen=True):
    trace_decay: Fraction = 0.9
    traces: Literal["replacing", "accumulating"] = "replacing"
    predict: str | None = None


class Sarsa(Agent):
    """Kernels learn on arrays of their own, in float64, from `begin` on."""

    settings_type: ClassVar[type[ChoiceSettings]] = SarsaSettings
    target = td_updates.NEXT

    settings: ChoiceSettings
    policy: LinearPolicy

    def __init__(self, context: Context, settings: ChoiceSettings) -> None:
        super().__init__(context, settings)
        assert isinstance(context.task.actions, DiscreteActions)
        self.features, self._first_action = self.policy.features, context.task.actions.start
        (self._mean,) = self.policy.network.weights
        if settings.initial_value:
            if self.features.ones is None:
                raise UserError(f"With {USER_FEATURES}, the weights start at 0. Leave out agent.initial_value.")
            self._mean.assign(np.full(self._mean.shape, settings.initial_value / self.features.ones))
        # Double Q-learning's tables are the mean, which is exported, plus and minus this.
        self._spread = self._zeros(getattr(settings, "double", False))
        self._visits = self._zeros(settings.averaging or settings.exploration == "ucb")
        self._trace_decay = getattr(settings, "trace_decay", 0.0)
        if (needed := 8 * context.num_envs * np.prod(self._mean.shape) * bool(self._trace_decay)) > available_memory():
            raise UserError(f"The traces need {needed / 1e9:.1f} GB. Lower num_envs or agent.features.table_bits.")
        # The policy whose value is predicted, unless that is the random one.
        self.followed: Callable[[Arrays], np.ndarray] | None = None
        self._td: Td | None = None
        self._next = np.full(context.num_envs, UNCHOSEN)
        self._seen: tuple[Arrays, Active] | None = None
        self._error = 0.0

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: Any) -> LinearPolicy:
        """The user's features stand in the place of the user's network."""
        own = networks.user_network
        features = Tiles(task, settings.features) if own is None else Traced(task, own, USER_FEATURES)
        return LinearPolicy(task, features, getattr(settings, "predict", None) is not None)

    def begin(self) -> None:
        settings, mean, spread = self.settings, np.array(self._mean, float), np.array(self._spread, float)
        places = (self.context.num_envs, mean.size if self._trace_decay else 0)
        self._td = Td(
            weights=np.stack([mean + spread, mean - spread] if len(spread) else [mean]),
            visits=np.array(self._visits, float),
            traces=np.zeros(places, np.float32),
            traced=np.zeros(places, np.int32),
            trace_count=np.zeros(self.context.num_envs, np.int64),
            scores=np.zeros(self.context.task.action_count),
            stream=self.context.rng.integers(2**64, size=1, dtype=np.uint64),
            target=self.target,
            choice=CHOICES.get(settings.exploration, td_updates.EPSILON_GREEDY),
            discount=float(settings.discount),
            trace_decay=float(self._trace_decay),
            replacing=getattr(settings, "traces", None) == "replacing",
            averaging=settings.averaging,
            rate=0.0,
            exploration=0.0,
        )

    def publish(self) -> None:
        """Brings the variables up to date."""
        if (td := self._td) is not None:
            with np.errstate(over="ignore", invalid="ignore"):  # The Trainer reports what is not finite.
                self._mean.assign(td.weights.mean(axis=0).astype(np.float32))
                if len(td.weights) == 2:
                    self._spread.assign(((td.weights[0] - td.weights[1]) / 2).astype(np.float32))
            self._visits.assign(td.visits.astype(np.float32))

    def at(self, position: Position) -> Td:
        """The kernels' state, with the schedules' present values."""
        assert self._td is not None
        settings = self.settings
        first, last = {
            "greedy": (0.0, 0.0),
            "epsilon": (settings.epsilon_start, settings.epsilon_end),
            "softmax": (settings.temperature_start, settings.temperature_end),
            "ucb": (settings.ucb_weight, settings.ucb_weight),
        }[settings.exploration]
        exploration = float(linear(first, last, position.fraction, settings.exploration_fraction))
        self._td = self._td._replace(rate=self.context.optimizer.rate_at(position.fraction), exploration=exploration)
        return self._td

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        self._active, td = self._features_of(observation), self.at(position)
        if self.followed is not None:
            self._next[:] = self.followed(observation) - self._first_action
        td_updates.choose_for_batch(td, *self._active, self._allowed(observation), self._next)
        return self._next + self._first_action

    def learn(self, position: Position) -> dict[str, float]:
        return self.metrics(self._error)

    def metrics(self, squared_error: float) -> dict[str, float]:
        assert self._td is not None
        if not squared_error < 1e60:
            raise NotFinite("The values have diverged. Lower optimizer.learning_rate.")
        schedules = {"schedule/learning_rate": self._td.rate, "schedule/exploration": self._td.exploration}
        return schedules | {"loss/td": squared_error}

    def _keep(self, action: np.ndarray, step: Step, terminal: np.ndarray) -> None:
        assert self._td is not None
        after = *self._features_of(step.successor), self._allowed(step.successor)
        outcome = np.asarray(step.reward, float), terminal, step.ended
        self._error = td_updates.learn_from_batch(self._td, *self._active, self._next, *outcome, *after) / len(action)

    def _features_of(self, observation: Arrays) -> Active:
        """Most successors are the next step's observation."""
        if self._seen is None or self._seen[0] is not observation:
            self._seen = observation, self.features.active(observation)
        return self._seen[1]

    def _allowed(self, observation: Arrays) -> np.ndarray:
        if MASK in observation:
            return observation[MASK]
        return np.ones((self.context.num_envs, self.context.task.action_count), bool)

    def _zeros(self, needed: bool) -> keras.Variable:
        rows, columns = self._mean.shape
        self.variables.append(keras.Variable("zeros", (rows * needed, columns), "float32"))
        return self.variables[-1]


class QLearning(Sarsa):
    settings_type = QLearningSettings
    target = td_updates.BEST


class TdLambda(Sarsa):
    """Sarsa(λ); or, with a policy to `predict`, TD(λ) for its state values."""

    settings_type = TdLambdaSettings

    def __init__(self, context: Context, settings: TdLambdaSettings) -> None:
        super().__init__(context, settings)
        if settings.predict is not None:
            self.target = td_updates.PREDICTION

    def at(self, position: Position) -> Td:
        td = super().at(position)
        if self.target == td_updates.PREDICTION:
            td = self._td = td._replace(choice=td_updates.EPSILON_GREEDY, exploration=1.0)
        return td
