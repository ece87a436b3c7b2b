"""Every setting of a run, typed and checked."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import field

from ..agents.base import Agent, AgentSettings
from ..agents.placement import HardwareSettings
from ..core.errors import UserError, unknown
from ..core.records import Count, Finite, Natural, Positive, Settings, Size
from ..networks.optimizers import OptimizerSettings
from ..networks.torsos import NetworkSettings
from .episodes import MAX_EPISODES
from .overrides import flatten, merge

Section = TypeVar("Section", bound=AgentSettings)
Whole = TypeVar("Whole", bound=Settings)
Episodes = Annotated[int, msgspec.Meta(ge=1, le=MAX_EPISODES)]

# What other libraries call the same thing, for suggestions.
SYNONYMS = {"gamma": "discount", "lr": "learning_rate", "buffer_size": "replay_size", "n_envs": "num_envs"}


class EvaluationSettings(Settings, frozen=True):
    every: Count = 20_000
    periodic_episodes: Episodes = 20
    periodic_max_steps: Count | None = None
    episodes: Episodes = 100
    max_steps: Count | None = None
    min_score: Finite | None = None
    solved_score: Finite | None = None
    settling: Positive = 0.5


class RunSettings(Settings, frozen=True):
    """What every run has."""

    steps: Count = 1_000_000
    checkpoint_seconds: Positive = 15.0
    env: dict[str, Any] = {}


class Config(RunSettings, Generic[Section], frozen=True, kw_only=True):
    """Of a run in environments."""

    agent: Section
    num_envs: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 16
    env_workers: Natural | None = None
    order_steps: Size = 64
    network: NetworkSettings = field(default_factory=NetworkSettings)
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)
    hardware: HardwareSettings = field(default_factory=HardwareSettings)


def build_config(agent_type: type[Agent], settings: Mapping[str, Any]) -> Config[Any]:
    hidden = flatten(settings).get("network.hidden")
    settings = merge({"agent": {}}, settings, {"network.hidden": [hidden]} if isinstance(hidden, int) else {})
    kind: Any = Config.__class_getitem__(agent_type.settings_type)  # type: ignore[attr-defined]
    return convert_config(Config(agent=agent_type.settings_type()), settings, kind)


def convert_config(defaults: Whole, settings: Mapping[str, Any], kind: Any = None) -> Whole:
    """`settings` as a config like `defaults`, whose type is `kind` if that is generic."""
    known, kind = flatten(msgspec.to_builtins(defaults)), kind or type(defaults)
    given = {key: value for key, value in flatten(settings).items() if not key.startswith("env.")}
    for key in given:
        if key not in known:
            raise unknown("setting", key, known, SYNONYMS.get(key.rpartition(".")[2].lower()))
    try:
        # Not strict, so that 1e6 can be a count.
        return msgspec.convert(settings, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(_explain(str(error), given, kind)) from error


def _explain(message: str, given: Mapping[str, Any], kind: Any) -> str:
    problem, _, place = message.partition(" - at `$.")
    key = re.split(r"[`\[]", place)[0]
    if key not in given:
        return f"The settings are not valid: {message}."
    described: Any = msgspec.inspect.type_info(kind)
    for name in key.split("."):
        described = next(field.type for field in described.fields if field.name == name)
    if isinstance(described, msgspec.inspect.LiteralType):
        problem = f"Choose from: {', '.join(map(str, described.values))}"
    return f"{key} cannot be {given[key]!r}. {problem}."
