"""What the agents share that optimise controllers along whole episodes."""

from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from ..core.records import Arrays, Count, Part, Positive, Size, Step
from ..environments.rounds import Plant
from .actions import ActionScale, bounded_scale
from .base import Agent, AgentSettings, Context
from .local_models import LocalExpansions
from .lqr import Expansion, convex
from .replay import Layout, Replay, layout_of, refuse_if_too_large
from .ring import Ring


class TrajectorySettings(AgentSettings, frozen=True):
    starts: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 16
    horizon: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 200
    noise: Positive = 0.2
    window: Count = 64
    model_neighbours: Size = 3
    model_ridge: Positive = 1e-5


class Trajectories(Ring, Replay):
    """A row is an episode, padded with zeros after the steps that are `alive`. Its actions are unit actions."""

    def __init__(self, plant: Plant, scale: ActionScale, window: int, seen: Sequence[Part]) -> None:
        self._plant, self._scale, self._seen = plant, scale, [part.name for part in seen]
        step: Layout = {"cost": ((), "float64"), "alive": ((), "bool")}
        for name, size in (("state", plant.size), ("successor", plant.size), ("action", scale.size)):
            step[name] = (size,), "float32"
        step |= layout_of(seen)
        layout = {name: ((plant.horizon, *shape), kind) for name, (shape, kind) in step.items()}
        super().__init__(layout, window, "agent.window")
        # The round that ended in the latest step, if one did. It is held only once it is appended.
        self.finished: Arrays | None = None

    def start(self, observation: Arrays) -> None:
        count = len(self._plant.state(observation))
        self._observation, self._round, self._alive = observation, self._allocate(count), np.ones(count, bool)
        self.steps = 0

    def add(self, action: np.ndarray, step: Step, terminal: np.ndarray) -> None:
        plant, scale = self._plant, self._scale
        values = {name: self._observation[name] for name in self._seen} | {"cost": -step.reward, "alive": self._alive}
        values |= {"state": plant.state(self._observation), "successor": plant.state(step.successor)}
        values["action"] = scale.array_to_unit(action)
        for name, value in values.items():
            self._round[name][self._alive, self.steps] = value[self._alive]
        self._observation, self._alive, self.steps = step.observation, self._alive & ~step.ended, self.steps + 1
        self.finished = None if self._alive.any() else self._round
        if self.finished is not None:
            self.start(step.observation)


class TrajectoryAgent(Agent):
    """It plays in `Rounds`, and learns at the end of each."""

    # Whether every round has the first one's starts.
    fixed_starts: ClassVar[bool]
    # Whether the policy can do without the controllers' state.
    may_hide_state: ClassVar[bool]

    settings: TrajectorySettings
    replay: Trajectories

    def __init__(self, context: Context, settings: TrajectorySettings, plant: Plant, seen: Sequence[Part]) -> None:
        self.plant, self.scale = plant, bounded_scale(context.task)
        width, setting = plant.size + self.scale.size, "agent.starts" if self.fixed_starts else "agent.window"
        # An expansion, and what the optimiser makes of it, come to about this many matrices a step.
        expansions: Layout = {"expansions": ((plant.horizon, 8, width, width), "float64")}
        refuse_if_too_large(expansions, settings.starts if self.fixed_starts else settings.window, setting)
        super().__init__(context, settings)
        self.replay = Trajectories(plant, self.scale, settings.window, seen)

    def _noise(self) -> np.ndarray:
        return self.settings.noise * self.context.rng.standard_normal((self.settings.starts, self.scale.size))

    def _fitted_models(self) -> LocalExpansions:
        held, settings = self.replay.held(), self.settings
        states, actions, successors, costs = (held[n][held["alive"]] for n in ("state", "action", "successor", "cost"))
        return LocalExpansions(states, actions, successors, costs, settings.model_neighbours, settings.model_ridge)


def expand_along(
    models: Callable[[np.ndarray, np.ndarray], Expansion], states: np.ndarray, actions: np.ndarray, alive: np.ndarray
) -> Expansion:
    """With a convex cost, and zeros after each episode's end."""
    jacobian, gradient, hessian = models(states[alive], actions[alive])
    spread = np.concatenate([states[alive].std(axis=0, dtype=np.float64) + 1e-3, np.ones(actions.shape[2])])
    return Expansion(*(padded(rows, alive) for rows in (jacobian, gradient, convex(hessian, spread))))


def padded(rows: np.ndarray, alive: np.ndarray) -> np.ndarray:
    """The inverse of `array[alive]`."""
    array = np.zeros((*alive.shape, *rows.shape[1:]))
    array[alive] = rows
    return array


def without_padding(episodes: Arrays) -> Arrays:
    """Cut off after the longest."""
    longest = episodes["alive"].sum(axis=1).max()
    return {name: array[:, :longest] for name, array in episodes.items()}
