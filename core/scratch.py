"""Temporary folders that do not pile up when their processes are killed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PREFIX, LOCK, FILES = "miai-scratch-", "lock", "files"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder. Making one removes those that this user's killed processes have left."""
    # Windows keeps a file for as long as it is mapped.
    with (
        tempfile.TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True) as name,
        FileLock(Path(name, LOCK), thread_local=False),
    ):
        _remove_abandoned(Path(name))
        # Made under the lock, so that a folder that has it and no holder is abandoned, and not just new.
        Path(name, FILES).mkdir()
        yield Path(name, FILES)


def _remove_abandoned(own: Path) -> None:
    for other in own.parent.glob(PREFIX + "*"):
        # A lock that is held raises a kind of OSError.
        with suppress(OSError):
            if other.lstat().st_uid == own.stat().st_uid and (other / FILES).exists():
                with FileLock(other / LOCK, timeout=0):
                    pass
                shutil.rmtree(other)
