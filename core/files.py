"""Files and folders that appear whole or not at all, and the two formats that miai stores."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
import zstandard

from .errors import DamagedFile, UserError
from .records import Arrays

FORMAT_VERSION = 1
STAGING_PREFIX = ".staging-"

Record = TypeVar("Record", bound="Stored")


class Stored(msgspec.Struct, kw_only=True):
    """A record that is kept as a JSON file."""

    format: int = FORMAT_VERSION


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a free path to write a file or folder at, which becomes `target` once it is on the disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = target.with_name(STAGING_PREFIX + uuid.uuid4().hex)
    try:
        yield staging
        for path in (staging, *staging.rglob("*")):
            if path.is_file():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
        staging.replace(target)
    except OSError as error:
        # A failed write names no file, or one that is about to go.
        if error.errno and (error.filename is None or STAGING_PREFIX in f"{error.filename}{error.filename2}"):
            raise OSError(error.errno, error.strerror, str(target)) from error
        raise
    finally:
        remove(staging)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def copy_folder(source: Path, target: Path) -> None:
    """Stops at the first failure, where `shutil.copytree` would go on and report a list of them."""
    with staged(target) as staging:
        staging.mkdir()
        for path in sorted(source.rglob("*")):
            copy = staging / path.relative_to(source)
            copy.mkdir() if path.is_dir() else shutil.copyfile(path, copy)


def remove_staging(folder: Path) -> None:
    """Clears what a killed writer left. The caller holds the folder's lock."""
    for path in list(folder.rglob(STAGING_PREFIX + "*")):
        remove(path)


def numbered_folders(parent: Path) -> list[Path]:
    """The subfolders that are named by an integer, lowest first."""
    folders = [path for path in parent.glob("*") if path.name.isdecimal() and path.is_dir()]
    return sorted(folders, key=lambda path: int(path.name))


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_text_file(path: Path, kind: str, max_bytes: int) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise UserError(f"{path} is over {max_bytes:,} bytes, too large for a {kind}.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"The {kind} {path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def write_file(path: Path, contents: bytes) -> None:
    with staged(path) as staging:
        staging.write_bytes(contents)


def write_record(path: Path, record: Stored) -> None:
    write_file(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def read_record(path: Path, kind: type[Record]) -> Record:
    try:
        text = path.read_text(encoding="utf-8-sig")
        version = msgspec.json.decode(text, type=Stored).format
        if version > FORMAT_VERSION:
            raise UserError(f"{path} has format {version}, from a later miai. Upgrade miai to open it.")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedFile(f"{path} is damaged: {error}.") from error


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes one Zstandard stream of .npy records: the names, then each array."""
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    with staged(path) as staging, staging.open("wb") as file, compressor.stream_writer(file) as stream:
        for array in (np.array(list(arrays), dtype=str), *arrays.values()):
            np.lib.format.write_array(stream, np.asarray(array), allow_pickle=False)


def read_arrays(path: Path) -> Arrays:
    with zstandard.open(path, "rb") as stream:
        try:
            try:
                names = np.lib.format.read_array(stream, allow_pickle=False)
                arrays = {str(name): np.lib.format.read_array(stream, allow_pickle=False) for name in names}
            finally:
                # The checksum is at the end, and is what tells a damaged header from a lack of memory.
                surplus = sum(map(len, iter(partial(stream.read, 1 << 20), b"")))
            if surplus:
                raise ValueError("it holds more than its arrays")
        except (OSError, MemoryError):
            raise
        except Exception as error:  # NumPy's header parser raises many kinds.
            raise DamagedFile(f"{path} is damaged: {error}.") from error
    return arrays
