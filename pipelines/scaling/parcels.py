"""Files that travel to workers, which may be on machines that do not have them."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from ...core.errors import UserError
from ...core.user_module import file_within, load_module

MAX_BYTES = 2_000_000_000


@dataclass(frozen=True)
class Parcel:
    root: Path
    # By their paths within it.
    files: dict[Path, bytes]

    @classmethod
    def pack(cls, root: Path, files: Iterable[Path]) -> "Parcel":
        files = [file for file in files if file.is_file()]
        if sum(file.stat().st_size for file in files) > MAX_BYTES:
            raise UserError(f"{root} is too large to send to workers: the limit is {MAX_BYTES / 1e9:g} GB.")
        return cls(root.resolve(), {file.relative_to(root): file.read_bytes() for file in files})

    def unpack(self, spare: Path) -> Path:
        """The files' own folder where this machine has it, as more may lie there; or else a copy in `spare`."""
        if all((self.root / n).is_file() and (self.root / n).read_bytes() == each for n, each in self.files.items()):
            return self.root
        for name, contents in self.files.items():
            (spare / name).parent.mkdir(parents=True, exist_ok=True)
            (spare / name).write_bytes(contents)
        return spare


@dataclass(frozen=True)
class UserCode:
    """The user's module: an installed one's name, or a file with those beside it that it has imported."""

    name: str
    parcel: Parcel | None = None

    @classmethod
    def of(cls, module: ModuleType) -> "UserCode":
        if module.__package__ or module.__file__ is None:
            return cls(module.__name__)
        file = Path(module.__file__)
        files = {file, *filter(None, (file_within(file.parent, name) for name in list(sys.modules)))}
        return cls(file.name, Parcel.pack(file.parent, files))

    def load(self, spare: Path) -> ModuleType:
        return load_module(self.name if self.parcel is None else self.parcel.unpack(spare) / self.name)
