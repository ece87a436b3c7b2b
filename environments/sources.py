"""From what the user names (an id, a factory, a module) to batches of environments."""

import dataclasses
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, find_highest_version, load_env_creator, parse_env_id

from ..core.errors import MiaiError, UserError, unknown
from ..core.hardware import core_count
from ..core.records import Task
from ..core.user_module import describe_failure, origin_of
from . import atari, mujoco_guards
from .batch import EnvironmentBatch, JoinedBatch
from .examining import examine
from .from_tf_agents import is_py_environment, make_gymnasium
from .gymnasium_batch import Environment, Factory, GymnasiumBatch
from .processes import ProcessBatch
from .snapshots import cannot_restore, check_snapshots

# Below this, sending a step to a process and back costs more than the step.
SLOW_STEP_SECONDS = 3e-4
EXTRAS = {
    "Box2D": "Install miai's box2d extra, or: pip install box2d",
    "MuJoCo": 'Install miai\'s mujoco extra, or: pip install "gymnasium[mujoco]"',
}

for _name, _place, _limit in (
    ("Maze-v0", "maze:Maze", 500),
    ("Bandit-v0", "bandit:Bandit", None),
    ("Grasp-v0", "scenes.grasp:Grasp", None),
    ("PixelReacher-v0", "scenes.pixel_reacher:PixelReacher", 50),
):
    if _name not in gymnasium.registry:
        gymnasium.register(_name, f"{__package__}.{_place}", max_episode_steps=_limit)


class Source(ABC):
    """One kind of environment, of which any number can be opened."""

    name: str
    task: Task
    time_limit: int | None = None
    solved_score: float | None = None
    frames_per_second: float = 15
    # Processes or threads that step beside the caller.
    workers: int = 0
    # Cores to leave to them. Never set from a timing, because the learner's threads change its rounding.
    busy_cores: int = 0
    # What a worker process must load first: the name or file of the user's module.
    module: str | None = None
    # What that module defines for agents, by name.
    user_functions: Mapping[str, Callable[..., Any]] = {}

    @abstractmethod
    def open(self, size: int) -> EnvironmentBatch: ...

    def open_here(self, size: int) -> EnvironmentBatch:
        """A batch that takes no more than this process and one core, whatever `workers` says."""
        return self.open(size)

    def check_branches(self) -> None:
        """Refuses an environment whose state cannot be restored. For others, `open_here` can branch."""
        raise cannot_restore(self.name, "the emulator keeps it to itself")

    @abstractmethod
    def open_to_draw(self) -> EnvironmentBatch:
        """One environment whose `render` gives pictures, if it can draw."""

    @abstractmethod
    def make(self, draw: bool) -> Environment:
        """One environment with Gymnasium's own interface."""

    @abstractmethod
    def lanes(self) -> int:
        """How many separate environments an evaluation should keep going at once."""


