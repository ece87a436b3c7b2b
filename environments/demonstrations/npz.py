"""Demonstrations in NumPy's .npz, which is what `miai record` writes."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import UserError
from ...core.hardware import available_memory
from ...core.records import ACTION, OBSERVATION, TERMINATED, Arrays
from .rows import DONE, TRUNCATED, Rows

VERSION = 1
FORMAT, ENVIRONMENT = "format", "environment"
# What other libraries call the same arrays.
SYNONYMS = {
    OBSERVATION: ("observations", "obs"),
    ACTION: ("actions", "acts"),
    TERMINATED: ("terminations", "terminals"),
    TRUNCATED: ("truncations", "timeouts"),
    DONE: ("dones",),
}
NAMES = {other: name for name, others in SYNONYMS.items() for other in others}


def write_npz(path: Path, steps: Arrays, environment: str) -> None:
    arrays: dict[str, Any] = steps | {FORMAT: np.array(VERSION), ENVIRONMENT: np.array(environment)}
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def read_npz(path: Path, wanted: str) -> Rows:
    """Arrays whose names do not match the pattern `wanted` are not opened, so they may be anything."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {NAMES.get(name := Path(member.filename).stem, name): member for member in archive.infolist()}
            used = {
                name: member
                for name, member in members.items()
                if re.fullmatch(f"{wanted}|{FORMAT}|{ENVIRONMENT}", name)
            }
            if (size := sum(member.file_size for member in used.values())) > available_memory() / 3:
                raise UserError(f"{path} unpacks to {size / 1e9:.1f} GB, over a third of the free memory.")
            arrays = {name: np.lib.format.read_array(archive.open(member)) for name, member in used.items()}
        if (version := int(arrays.pop(FORMAT, VERSION))) > VERSION:
            raise UserError(f"{path} has format {version}, from a later miai. Upgrade miai to open it.")
    except UserError:
        raise
    except Exception as error:  # On a damaged file, zipfile and NumPy's header parser raise a dozen kinds.
        raise UserError(f"{path} is no .npz of plain arrays: {error}.") from error
    environment = str(arrays.pop(ENVIRONMENT, ""))
    # So that a message can list all that the file has.
    unread = dict.fromkeys(members.keys() - used.keys(), np.zeros(0))
    return Rows(str(path), arrays | unread, "row {} (counted from 0)".format, environment)
