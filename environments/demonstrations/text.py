"""Demonstrations in a CSV file: a header, then a line a step."""

import csv
import io
import itertools
import math
import re
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...core.errors import UserError
from ...core.files import read_text_file
from ...core.records import ACTION, MASK, OBSERVATION, TERMINATED, Arrays, Task
from .rows import DONE, EPISODE, TRUNCATED, Rows

MAX_BYTES = 500_000_000
UNUSED = "unused"
# The first that matches a column's name, in lower case and with _ between its words, says what it holds.
ROLES = {
    UNUSED: r"(next|new)_.*|.*_next(_\d+)?|rewards?|t|time|(time_?)?step|timestamp|frame|index|unnamed_\d+|infos?|",
    MASK: r"action_mask(_?\d+)?",
    ACTION: r"(actions?|acts?)(\d+|_.*)?",
    OBSERVATION: r"(observations?|obs|states?)(\d+|_.*)?",
    TERMINATED: r"terminated|terminals?|terminations?",
    TRUNCATED: r"truncated|truncations?|timeouts?",
    DONE: r"dones?",
    EPISODE: r"(episode|ep|traj|trajectory)(_(id|index|number))?",
}
WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

Line = tuple[int, list[str]]


def column_names(name: str, shape: tuple[int, ...]) -> list[str]:
    return [f"{name}_{index}" for index in range(math.prod(shape))] if shape else [name]


def write_csv(path: Path, steps: Arrays) -> None:
    columns = [column for values in steps.values() for column in values.reshape(len(values), -1).T]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(each for name, values in steps.items() for each in column_names(name, values.shape[1:]))
        writer.writerows(
            zip(*(column.astype(int) if column.dtype == bool else column for column in columns), strict=True)
        )


def read_csv(path: Path, task: Task | None) -> Rows:
    text = read_text_file(path, "CSV file", MAX_BYTES)
    # A tab at either end of the line, or after another delimiter, is a stray blank.
    last = re.sub(r"([,;|])\s+", r"\1", text[-100_000:].rstrip().rpartition("\n")[2].lstrip())
    delimiter = next((each for each in "\t;|" if each in last), ",")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    lines = ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
    try:
        return _read(str(path), lines, task, decimal_comma=delimiter != ",")
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}.") from error


def _read(origin: str, lines: Iterator[Line], task: Task | None, decimal_comma: bool) -> Rows:
    sizes = [math.prod(part.shape) for part in task.parts] if task else []
    widths = {OBSERVATION: sum(sizes), ACTION: math.prod(task.action_shape)} if task else {}
    names, lines = _header(origin, lines, widths, decimal_comma)
    places = _places(names, task)
    widths |= {MASK: task.action_count} if task and task.masked else {}
    needed = 1 + max(map(max, places.values()))
    numbers, line_numbers = {role: array("d") for role in places}, array("q")
    for line, cells in lines:
        # Files that were joined repeat their header.
        if cells[0].startswith("# ") or (cells[-1][:1].isalpha() and list(map(_plain, cells)) == names):
            continue
        if len(cells) < needed or any(map(str.strip, cells[len(names) :])):
            raise UserError(f"{origin}, line {line}: it has {len(cells)} cells, and the first row has {len(names)}.")
        for role, indices in places.items():
            before = len(numbers[role])
            for index in indices:
                try:
                    numbers[role].extend(_numbers(cells[index], decimal_comma))
                except ValueError:
                    cause = f"{names[index]} is {cells[index][:30]!r}, which is not a number"
                    raise UserError(f"{origin}, line {line}: {cause}.") from None
            found = len(numbers[role]) - before
            # Without a task, the first line sets the widths.
            if found != widths.setdefault(role, max(1, found) if role in (OBSERVATION, ACTION, MASK) else 1):
                raise UserError(
                    f"{origin}, line {line}: the {role} has {found} numbers, in the columns "
                    f"{', '.join(names[index] for index in indices[:20])}, and must have {widths.get(role, 1)}."
                )
        line_numbers.append(line)
    columns = {role: np.asarray(values).reshape(-1, widths.get(role, 1)) for role, values in numbers.items()}
    if task is None:
        columns = {role: each[:, 0] if each.shape[1] == 1 else each for role, each in columns.items()}
    else:
        columns[ACTION] = columns[ACTION].reshape(-1, *task.action_shape)
    if task and OBSERVATION in columns:
        pieces = np.split(columns.pop(OBSERVATION), np.cumsum(sizes), axis=1)
        columns |= {part.name: each.reshape(-1, *part.shape) for part, each in zip(task.parts, pieces, strict=False)}
    return Rows(origin, columns, lambda row: f"line {line_numbers[row]}")


def _header(
    origin: str, lines: Iterator[Line], widths: dict[str, int], decimal_comma: bool
) -> tuple[list[str], Iterator[Line]]:
    """The columns' names, and the lines of steps. Without a header, a line is the observation and then the action."""
    titles = 0
    for line, cells in lines:
        names = [_plain(cell) for cell in cells]
        if ACTION in map(_role, names):
            return names, lines
        try:
            count = sum(len(_numbers(cell, decimal_comma)) for cell in cells)
        except ValueError:
            titles += len(cells) > 1
            continue
        if not widths:
            raise UserError(
                f"{origin} has no header with a column {ACTION}, so only `train` can tell its columns apart."
            )
        if titles or not count == len(cells) == sum(widths.values()):
            raise UserError(
                f"{origin}, line {line}: no header above it names a column {ACTION}. Add one, or give only the "
                f"{widths[OBSERVATION]} numbers of the observation and then the {widths[ACTION]} of the action."
            )
        names = [name for role, width in widths.items() for name in column_names(role, (width,))]
        return names, itertools.chain([(line, cells)], lines)
    raise UserError(f"{origin} holds no steps. It needs a header with a column {ACTION}, and a line for each step.")


def _plain(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", name.lower()))


def _role(name: str) -> str | None:
    return next((role for role, pattern in ROLES.items() if re.fullmatch(pattern, name)), None)


def _places(names: list[str], task: Task | None) -> dict[str, list[int]]:
    """Each role's columns, in the order of its elements."""
    places: dict[str | None, list[int]] = {}
    for index, name in enumerate(names):
        places.setdefault(_role(name), []).append(index)
    own = [_plain(name) for part in (task.parts if task else ()) for name in column_names(part.name, part.shape)]
    places.setdefault(OBSERVATION, places.get(None, []))
    for indices in places.values():
        numbered = [re.fullmatch(r"(\D*)(\d+)", names[index]) for index in indices]
        if sorted(names[index] for index in indices) == sorted(own):
            indices[:] = map(names.index, own)
        elif all(numbered) and len({each[1] for each in numbered if each}) == 1:
            indices.sort(key=lambda index: (len(names[index]), names[index]))
    unused = (None, UNUSED, MASK if task and not task.masked else None)
    return {role: indices for role, indices in places.items() if role and role not in unused and indices}


def _numbers(cell: str, decimal_comma: bool) -> list[float]:
    """A cell holds a number, a flag, or a whole array as Python prints one."""
    try:
        return [float(cell)]
    except ValueError:
        cell = cell.strip().lower().replace("−", "-")
    # A spreadsheet may write −1 as (1), and Python never writes a tuple so.
    if cell[:1] == "[" or (cell[:1] == "(" and re.search(r", |,\)", cell)):
        return [WORDS[word] if word in WORDS else float(word) for word in re.findall(r"[^\s,()[\]]+", cell)]
    return [WORDS[cell] if cell in WORDS else float(cell.replace(",", ".") if decimal_comma else cell)]
