"""Checks on what users pass to the commands, and the code that they name."""

import math
import os
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from ..core.errors import UserError
from ..core.schedules import Budget
from ..core.user_module import load_module

PathLike: TypeAlias = str | os.PathLike[str]


def whole_number(name: str, value: Any, least: int, most: int = 2**62) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or not least <= int(value) <= most:
        limits = f"from {least} to {most:,}" if most < 2**62 else f"of {least} or more, below 2^62"
        raise UserError(f"{name} must be a whole number {limits}, not {value!r}.")
    return int(value)


def given_budget(steps: float | None, minutes: float | None) -> Budget | None:
    if minutes is not None and not (isinstance(minutes, Real) and 0 < minutes < math.inf):
        raise UserError(f"minutes must be a number above 0, not {minutes!r}.")
    if steps is None and minutes is None:
        return None
    return Budget(None if steps is None else whole_number("steps", steps, 1), minutes and float(minutes))


def check_writable(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise UserError(f"Nothing can be written to {folder}: {existing} is not a folder that you may write in.")


def check_host(host: str) -> None:
    if not host:
        raise UserError("--host cannot be empty. 0.0.0.0 listens on every interface.")


def check_picture_file(option: str, path: Path, suffix: str) -> None:
    if path.suffix.lower() != suffix or path.is_dir():
        raise UserError(f"{option} must name a file that ends in {suffix}, not {path}.")
    check_writable(path.parent)


def optional_module(module: PathLike | None) -> ModuleType | None:
    return None if module is None else load_module(os.fspath(module))


def existing_paths(data: PathLike | Sequence[PathLike]) -> list[Path]:
    paths = [Path(each) for each in ([data] if isinstance(data, str | os.PathLike) else data)]
    for path in paths:
        if not path.exists():
            raise UserError(f"--data {path} does not exist.")
    return paths
