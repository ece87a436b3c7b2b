"""Folders of models as TF Serving reads them: NAME/VERSION/."""

import filecmp
import re
from pathlib import Path

from filelock import BaseFileLock, FileLock

from ..core.errors import UserError
from ..core.files import copy_folder, numbered_folders, remove_staging

SHIPPED = Path(__file__).resolve().parents[1] / "saved_models"
LOCAL = Path("saved_models")


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", name):
        raise UserError(f"{name!r} cannot name a model. Use up to 200 letters, digits, '-', '_' and '.'.")
    return name


def served_version(folder: Path) -> Path | None:
    """The highest version of one name."""
    versions = numbered_folders(folder)
    return versions[-1] if versions else None


def served_models(root: Path) -> dict[str, Path]:
    return {folder.name: version for folder in sorted(root.glob("*/")) if (version := served_version(folder))}


def lock(folder: Path) -> BaseFileLock:
    """Held from the comparison with the served version until the push, so that no other run comes between."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".lock")


def add_version(model: Path, folder: Path) -> Path:
    """Copies a SavedModel to the next version, which appears whole or not at all. The caller holds the lock."""
    remove_staging(folder)
    served = served_version(folder)
    target = folder / str(int(served.name) + 1 if served else 1)
    copy_folder(model, target)
    return target


def find_copy(model: Path, folder: Path) -> Path | None:
    """The version that has every byte of this SavedModel, its card included."""
    names = [path.relative_to(model) for path in sorted(model.rglob("*")) if path.is_file()]
    for version in reversed(numbered_folders(folder)):
        if all((version / n).is_file() and filecmp.cmp(model / n, version / n, shallow=False) for n in names):
            return version
    return None
