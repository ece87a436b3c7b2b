"""Where workers run: the interface, and this machine's processes."""

from abc import ABC, abstractmethod
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from ...core.errors import WorkerDied
from ...core.hardware import core_count
from ...environments.processes import Worker
from .host import Host


class Link(ABC):
    """To one Host, which answers its calls in order."""

    @abstractmethod
    def call(self, method: str, *arguments: Any) -> "Future[Any]": ...

    @abstractmethod
    def close(self, patient: bool) -> None:
        """If `patient`, the worker gets a few seconds to end what it is doing."""


class Cluster(ABC):
    # The number of workers.
    size: int
    # What a call's future raises if the worker, or the machine with its answer, is gone.
    deaths: tuple[type[BaseException], ...]

    @abstractmethod
    def start(self) -> Link: ...

    def share(self, value: Any) -> Any:
        """What to pass to many calls in the place of a large value."""
        return value

    def close(self) -> None:  # noqa: B027
        pass


class ProcessLink(Link):
    def __init__(self, cores: int) -> None:
        self._process, self._caller = Worker(partial(Host, cores), None, ""), ThreadPoolExecutor(1)

    def call(self, method: str, *arguments: Any) -> "Future[Any]":
        return self._caller.submit(self._exchange, (method, *arguments))

    def close(self, patient: bool) -> None:
        if not patient:
            self._process.kill()
        self._caller.shutdown(cancel_futures=True)
        self._process.close()

    def _exchange(self, request: tuple[Any, ...]) -> Any:
        self._process.call("call_with", request)
        return self._process.result()


class Processes(Cluster):
    """They share the machine's cores equally."""

    deaths = (WorkerDied,)

    def __init__(self, size: int) -> None:
        self.size = size

    def start(self) -> Link:
        return ProcessLink(max(1, core_count() // self.size))
