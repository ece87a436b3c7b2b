"""The run folder: its record, its lock, and where everything in it lives."""

import platform
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..core.errors import MiaiError, UserError
from ..core.files import STAGING_PREFIX, Stored, numbered_folders, read_record, remove, remove_staging, write_record
from ..core.records import Task
from ..core.schedules import Budget
from ..serving.cards import EnvironmentRecord
from .artifacts import Artifacts

LOCK = ".lock"
PACKAGES = ("miai", "tensorflow", "keras", "jax", "gymnasium", "ale-py", "numpy", "numba")


class RunRecord(Stored, kw_only=True):
    name: str
    algorithm: str
    environment: EnvironmentRecord
    task: Task
    preset: str
    seed: int
    budget: Budget
    config: dict[str, Any]
    command: str
    versions: dict[str, str]
    # None is ./saved_models, wherever the command runs, so that a run can move between machines.
    push_to: str | None
    module: str | None
    user_network: bool
    # The names of the files that it learns from.
    data: list[str] = []


def installed_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def folder_lock(folder: Path) -> AbstractContextManager[Any]:
    """Makes the folder, and takes its lock, which the system frees however this process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another process is using {folder}. Wait for it, or stop it.") from None


def as_name(*words: str) -> str:
    """For a folder, or a served model."""
    return re.sub(r"[^a-z0-9._]+", "-", "-".join(words).lower())


class Run:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self.tensorboard = path / "tensorboard"
        self.initial_weights = path / "initial_weights.zst"
        self.examples = path / "example_gen"
        self._record, self._lock = path / "run.json", path / LOCK

    def exists(self) -> bool:
        return self._record.is_file()

    def read(self) -> RunRecord:
        if not self.exists() and self._lock.exists():
            raise UserError(f"{self.path} has no record yet. If its `miai train` was stopped, repeat that.")
        if not self.exists():
            raise UserError(f"{self.path} is not a run: it has no {self._record.name}.")
        return read_record(self._record, RunRecord)

    def write(self, record: RunRecord) -> None:
        write_record(self._record, record)

    def check_free(self) -> None:
        if self.exists():
            raise UserError(f"{self.path} already holds a run. Go on with `miai resume`, or choose another --out.")
        # A start that was killed before it wrote the record leaves only these.
        ours: tuple[str, ...] = (self._lock.name, self.initial_weights.name, STAGING_PREFIX)
        ours += (self.examples.name,) if self._lock.exists() else ()
        if self.path.is_file() or any(not entry.name.startswith(ours) for entry in self.path.glob("*")):
            raise UserError(f"{self.path} is not an empty folder. Choose another --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        with folder_lock(self.path):
            remove_staging(self.path)
            yield

    @contextmanager
    def beginning(self) -> Iterator[None]:
        """Holds the lock of a new run. If that fails before it has a record, no folder is left for it."""
        made = not self.path.exists()
        try:
            with self.locked():
                self.check_free()
                self.initial_weights.unlink(missing_ok=True)
                remove(self.examples)
                try:
                    yield
                finally:
                    if made and not self.exists():
                        with suppress(OSError):
                            remove(self.path)
        except OSError as error:
            if self.exists():
                raise
            raise MiaiError(f"{error}. The run has not begun. Once that is mended, repeat the command.") from error

    def stage_runs(self) -> dict[str, "Run"]:
        """AlphaGo's, by name. A larger budget makes the later ones anew, so the newest folder of a name counts."""
        folders = sorted(self.path.glob("stages/[!.]*-*"), key=lambda folder: folder.stat().st_mtime_ns)
        return {folder.name.partition("-")[0]: Run(folder) for folder in folders}

    def artifacts_at(self, steps: int) -> Artifacts:
        return Artifacts(self.path / "artifacts" / str(steps))

    def finished_stages(self) -> list[Artifacts]:
        """One for each time that the Trainer finished, the latest first."""
        stages = [Artifacts(folder) for folder in reversed(numbered_folders(self.path / "artifacts"))]
        return [stage for stage in stages if stage.trainer.exists()]
