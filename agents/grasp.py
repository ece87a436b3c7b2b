"""Hand-eye coordination (Levine et al. 2016): learn a command's chance of success, and servo towards the best."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

import keras
import msgspec
import numpy as np
from keras import ops
from scipy.special import ndtri
from scipy.stats import qmc

from ..core.errors import UserError
from ..core.records import Arrays, Count, Finite, Fraction, Natural, NonNegative, Size, Step, Task, concatenate, take
from ..core.schedules import Position, linear
from ..networks.encoders import Tensor, make_inputs
from ..networks.glimpses import COMMANDS, eye_and_judge
from ..networks.torsos import NetworkBuilder
from .actions import ActionScale, bounded_scale
from .base import Agent, AgentSettings, Context, penalties
from .compiled import Tensors
from .policies import Policy, run_network
from .replay import Replay, layout_of
from .ring import Ring

# The share of its deviation that a round of the search passes on, however well its elites agree.
KEPT_DEVIATION = 0.3


class GraspSettings(AgentSettings, frozen=True):
    success_above: Finite = 0.0
    command: Literal["remaining", "next"] = "remaining"
    judge_hidden: Annotated[tuple[Size, ...], msgspec.Meta(min_length=1)] = (64, 64)
    candidates: Annotated[int, msgspec.Meta(ge=2, le=4096)] = 64
    elites: Size = 6
    search_rounds: Annotated[int, msgspec.Meta(ge=1, le=32)] = 4
    batch_size: Size = 64
    update_every: Count = 64
    updates: Size = 8
    learning_starts: Natural = 1_000
    replay_size: Count = 50_000
    exploration_fraction: Fraction = 0.5
    epsilon_end: Fraction = 0.05
    random_reach: Fraction = 0.5
    noise: NonNegative = 0.1


def cross_entropy_method(
    score: Callable[[Tensor], Tensor], rows: Tensor, points: np.ndarray, elites: int, rounds: int
) -> Tensor:
    """For each row, the command within ±1 with about the highest `score`, which maps [rows, n, size] to [rows, n].

    The first round tries `points`, which fill the unit cube, and each later one a Gaussian's quantiles at them. An
    elite weighs by its lead over the best of the rest, so the result is a continuous function of the scores.
    """
    commands, deviation = ops.ones((rows, 1, 1)) * (2 * points - 1), 3**-0.5
    for _ in range(rounds):
        scores = score(commands)
        odds = ops.exp(scores - ops.max(scores, axis=1, keepdims=True))
        leads = ops.relu(odds - ops.top_k(odds, elites + 1)[0][:, -1:]) + 1e-9
        weights = ops.expand_dims(leads / ops.sum(leads, axis=1, keepdims=True), 2)
        mean = ops.sum(weights * commands, axis=1, keepdims=True)
        variance = ops.sum(weights * ops.square(commands - mean), axis=1, keepdims=True)
        deviation = ops.sqrt(variance + (KEPT_DEVIATION * deviation) ** 2)
        commands = ops.clip(mean + deviation * ndtri(points), -1, 1)
    return mean[:, 0]


class ServoPolicy(Policy):
    """Its network gives the logits of COMMANDS, which are unit actions. It looks once for a whole search."""

    def __init__(self, networks: NetworkBuilder, task: Task, settings: GraspSettings) -> None:
        if settings.elites >= settings.candidates:
            raise UserError(f"agent.elites must be below agent.candidates, which is {settings.candidates}.")
        self.scale, self._settings = bounded_scale(task), settings
        torso = networks.build(lambda features: features)
        self._eye, self._judge = eye_and_judge(torso, self.scale.size, settings.judge_hidden)
        seen, commands = make_inputs(task.parts), keras.Input((None, self.scale.size), name=COMMANDS)
        inputs = seen | {COMMANDS: commands}
        self.network = keras.Model(inputs, self._judge(self._eye(seen) | {COMMANDS: commands}))
        # Fixed and evenly spread, so that an observation has one answer, in any batch and any process.
        points = qmc.Halton(self.scale.size, seed=0).random(settings.candidates)
        self._points = points.clip(1e-3, 1 - 1e-3).astype(np.float32)

    def __call__(self, inputs: Tensors) -> Tensors:
        seen, settings = run_network(self._eye, inputs), self._settings

        def score(commands: Tensor) -> Tensor:
            return self._judge(seen | {COMMANDS: commands})

        rows = ops.shape(next(iter(seen.values())))[0]
        best = cross_entropy_method(score, rows, self._points, settings.elites, settings.search_rounds)
        return {"action": self.scale.within_bounds(best), "success": ops.sigmoid(score(best[:, None])[:, 0])}


class Tries(Ring, Replay):
    """A row is a step of a finished episode: its observation, its command, and whether the episode succeeded."""

    def __init__(self, task: Task, scale: ActionScale, settings: GraspSettings) -> None:
        layout = layout_of(task.parts)
        layout |= {COMMANDS: ((1, scale.size), "float32"), "success": ((), "float32")}
        super().__init__(layout, settings.replay_size, "agent.replay_size")
        self._scale, self._settings = scale, settings

    def start(self, observation: Arrays) -> None:
        self._observation = observation
        self._episodes: list[list[Arrays]] = [[] for _ in next(iter(observation.values()))]

    def add(self, action: np.ndarray, step: Step, terminal: np.ndarray) -> None:
        taken = self._observation | {"action": action.reshape(len(action), 1, -1)}
        for row, episode in enumerate(self._episodes):
            episode.append(take(taken, slice(row, row + 1)))
            if step.ended[row]:
                self._label(concatenate(episode), step.reward[row] > self._settings.success_above)
                episode.clear()
        self._observation = step.observation

    def _label(self, episode: Arrays, success: bool) -> None:
        commands = episode["action"]
        if self._settings.command == "remaining":
            commands = commands[::-1].cumsum(axis=0)[::-1]
        commands = self._scale.array_to_unit(commands)[:, None]
        self.append(episode | {COMMANDS: commands, "success": np.full(len(commands), success)})


class Grasp(Agent):
    settings_type = GraspSettings
    off_policy = True

    settings: GraspSettings
    policy: ServoPolicy
    replay: Tries

    def __init__(self, context: Context, settings: GraspSettings) -> None:
        super().__init__(context, settings)
        network, scale = self.policy.network, self.policy.scale
        if settings.reward is not None:
            raise UserError("grasp learns from the environment's signal of success. Leave out agent.reward.")
        self.replay = Tries(context.task, scale, settings)
        self.optimizer = self.optimizer_for(network.trainable_variables)
        self._judge = self.compiler.compile(lambda inputs: {"success": ops.sigmoid(run_network(network, inputs))})
        self.update = self.compiler.compile(partial(self.compiler.repeat, self._update))

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: GraspSettings) -> ServoPolicy:
        return ServoPolicy(networks, task, settings)

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        settings, rng, scale = self.settings, self.context.rng, self.policy.scale
        shape = self.context.num_envs, scale.size
        unit = settings.random_reach * rng.uniform(-1, 1, shape)
        if position.steps >= settings.learning_starts:
            best = scale.array_to_unit(self.decide(observation)["action"])
            at_random = rng.random((shape[0], 1)) < self._epsilon(position)
            unit = np.where(at_random, unit, best + settings.noise * rng.standard_normal(shape))
        return scale.from_unit(unit.clip(-1, 1))

    def store(self, observation: Arrays, action: np.ndarray, step: Step) -> None:
        """Success is the environment's to judge: a shaped last reward would mislabel a try."""
        self._keep(action, step, step.terminated)

    def learn(self, position: Position) -> dict[str, float]:
        settings, held, metrics = self.settings, self.replay.held(), {}
        due = self.rounds_due(position, settings.update_every, settings.learning_starts)
        for _ in range(due if self.replay.count > self.replay.oldest else 0):
            rows = self.context.rng.integers(len(held["success"]), size=(settings.updates, settings.batch_size))
            metrics = self.fit_batches(self.update, take(held, rows), position)
            metrics["schedule/epsilon"] = self._epsilon(position)
        return metrics

    def chances(self, observation: Arrays, commands: np.ndarray) -> np.ndarray:
        """Of each of some unit actions, given a batch of one observation."""
        return self._judge(observation | {COMMANDS: commands[None].astype(np.float32)})["success"][0]

    def _epsilon(self, position: Position) -> float:
        return linear(1, self.settings.epsilon_end, position.fraction, self.settings.exploration_fraction)

    def _update(self, batch: Tensors) -> Tensors:
        network = self.policy.network

        def loss() -> tuple[Tensor, Tensors]:
            logits = run_network(network, batch, training=True)[:, 0]
            error = ops.mean(ops.binary_crossentropy(batch["success"], logits, from_logits=True))
            return error + penalties(network), {"loss/success": error, "value/success": ops.mean(ops.sigmoid(logits))}

        return self.compiler.descend(self.optimizer, loss, network.trainable_variables, batch["learning_rate"])
