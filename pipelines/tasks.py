"""The environment or game that a command names, or that a run or a model recorded."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeAlias

from ..core.errors import UserError
from ..core.records import Task
from ..core.user_module import AGENT_FUNCTIONS, load_module
from ..environments.games.catalog import find_game
from ..environments.games.game import Game
from ..environments.gymnasium_batch import Environment
from ..environments.sources import Source, find_source
from ..serving.cards import EnvironmentRecord
from .overrides import merge
from .user_inputs import whole_number

# A Gymnasium id, or a function that makes one environment.
EnvLike: TypeAlias = str | Callable[..., Environment]


def game_options(settings: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """For the commands whose only settings are the game's."""
    merged = merge(settings or {})
    for key in merged.keys() - {"env"}:
        raise UserError(f"The only settings here are the game's, such as env.komi, and {key} is not one.")
    return env_options(merged)


def open_named(env: EnvLike, settings: Mapping[str, Any], module: ModuleType | None) -> Source:
    """The environment that the user named in this command, with the `env` and `env_workers` settings."""
    if isinstance(env, str) and ":" in env:
        # Gymnasium's "package:Id-v0".
        package, _, env = env.rpartition(":")
        load_module(package)
    return _open(env, settings, module)


def reopen(
    recorded: EnvironmentRecord,
    task: Task,
    env: EnvLike | None,
    settings: Mapping[str, Any],
    module: ModuleType | None,
) -> Source:
    """The environment of a run or a model, or `env` in its place. A recorded name never causes an import."""
    if env is None and recorded.from_factory:
        raise UserError(f"{recorded.name} was made by a Python function. Pass it, or an id, as `env`.")
    if env is None and recorded.wrapped_by and not hasattr(module, "wrap_environment"):
        raise UserError(f"{recorded.name} was wrapped in training. Add --module {recorded.wrapped_by}")
    if env is None or env == recorded.name or (callable(env) and recorded.from_factory):
        settings = {**settings, "env": {**recorded.options, **env_options(settings)}}
    source = _open(recorded.name, settings, module) if env is None else open_named(env, settings, module)
    if not source.task.fits(task):
        raise UserError(f"The spaces differ. Training had: {task}. {source.name} has: {source.task}.")
    return source


def reopen_game(recorded: EnvironmentRecord, task: Task, options: Mapping[str, Any], module: ModuleType | None) -> Game:
    """The game of a run or a model. `options` replace those that it had in training."""
    game = find_game(recorded.name, {**recorded.options, **options}, module)
    if not game.task.fits(task):
        raise UserError(f"The spaces differ. Training had: {task}. {game.name} has: {game.task}.")
    return game


def env_options(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    options = settings.get("env", {})
    if not isinstance(options, Mapping):
        raise UserError(f"The setting env holds the environment's arguments, as env.KEY=VALUE, not {options!r}.")
    return options


def _open(env: EnvLike, settings: Mapping[str, Any], module: ModuleType | None) -> Source:
    workers = settings.get("env_workers")
    workers = None if workers is None else whole_number("env_workers", workers, 0, 1024)
    source = find_source(env, env_options(settings), module, workers)
    source.user_functions = {name: getattr(module, name) for name in AGENT_FUNCTIONS if hasattr(module, name)}
    return source
