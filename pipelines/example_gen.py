"""ExampleGen for Go: the user's records, checked and packed into the run."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ..core.archives import files_in
from ..core.errors import UserError
from ..core.files import Stored, checksum, copy_folder, read_arrays, write_arrays
from ..environments.games.game import Game
from ..environments.games.go import Go
from ..environments.games.go_reading import Account, read_records
from ..environments.games.go_records import Records
from .artifacts import Artifact, Manifest
from .runs import Run

log = logging.getLogger("miai")

RECORDS = "records.zst"


class Generated(Stored, kw_only=True):
    # Of the board's size and the files' contents.
    source: str
    account: Account


def check_has_records(game: Game) -> Go:
    if not isinstance(game, Go):
        raise UserError(f"Records are read for Go only, not for {game.name}. Leave out --data.")
    return game


def records_for(game: Go, data: Sequence[Path]) -> tuple[Records, Account]:
    records, account = read_records(data, game.size)
    if not account.games:
        first = "".join(f" {each.game}: {each.reason}." for each in account.skipped_games[:3])
        raise UserError(f"--data holds no game of {game.name} in SGF.{first} `miai inspect` lists what it holds.")
    return records, account


def generate_examples(game: Go, run: Run, data: Sequence[Path]) -> None:
    digest = hashlib.sha256(game.name.encode())
    for file in (file for path in data for file in files_in(path)):
        # `records_for` reports a file that cannot be read.
        with suppress(OSError):
            digest.update(ascii((file.name, checksum(file))).encode())
    artifact, source = Artifact(run.examples, Generated), digest.hexdigest()
    copy_from_sibling(run, artifact, lambda other: other.source == source)
    if not artifact.exists():
        records, account = records_for(game, data)
        write_arrays(run.examples / RECORDS, records.arrays())
        artifact.publish(Generated(source=source, account=account))
    account = artifact.read().account
    if account.skipped or account.shortened_games:
        counts = account.games, account.skipped, account.duplicates, len(account.shortened_games), run.examples
        log.warning("%d games are used. %d are skipped, %d of them as duplicates, and %d cut short: see %s.", *counts)


def read_examples(run: Run) -> Records:
    return Records(**read_arrays(run.examples / RECORDS))


def fingerprint_of(run: Run) -> str:
    return checksum(run.examples / RECORDS)


def copy_from_sibling(run: Run, artifact: Artifact[Manifest], fits: Callable[[Manifest], bool]) -> None:
    """Takes a missing artifact from the same place in a run of the same folder and owner, if one has it."""
    if artifact.folder.exists():
        return
    for sibling in sorted(run.path.resolve().parent.glob("*/")):
        other = Artifact(sibling / artifact.folder.relative_to(run.path), artifact.kind)
        with suppress(UserError, OSError):
            if other.exists() and sibling.stat().st_uid == run.path.stat().st_uid and fits(other.read()):
                copy_folder(other.folder, artifact.folder)
                log.info("%s is taken from %s, which had the same inputs.", artifact.folder.name, sibling)
                return
