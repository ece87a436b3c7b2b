"""Games of Go from SGF files, as they are found in the wild."""

import codecs
import itertools
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from sgfmill.sgf_grammar import tokenise

from .go import MIN_SIZE
from .go_rules import MAX_SIZE

MAX_SGF_BYTES, MAX_STEPS, MAX_BROKEN_GAMES = 20_000_000, 10_000, 100

# A step of a game is a move's number, plus one of these kinds, plus WHITE_STEP if it is White's.
MOVE_BITS, WHITE_STEP, KIND_BITS = 511, 512, 3072
PLAY, ADD, ERASE, TURN = 0, 1024, 2048, 3072
MOVES = {b"B": PLAY, b"W": PLAY | WHITE_STEP}
SETUP = {b"AB": ADD, b"AW": ADD | WHITE_STEP, b"AE": ERASE}

START = re.compile(rb"\(\s*;")
# After a broken game, this tells the start of another from a variation.
ROOT = re.compile(rb"\(\s*;\s*(?:GM|FF|SZ|CA|AP|EV|PB|PW)\s*\[")
# In Shift JIS, GBK and Big5, the second byte of a letter may be that of a backslash or a closing bracket.
AFTER_VALUE = rb"\s*(?:[A-Za-z]{1,64}\s*\[|[;()\[]|\Z)"
SECOND_BYTE = re.compile(rb"(?<=[\x80-\xff])(?:\\(?=\]" + AFTER_VALUE + rb")|\](?!" + AFTER_VALUE + rb"))")


class GameRecord(NamedTuple):
    """A game's main line."""

    size: int
    komi: float | None
    # 1 if Black won, −1 if White did, and otherwise 0.
    result: int
    steps: list[int]
    # Why the steps end before the game does.
    flaw: str | None = None


def parse_games(contents: bytes) -> Iterator[GameRecord | str]:
    """Each game of a file, or why it cannot be read. There is at least one."""
    if contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        contents = contents.decode("utf-16", "replace").encode()
    if not contents.isascii() and "\ufffd" in contents.decode(errors="replace"):
        contents = SECOND_BYTE.sub(b"", contents)
    found, broken = START.search(contents), 0
    if found is None:
        yield "it holds no game"
    while found is not None:
        tokens, end = tokenise(memoryview(contents)[: found.start() + MAX_SGF_BYTES], found.start())
        try:
            yield _main_line(tokens)
        except ValueError as error:
            yield str(error)
        whole = tokens.count(("D", b"(")) == tokens.count(("D", b")"))
        broken += not whole
        if broken == MAX_BROKEN_GAMES:
            yield f"{broken} games before it are broken, so the rest of the file is left"
            return
        found = (START if whole else ROOT).search(contents, end)


@cache
def _moves_by_name(size: int) -> dict[bytes, int]:
    points = itertools.product(range(size), repeat=2)
    return {bytes([97 + column, 97 + row]): row * size + column for row, column in points} | dict.fromkeys(
        (b"", b"tt", b"pass"), size**2
    )


def _move(text: bytes, size: int) -> int:
    move = _moves_by_name(size).get(text.strip().lower())
    if move is None:
        raise ValueError(f"{_shown(text)} is not a point of the board")
    return move


def _points(text: bytes, size: int) -> list[int]:
    """One point, or a rectangle between two."""
    corners = [divmod(_move(each, size), size) for each in text.split(b":", 1)]
    rows, columns = (range(min(ends), min(max(ends) + 1, size)) for ends in zip(*corners, strict=True))
    return [row * size + column for row in rows for column in columns]


def _shown(text: bytes) -> str:
    return ascii(text[:20].decode("iso-8859-1"))


def _main_line(tokens: list[tuple[str, bytes]]) -> GameRecord:
    """The first variation always comes first, so the main line is all before the first closing parenthesis."""
    if ("D", b")") not in tokens:
        raise ValueError("it is cut short, or broken before its end")
    values, name = [], b";"
    for kind, text in tokens[: tokens.index(("D", b")"))]:
        if kind == "V":
            values.append((name, text))
        else:
            name = text
    about = dict(reversed(values))
    if b"" in about or b";" in about:
        raise ValueError("a property has no name in capitals")
    if about.get(b"GM", b"").strip() not in (b"", b"1"):
        raise ValueError("it is not a game of Go")
    sides = {each.strip() for each in (about.get(b"SZ", b"").strip() or b"19").split(b":")}
    size = int(side) if len(sides) == 1 and (side := min(sides)).isdigit() and len(side) < 4 else 0
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise ValueError(f"its board, {_shown(about[b'SZ'])}, is not a square of {MIN_SIZE} to {MAX_SIZE} lines")
    komi = re.match(rb"\s*[-+]?\d{1,3}(?:[.,]\d+)?", about.get(b"KM", b""))
    result = {b"B": 1, b"W": -1}.get(about.get(b"RE", b"").strip()[:1].upper(), 0)
    return GameRecord(size, komi and float(komi[0].replace(b",", b".")), result, *_steps(values, size))


def _steps(values: list[tuple[bytes, bytes]], size: int) -> tuple[list[int], str | None]:
    steps, moves = [], _moves_by_name(size)
    try:
        for name, text in values:
            if name in MOVES:
                steps.append(MOVES[name] | (moves[text] if text in moves else _move(text, size)))
            elif name in SETUP:
                steps += [SETUP[name] | point for point in _points(text, size)]
            elif name == b"PL":
                steps.append(TURN | WHITE_STEP * (text.strip().upper() in (b"W", b"2")))
            if len(steps) > MAX_STEPS:
                raise ValueError(f"it has over {MAX_STEPS:,} moves and setup stones")
    except ValueError as error:
        return steps, str(error)
    return steps, None
