"""The user's changes to a preset: a TOML file, `KEY=VALUE` pairs, or a mapping from Python."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.files import read_text_file

MAX_CONFIG_BYTES, MAX_DEPTH = 1_000_000, 32
# The time and memory that tomllib takes grow with the square of a key's parts.
LONG_KEY = re.compile(rf"""(\.[ \t]*+([\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}""")
TOO_DEEP = f"Settings may be nested {MAX_DEPTH} deep, and these go deeper."

# As Python spells them too: passed on as text, "False" would count as true.
WORDS = {"true": True, "false": False, "none": None, "null": None}


def _parse_toml(text: str) -> dict[str, Any]:
    if LONG_KEY.search(text):
        raise UserError(TOO_DEEP)
    return tomllib.loads(text)


def read_config_file(path: Path) -> dict[str, Any]:
    text = read_text_file(path, "config file", MAX_CONFIG_BYTES)
    try:
        return _parse_toml(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        line = text.split("\n")[int(place[1]) - 1].strip(" \t") if place else ""
        raise UserError(f"{path} is not valid TOML: {error}{line and f', in {line[:80]!r}'}.") from error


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
    # That is how Python hands over a command line's bytes that it cannot decode.
    if re.search("[\ud800-\udfff]", text):
        raise UserError(f"The value {text[:80]!r} is not UTF-8 text.")
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    for spelling in (text, f"[{text}]"):
        try:
            return _parse_toml(f"value = {spelling}")["value"]
        except (ValueError, RecursionError):
            continue
    try:
        return float(text) if "." in text else text
    except ValueError:
        return text


def merge(*layers: Mapping[str, Any], depth: int = 1) -> dict[str, Any]:
    """Later layers win, key by key. A dotted key is a path."""
    if depth > MAX_DEPTH:
        raise UserError(TOO_DEEP)
    merged: dict[str, Any] = {}
    for layer in layers:
        for dotted, given in layer.items():
            if not isinstance(dotted, str):
                raise UserError(f"The keys of settings must be text, and {dotted!r} is not.")
            key, dot, rest = dotted.partition(".")
            value = {rest: given} if dot else given
            if isinstance(value, Mapping):
                earlier = merged.get(key)
                value = merge(earlier if isinstance(earlier, Mapping) else {}, value, depth=depth + 1)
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


def as_text(value: Any) -> str:
    """As `--set` takes it."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
