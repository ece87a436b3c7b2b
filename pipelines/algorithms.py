"""The algorithms and their presets: one TOML file each, read without importing TensorFlow."""

import importlib
from importlib import resources
from typing import TYPE_CHECKING, Any

import msgspec

from ..core.errors import UserError, unknown
from ..core.records import BoxActions, Task

if TYPE_CHECKING:
    from ..agents.base import Agent


class Algorithm(msgspec.Struct, frozen=True):
    about: str
    # "file:Class", within agents/.
    agent: str
    actions: list[str]
    presets: dict[str, dict[str, Any]]
    # Settings outside `network` that shape the policy's network.
    head_settings: list[str] = []

    def agent_type(self) -> "type[Agent]":
        file, name = self.agent.split(":")
        return getattr(importlib.import_module(f"..agents.{file}", __package__), name)

    def preset(self, name: str) -> dict[str, Any]:
        if name not in self.presets:
            raise unknown("preset", name, ["default", *self.presets])
        return {key: value for key, value in self.presets[name].items() if key != "about"}


def all_algorithms() -> dict[str, Algorithm]:
    files = sorted((resources.files(__package__) / "presets").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".toml"): msgspec.toml.decode(file.read_bytes(), type=Algorithm)
        for file in files
        if file.name.endswith(".toml")
    }


def find_algorithm(name: str) -> Algorithm:
    algorithms = all_algorithms()
    if name not in algorithms:
        raise unknown("algorithm", name, algorithms)
    return algorithms[name]


def check_fit(name: str, task: Task, environment: str) -> None:
    kind, described = ("box", "continuous") if isinstance(task.actions, BoxActions) else ("discrete", "discrete")
    fitting = [other for other, algorithm in all_algorithms().items() if kind in algorithm.actions]
    if name not in fitting:
        raise UserError(f"{name} cannot take the {described} actions of {environment}. Use {' or '.join(fitting)}.")
