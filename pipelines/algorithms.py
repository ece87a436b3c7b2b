"""The algorithms and their presets: one TOML file each, read without importing TensorFlow."""

import importlib
from importlib import resources
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from ..core.errors import UserError, unknown
from ..core.records import Task
from .overrides import merge

if TYPE_CHECKING:
    from ..agents.base import Agent
    from .job import Job


class Algorithm(msgspec.Struct, frozen=True):
    about: str
    actions: list[str]
    presets: dict[str, dict[str, Any]]
    # "file:Class", within agents/, for an algorithm that acts in environments.
    agent: str = ""
    # "file:Class", within pipelines/. By default, the job for a board game or for an environment.
    job: str = ""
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
        return _import_class("..agents", self.agent)

    def job_type(self) -> "type[Job]":
        usual = "game_job:GameJob" if "game" in self.actions else "environment_job:EnvironmentJob"
        return _import_class("..pipelines", self.job or usual)

    def preset(self, name: str, family: str = "") -> dict[str, Any]:
        """Its settings, with those that it has for one family of tasks on top."""
        if name not in self.presets:
            raise unknown("preset", name, ["default", *self.presets])
        settings = {key: value for key, value in self.presets[name].items() if key not in ("about", "families")}
        return merge(settings, self.presets[name].get("families", {}).get(family, {}))


def _import_class(package: str, place: str) -> Any:
    file, name = place.split(":")
    return getattr(importlib.import_module(f"{package}.{file}", __package__), name)


def all_algorithms() -> dict[str, Algorithm]:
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
        raise unknown("algorithm", name, algorithms)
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
