"""The files of one kind in folders and archives, read as a stream. Nothing is unpacked to the disk."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from .errors import UserError

MAX_FILE_BYTES, MAX_TOTAL_BYTES, MAX_NESTING = 256_000_000, 16_000_000_000, 3
DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
SHORT_SUFFIXES = {".tgz": ".tar.gz", ".txz": ".tar.xz", ".tbz2": ".tar.bz2"}
ARCHIVES, FOREIGN_ARCHIVES = (".tar", ".zip"), (".7z", ".rar")
# zipfile reports a password or a method that it lacks as a RuntimeError.
DAMAGE = (OSError, EOFError, RuntimeError, ValueError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


class Member(NamedTuple):
    # With the archives that it lies in, as if they were folders.
    name: str
    contents: bytes = b""
    # Why it could not be read.
    problem: str | None = None


def files_in(path: Path) -> list[Path]:
    return sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]


def _kind(name: str) -> tuple[str, str | None]:
    """A name's suffix under any compression, and that compression's."""
    path = PurePosixPath(name.lower())
    path = PurePosixPath(path.stem + SHORT_SUFFIXES.get(path.suffix, path.suffix))
    return (PurePosixPath(path.stem).suffix, path.suffix) if path.suffix in DECOMPRESSORS else (path.suffix, None)


def may_hold(name: str, suffix: str) -> bool:
    """macOS adds a file of attributes, which begins with "._", for each one that it packs."""
    return _kind(name)[0] in (suffix, *ARCHIVES, *FOREIGN_ARCHIVES) and not PurePosixPath(name).name.startswith("._")


def read_members(paths: Sequence[Path], suffix: str) -> Iterator[Member]:
    """The files with this suffix, and those among `paths` with any. One that is damaged ends nothing else."""
    total = 0

    def charge(size: int) -> None:
        nonlocal total
        total += size
        if total > MAX_TOTAL_BYTES:
            raise UserError(f"The data unpack to more than {MAX_TOTAL_BYTES / 1e9:g} GB. Give a part of them.")

    def whole(file: IO[bytes]) -> bytes:
        # In pieces, because asking for the limit at once would reserve that much.
        with io.BytesIO() as buffer:
            while buffer.tell() <= MAX_FILE_BYTES and (piece := file.read(1 << 16)):
                buffer.write(piece)
            contents = buffer.getvalue()
        charge(len(contents))
        if len(contents) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES / 1e6:g} MB")
        return contents

    def entries(file: IO[bytes], kind: str, on_disk: bool) -> Iterator[tuple[str, Callable[[], Any]]]:
        if kind == ".zip":
            with zipfile.ZipFile(file if on_disk else io.BytesIO(whole(file))) as archive:
                yield from ((each.filename, partial(archive.open, each)) for each in archive.infolist())
            return
        with tarfile.open(fileobj=file, mode="r|") as stream:
            for entry in stream:
                # A stream passes through what it skips.
                charge(tarfile.BLOCKSIZE + entry.size * (not may_hold(entry.name, suffix)))
                if entry.isfile():
                    yield entry.name, partial(stream.extractfile, entry)

    def walk(name: str, opener: Callable[[], Any], depth: int) -> Iterator[Member]:
        kind, compression = _kind(name)
        try:
            if kind in FOREIGN_ARCHIVES:
                raise ValueError(f"{kind} archives are not read; unpack it first")
            if kind in ARCHIVES and depth == MAX_NESTING:
                raise ValueError(f"archives are read only {MAX_NESTING} deep")
            with opener() as packed, DECOMPRESSORS[compression](packed) if compression else packed as file:
                if kind not in ARCHIVES:
                    yield Member(name, whole(file))
                    return
                for inner, open_inner in entries(file, kind, on_disk=not depth and not compression):
                    if may_hold(inner, suffix) and not inner.endswith("/"):
                        yield from walk(f"{name}/{inner}", open_inner, depth + 1)
        except DAMAGE as error:
            yield Member(name, problem=str(error).rstrip(".") or "it is damaged")

    for path in paths:
        for file in files_in(path):
            if file == path or may_hold(file.name, suffix):
                yield from walk(file.as_posix(), partial(file.open, "rb"), 0)