class AtariSource(Source):
    def __init__(self, spec: EnvSpec, options: Mapping[str, Any], module: str | None, workers: int | None) -> None:
        self.name, self.module = spec.id, module
        self._options = atari.emulator_options(spec, options)
        with closing(atari.AtariBatch(self._options, 1)) as probe:
            self.task = probe.task
        self.time_limit = -(-self._options["max_num_frames_per_episode"] // self._options["frameskip"])
        self.frames_per_second = 60 / self._options["frameskip"]
        self.workers = self.busy_cores = workers or max(1, core_count() // 2)

    def open(self, size: int) -> EnvironmentBatch:
        return atari.AtariBatch(self._options, size, min(size, self.workers))

    def open_here(self, size: int) -> EnvironmentBatch:
        return atari.AtariBatch(self._options, size)

    def open_to_draw(self) -> EnvironmentBatch:
        return atari.AtariBatch(self._options, 1, draw=True)

    def make(self, draw: bool) -> Environment:
        return atari.AtariGame(self._options, draw)

    def lanes(self) -> int:
        return 10


class GymnasiumSource(Source):
    def __init__(self, make: Factory, make_to_draw: Factory, module: str | None, workers: int | None) -> None:
        self._make, self._make_to_draw, self.module = make, make_to_draw, module
        with closing(make()) as probe:
            self.name = probe.spec.id if probe.spec else type(probe.unwrapped).__name__
            self.task, step_seconds = examine(probe)
            self.time_limit = _time_limit(probe)
            self.solved_score = probe.spec.reward_threshold if probe.spec else None
            self.frames_per_second = probe.metadata.get("render_fps") or 15
            self._can_draw = "rgb_array" in probe.metadata.get("render_modes", ())
        slow = step_seconds > SLOW_STEP_SECONDS and core_count() > 1
        self.workers = (core_count() if slow else 0) if workers is None else workers

    def open(self, size: int) -> EnvironmentBatch:
        if not self.workers:
            return self.open_here(size)
        shares = [len(share) for share in np.array_split(range(size), min(size, self.workers))]
        opener = partial(GymnasiumBatch, self._make, self.task)
        return JoinedBatch([ProcessBatch(partial(opener, share), share, self.module) for share in shares])

    def open_here(self, size: int) -> EnvironmentBatch:
        return GymnasiumBatch(self._make, self.task, size)

    def check_branches(self) -> None:
        with closing(self._make()) as probe:
            check_snapshots(probe, self.name)

    def open_to_draw(self) -> EnvironmentBatch:
        return GymnasiumBatch(partial(self.make, draw=True), self.task, 1)

    def make(self, draw: bool) -> Environment:
        return self._make_to_draw() if draw and self._can_draw else self._make()

    def lanes(self) -> int:
        return self.workers or (50 if self.task.family == "flat" else 10)


def find_source(
    env: str | Callable[..., Environment],
    options: Mapping[str, Any] | None = None,
    module: ModuleType | None = None,
    workers: int | None = None,
) -> Source:
    """`options` go to the environment's constructor. `workers` of None chooses by the time of a step."""
    options = dict(options or {})
    wrap = getattr(module, "wrap_environment", None)
    origin = origin_of(module)
    if isinstance(env, gymnasium.Env) or is_py_environment(env):
        raise UserError("Training needs several environments: pass a function that makes one, not an instance.")
    try:
        if callable(env):
            create, can_take_mode = env, "render_mode" in inspect.signature(env).parameters
        else:
            spec = _find_spec(env, module)
            if atari.shows_atari_screen(spec, options):
                if wrap is not None:
                    raise UserError("wrap_environment cannot wrap Atari games, which step in native threads.")
                return AtariSource(spec, options, origin, workers)
            create, can_take_mode = partial(gymnasium.make, _portable(spec, module), disable_env_checker=True), True
        drawing = {**options, "render_mode": "rgb_array"} if can_take_mode else options
        makers = [partial(_make, create, arguments, wrap) for arguments in (options, drawing)]
        return GymnasiumSource(makers[0], makers[1], origin, workers)
    except MiaiError:
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        mend = next((mend for package, mend in EXTRAS.items() if package in str(error)), error)
        raise UserError(f"{env} needs a package that is not installed. {mend}") from error
    except Exception as error:
        label = getattr(env, "__name__", env)
        raise UserError(f"The environment {label} could not be started: {describe_failure(error)}") from error


def _find_spec(env_id: str, module: ModuleType | None) -> EnvSpec:
    if env_id in gymnasium.registry:
        return gymnasium.registry[env_id]
    try:
        namespace, name, version = parse_env_id(env_id)
    except gymnasium.error.Error:
        raise unknown("environment", env_id, gymnasium.registry) from None
    if version is None and (highest := find_highest_version(namespace, name)) is not None:
        return _find_spec(f"{env_id}-v{highest}", module)
    # An Atari id with a random action repeat would be refused next.
    usable = [key for key, spec in gymnasium.registry.items() if not isinstance(spec.kwargs.get("frameskip"), tuple)]
    mend = "name the file that registers it with --module"
    if module is not None:
        mend = f"call gymnasium.register({env_id!r}, YourClass) in the module"
    raise UserError(f"{unknown('environment', env_id, usable)} For an environment of your own, {mend}.")


def _portable(spec: EnvSpec, module: ModuleType | None) -> EnvSpec:
    """A spec that a worker can make without the script that registered it."""
    creator: Any = spec.entry_point
    if isinstance(creator, str):
        stem, _, attribute = creator.partition(":")
        # In the user's file, its own stem means that file, though an import may find a namesake.
        is_own = stem == Path(getattr(module, "__file__", None) or "").stem and hasattr(module, attribute)
        creator = getattr(module, attribute) if is_own else load_env_creator(creator)
    # Gymnasium's own classes have `metadata`, which it reads. Anything else may make a PyEnvironment.
    creator = creator if hasattr(creator, "metadata") else partial(make_gymnasium, creator)
    return dataclasses.replace(spec, entry_point=creator)


def _make(
    create: Callable[..., Environment],
    arguments: Mapping[str, Any],
    wrap: Callable[[Environment], Environment] | None,
) -> Environment:
    mujoco_guards.log_warnings_once()
    environment = make_gymnasium(create, **arguments)
    if wrap is not None:
        environment = wrap(environment)
    if not isinstance(environment, gymnasium.Env):
        raise UserError(
            f"Expected one gymnasium.Env or PyEnvironment, but the factory or wrapper returned {environment!r}."
        )
    return environment


def _time_limit(environment: Environment) -> int | None:
    while isinstance(environment, gymnasium.Wrapper):
        if isinstance(environment, gymnasium.wrappers.TimeLimit):
            return environment._max_episode_steps  # Its `spec` has the limit only for registered ids.
        environment = environment.env
    return None
