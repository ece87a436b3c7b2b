"""From files of SGF games to records, with an account of what was left out and why."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from ...core.archives import read_members
from .go import Go
from .go_records import Records, key_of, possible_steps, stones_played
from .go_rules import MAX_PLIES, STATE
from .sgf import KIND_BITS, MOVE_BITS, PLAY, GameRecord, parse_games


class Remark(msgspec.Struct, frozen=True):
    # The file, and in a collection the game's number after a "#".
    game: str
    reason: str


class Account(msgspec.Struct, tag="records", tag_field="kind"):
    games: int = 0
    # Those in which a stone was played.
    positions: int = 0
    # The games and files that gave nothing, duplicates among them.
    skipped: int = 0
    duplicates: int = 0
    games_by_size: dict[int, int] = {}
    skipped_games: list[Remark] = []
    # These gave their positions up to a step that could not be taken.
    shortened_games: list[Remark] = []


def read_records(paths: Sequence[Path], size: int | None = None) -> tuple[Records, Account]:
    """Without a `size`, the account is of all sizes, and the records are empty."""
    account, sizes, seen = Account(), Counter[int](), dict[tuple[int, int], str]()
    games, results, keys = [], [], []
    for name, record in _named_games(paths):
        if not isinstance(record, str) and size not in (None, record.size):
            record = f"it is played on {record.size} lines, not {size}"
        if isinstance(record, str):
            account.skipped_games.append(Remark(name, record))
            continue
        game, symmetries, start = _board(record.size)
        steps = np.array(record.steps, np.uint16)
        taken = possible_steps(game.rules, start.copy().view(STATE), steps, symmetries[0])
        steps, obstacle = steps[:taken], _obstacle(game, record.steps, taken) or record.flaw
        played = stones_played(steps, game)
        if not len(played):
            account.skipped_games.append(Remark(name, obstacle or "it has no moves"))
        elif (key := (record.size, key_of(steps[: played[-1] + 1], symmetries))) in seen:
            account.skipped_games.append(Remark(name, f"it repeats {seen[key]}"))
            account.duplicates += 1
        else:
            seen[key] = name
            sizes[record.size] += 1
            account.positions += len(played)
            account.shortened_games += [Remark(name, obstacle)] if obstacle else []
            if size is not None:
                games.append(steps)
                results.append(record.result)
                keys.append(key_of(steps[: played[: 2 * size][-1] + 1], symmetries) % 2**32)
    account.games, account.skipped = sizes.total(), len(account.skipped_games)
    account.games_by_size = dict(sorted(sizes.items()))
    return Records.of(games, results, keys), account


def _named_games(paths: Sequence[Path]) -> Iterator[tuple[str, GameRecord | str]]:
    for member in read_members(paths, ".sgf"):
        # A name need not be valid in any encoding.
        name = member.name.encode(errors="replace").decode()
        for number, record in enumerate([member.problem] if member.problem else parse_games(member.contents), 1):
            yield name if number == 1 else f"{name}#{number}", record


@cache
def _board(size: int) -> tuple[Go, np.ndarray, np.ndarray]:
    game = Go(size)
    return game, game.symmetries().moves, game.initial()


def _obstacle(game: Go, steps: list[int], taken: int) -> str | None:
    if taken == len(steps):
        return None
    moves = sum(step & KIND_BITS == PLAY for step in steps[:taken])
    if steps[taken] & KIND_BITS != PLAY:
        return f"stones are set up after move {moves}" if moves else "its setup stones make no position"
    if moves == MAX_PLIES:
        return f"it goes on past move {moves}"
    return f"move {moves + 1}, {game.move_name(steps[taken] & MOVE_BITS)}, is illegal"
