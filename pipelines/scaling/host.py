"""The worker's side of a crew: the same in a process of this machine and in a Ray actor."""

import pickle
import traceback
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ...core.errors import MiaiError
from ...core.hardware import keep_freed_memory, keep_to_cores
from ...core.quiet import import_quietly
from ...core.scratch import scratch_folder
from .parcels import UserCode


class Site(NamedTuple):
    """What a worker is built with."""

    # Never used twice in a crew, so that a replacement draws other random numbers than the worker that died.
    serial: int
    module: ModuleType | None
    # An empty folder that lasts as long as the worker.
    spare: Path


class Commission(NamedTuple):
    code: UserCode | None
    # From a Site to the worker. It is pickled, because it may name things in the user's module.
    builder: bytes
    uses_keras: bool


class Host:
    def __init__(self, cores: int) -> None:
        keep_to_cores(cores)
        keep_freed_memory()
        self._resources = ExitStack()
        self._worker: Any = None

    def call(self, method: str, *arguments: Any) -> Any:
        """An error is returned, so that it arrives as it is whatever carries it."""
        try:
            return self._start(*arguments) if self._worker is None else getattr(self._worker, method)(*arguments)
        except MiaiError as error:
            return error
        except Exception:
            return MiaiError(f"A worker failed:\n{traceback.format_exc()}")

    def call_with(self, request: tuple[Any, ...]) -> Any:
        return self.call(*request)

    def close(self) -> None:
        with self._resources:
            if hasattr(self._worker, "close"):
                self._worker.close()

    def _start(self, commission: Commission, serial: int) -> None:
        folder = self._resources.enter_context(scratch_folder())
        module = commission.code.load(folder / "module") if commission.code else None
        if commission.uses_keras:
            import_quietly("keras")
        self._worker = pickle.loads(commission.builder)(Site(serial, module, folder / "spare"))
