"""The values that a sweep may give a setting."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from ...core.errors import UserError
from ..overrides import parse_value


class Range(msgspec.Struct, frozen=True):
    """Both ends are included. Its values are whole numbers if they are."""

    low: int | float
    high: int | float
    log: bool = False


def parse_spaces(option: str, assignments: Iterable[str]) -> dict[str, Any]:
    """From KEY=A,B,C to a list, and in a search from KEY=LOW:HIGH or KEY=LOW:HIGH:log to a tuple."""
    spaces: dict[str, Any] = {}
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not (key and text):
            raise UserError(f"{option} takes KEY=VALUES, as in {option} agent.n_steps=1,3,5, not {assignment!r}.")
        if key in spaces:
            raise UserError(f"{option} names {key} twice. Give all its values at once, as {key}=A,B.")
        if option == "--search" and ":" in text and "," not in text:
            spaces[key] = tuple(parse_value(part.strip()) for part in text.split(":"))
        else:
            listed = parse_value(f"[{text}]")
            spaces[key] = listed if isinstance(listed, list) else [parse_value(p.strip()) for p in text.split(",")]
    return spaces


def check_choices(spaces: Mapping[str, Any]) -> dict[str, list[Any]]:
    for key, values in spaces.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise UserError(f"{key} needs a list of values, not {values!r}.")
    return {key: list(values) for key, values in spaces.items()}


def check_search(spaces: Mapping[str, Any]) -> dict[str, Range | list[Any]]:
    """A tuple is a range, and a list holds choices."""
    return {key: _range(key, s) if isinstance(s, tuple) else check_choices({key: s})[key] for key, s in spaces.items()}


def _range(key: str, given: tuple[Any, ...]) -> Range:
    ends, scale = given[:2], given[2:]
    numbers = len(ends) == 2 and all(type(end) in (int, float) and abs(end) <= 1e30 for end in ends)
    if not (numbers and ends[0] < ends[1] and (not scale or (scale == ("log",) and ends[0] > 0))):
        raise UserError(
            f"The range of {key} must be LOW:HIGH, or LOW:HIGH:log with LOW above 0, not {':'.join(map(str, given))}."
        )
    return Range(ends[0], ends[1], bool(scale))
