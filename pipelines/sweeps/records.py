"""What a sweep's folder holds beside its runs."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from ...core.aggregates import Estimate
from ...core.files import Stored
from .spaces import Range

RECORD, BEST = "sweep.json", "best.toml"


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """What must stay the same for a sweep to go on."""

    algorithm: str
    env: str
    preset: str | None
    settings: dict[str, Any]
    grid: dict[str, list[Any]]
    search: dict[str, Range | list[Any]]
    steps: int | None
    minutes: float | None
    seed: int
    data: list[str]
    init: str | None
    module: str | None


class Trial(msgspec.Struct):
    """One choice of the settings, which is run once for each seed."""

    number: int
    settings: dict[str, Any]
    state: Literal["unfinished", "finished", "pruned", "failed"] = "unfinished"
    # By seed.
    scores: dict[int, float] = {}
    score: Estimate | None = None
    # The first seed's periodic evaluations, by which a search prunes.
    evaluations: list[float] = []
    error: str | None = None


class SweepRecord(Stored, kw_only=True):
    plan: Plan
    trials: list[Trial] = []


class SweepResult(msgspec.Struct):
    sweep: str
    # The best settings, as a file for --config.
    config: str
    best: Trial
    trials: list[Trial]


def as_toml(settings: Mapping[str, Any]) -> str:
    """From flat settings that JSON can hold."""
    return "".join(f"{_key(key)} = {_value(value)}\n" for key, value in settings.items())


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+(\.[\w-]+)*", key, re.ASCII) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_value(key)} = {_value(each)}' for key, each in value.items())} }}"
    # TOML has no null. A setting that may be none takes the word for it.
    return json.dumps("null" if value is None else value, ensure_ascii=False).replace("\x7f", r"\u007f")
