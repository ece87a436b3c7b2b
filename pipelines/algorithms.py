"""The algorithms and their presets: one TOML file each, read without importing TensorFlow; and the user's own."""

import importlib
import inspect
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from ..core.errors import UserError, unknown
from ..core.records import Task
from .overrides import merge

if TYPE_CHECKING:
    from ..agents.base import Agent
    from .jobs.environment_trainer import EnvironmentTrainer
    from .jobs.job import Job

ACTION_KINDS = ("discrete", "multi-discrete", "box")
# For an agent that has no preset to inherit.
OWN_PRESET = {"about": "default for every task", "steps": 100_000}


class Algorithm(msgspec.Struct, frozen=True):
    about: str
    actions: list[str]
    presets: dict[str, dict[str, Any]]
    # "file:Class", within agents/, for an algorithm that acts in environments. The user's is the class itself.
    agent: Any = ""
    # "file:Class", within pipelines/jobs/. By default, the job for a board game or for an environment.
    job: str = ""
    # Likewise, for a job in environments.
    trainer: str = "environment_trainer:EnvironmentTrainer"
    # The families of board game that it is limited to, if any.
    games: list[str] = []
    # Whether it learns from --data.
    data: Literal["none", "optional", "required"] = "none"
    # Whether it takes --workers and --ray-address, and hardware.devices.
    scales_by: list[Literal["workers", "devices"]] = []
    # Settings outside `network` that shape the policy's network.
    head_settings: list[str] = []
    # Another algorithm, whose presets lie under `changes` and this one's own.
    extends: str | None = None
    changes: dict[str, Any] = {}

    def agent_type(self) -> "type[Agent]":
        return _import_class("..agents", self.agent) if isinstance(self.agent, str) else self.agent

    def job_type(self) -> "type[Job]":
        usual = "game_job:GameJob" if "game" in self.actions else "environment_job:EnvironmentJob"
        return _import_class(".jobs", self.job or usual)

    def trainer_type(self) -> "type[EnvironmentTrainer]":
        return _import_class(".jobs", self.trainer)

    def preset(self, name: str, family: str = "") -> dict[str, Any]:
        """Its settings, with those that it has for one family of tasks on top."""
        if name not in self.presets:
            raise unknown("preset", name, ["default", *self.presets])
        settings = {key: value for key, value in self.presets[name].items() if key not in ("about", "families")}
        return merge(settings, self.presets[name].get("families", {}).get(family, {}))


_registered: dict[str, Algorithm] = {}


def register_agent(
    name: str, agent: "type[Agent]", *, actions: Sequence[str] | None = None, settings: Mapping[str, Any] | None = None
) -> None:
    """Makes `name` an algorithm of this process.

    A subclass of a built-in agent inherits its presets and the kinds of `actions` that it takes; any other agent is
    taken to suit all kinds. `settings` lie on top of each preset.
    """
    from ..agents.base import Agent

    built_in = _built_in()
    if not isinstance(name, str) or not name or name in built_in:
        raise UserError(f"An agent needs a name that no built-in algorithm has, and {name!r} is not one.")
    if not (inspect.isclass(agent) and issubclass(agent, Agent)):
        raise UserError(f"register_agent takes a subclass of miai.agents.base.Agent, and {agent!r} is not one.")
    if missing := sorted(agent.__abstractmethods__):
        raise UserError(f"{agent.__name__} must define {' and '.join(missing)}.")
    if not {*(actions or ())} <= {*ACTION_KINDS}:
        raise UserError(f"actions must be a list of some of {', '.join(ACTION_KINDS)}, not {actions!r}.")
    # By name, as importing every agent to compare it would take seconds.
    by_class = {each.agent.rpartition(":")[2]: each for each in built_in.values()}
    parents = (by_class.get(kind.__name__) for kind in agent.__mro__ if kind.__module__.startswith("miai.agents."))
    parent = next(filter(None, parents), Algorithm("", list(ACTION_KINDS), {"flat": OWN_PRESET}))
    _registered[name] = msgspec.structs.replace(
        parent,
        about=(agent.__doc__ or agent.__name__).strip().partition("\n")[0],
        agent=agent,
        actions=list(actions or parent.actions),
        presets={preset: merge(values, settings or {}) for preset, values in parent.presets.items()},
    )


def _import_class(package: str, place: str) -> Any:
    file, name = place.split(":")
    return getattr(importlib.import_module(f"{package}.{file}", __package__), name)


def all_algorithms() -> dict[str, Algorithm]:
    return _built_in() | _registered


def _built_in() -> dict[str, Algorithm]:
    files = sorted((resources.files(__package__) / "presets").iterdir(), key=lambda file: file.name)
    algorithms = {
        file.name.removesuffix(".toml"): msgspec.toml.decode(file.read_bytes(), type=Algorithm)
        for file in files
        if file.name.endswith(".toml")
    }
    for algorithm in algorithms.values():
        algorithm.head_settings.extend(algorithms[algorithm.extends].head_settings if algorithm.extends else ())
        for name, base in algorithms[algorithm.extends].presets.items() if algorithm.extends else ():
            algorithm.presets[name] = merge(base, algorithm.changes, algorithm.presets.get(name, {}))
    return algorithms


def find_algorithm(name: str) -> Algorithm:
    algorithms = all_algorithms()
    if name not in algorithms:
        error = unknown("algorithm", name, algorithms)
        raise UserError(f"{error} For an agent of your own, name the file that registers it with --module.")
    return algorithms[name]


def check_scaling(name: str, way: str, option: str) -> None:
    fitting = [other for other, algorithm in all_algorithms().items() if way in algorithm.scales_by]
    if name not in fitting:
        raise UserError(f"{name} does not take {option}. These do: {', '.join(fitting)}.")


def check_fit(name: str, task: Task, environment: str, family: str = "") -> None:
    kind = "dice" if task.dice else "game" if task.board_game else str(task.actions.__struct_config__.tag)
    fitting = [
        other
        for other, algorithm in all_algorithms().items()
        if kind in algorithm.actions and family in (algorithm.games or [family])
    ]
    if name not in fitting:
        actions = f"take the {'continuous' if kind == 'box' else kind} actions of"
        what = "play the board game" if task.board_game else actions
        raise UserError(f"{name} cannot {what} {environment}. Use one of: {', '.join(fitting)}.")
