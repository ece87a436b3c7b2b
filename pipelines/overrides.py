"""The user's changes to a preset: a TOML file, `KEY=VALUE` pairs, or a mapping from Python."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.files import read_text_file

MAX_CONFIG_BYTES = 1_000_000

# As Python spells them too: passed on as text, "False" would count as true.
WORDS = {"true": True, "false": False, "none": None, "null": None}


def read_config_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text_file(path, "config file", MAX_CONFIG_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from error


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    parsed = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals and value):
            raise UserError(f"--set takes KEY=VALUE, as in --set agent.discount=0.95, not {assignment!r}.")
        parsed[key] = parse_value(value)
    return parsed


def parse_pins(pins: Iterable[str]) -> dict[str, int]:
    parsed = {}
    for pin in pins:
        if (parts := re.fullmatch(r"(.+)=([0-9]{1,18})", pin)) is None:
            raise UserError(f"--pin takes NAME=VERSION, as in --pin dqn-cartpole=1, not {pin!r}.")
        parsed[parts[1]] = int(parts[2])
    return parsed


def parse_value(text: str) -> Any:
    """A TOML value, a number as Python writes it, a list without its brackets, or else the text itself."""
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    for spelling in (text, f"[{text}]"):
        try:
            return tomllib.loads(f"value = {spelling}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            continue
    try:
        return float(text) if "." in text else text
    except ValueError:
        return text


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key. A dotted key is a path."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for dotted, given in layer.items():
            if not isinstance(dotted, str):
                raise UserError(f"The keys of settings must be text, and {dotted!r} is not.")
            key, dot, rest = dotted.partition(".")
            value = {rest: given} if dot else given
            if isinstance(value, Mapping):
                earlier = merged.get(key)
                value = merge(earlier if isinstance(earlier, Mapping) else {}, value)
            merged[key] = value
    return merged


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()}
        else:
            flat[key] = value
    return flat
