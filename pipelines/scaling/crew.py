"""A set of workers that stays whole: one that dies is replaced."""

import itertools
import logging
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cloudpickle

from ...core.errors import MiaiError, UserError
from .cluster import Cluster, Link
from .host import Commission, Site
from .parcels import UserCode

log = logging.getLogger("miai")

# In one place, with no work done between them, deaths are a fault that a new worker will not mend.
MAX_DEATHS = 3
POLL_SECONDS = 0.2


class Reply(NamedTuple):
    worker: int
    # As it was given with the call.
    note: Any
    value: Any
    # The worker died, and none of this call's work will ever arrive.
    lost: bool = False


@dataclass
class Member:
    link: Link
    deaths: int
    starting: "Future[Any] | None"
    calls: "deque[tuple[Any, Future[Any]]]" = field(default_factory=deque)


class Crew:
    """Each call gets exactly one reply, and is never made again unless its caller does so. For one thread at a time."""

    def __init__(self, cluster: Cluster, code: UserCode | None, build: Callable[[Site], Any], uses_keras: bool) -> None:
        try:
            builder = cloudpickle.dumps(build)
        except (TypeError, pickle.PicklingError) as error:
            raise UserError(f"Your function cannot be sent to a worker ({error}). Put it in a --module.") from error
        self.size, self.share = cluster.size, cluster.share
        self._cluster, self._commission = cluster, cluster.share(Commission(code, builder, uses_keras))
        self._serials = itertools.count()
        self._members = [self._hire(deaths=0) for _ in range(self.size)]

    @property
    def started(self) -> int:
        return sum(member.starting is None for member in self._members)

    def free(self, depth: int = 1) -> list[int]:
        """A worker for each further call that fits in queues of this depth, the idle ones first."""
        ready = [(worker, len(member.calls)) for worker, member in enumerate(self._members) if member.starting is None]
        return [worker for place in range(depth) for worker, calls in ready if calls <= place]

    def notes(self) -> list[Any]:
        """Of the calls that have no reply yet."""
        return [note for member in self._members for note, _ in member.calls]

    def submit(self, worker: int, note: Any, method: str, *arguments: Any) -> None:
        member = self._members[worker]
        member.calls.append((note, member.link.call(method, *arguments)))

    def collect(self, seconds: float = POLL_SECONDS) -> list[Reply]:
        """The replies that are in, after a wait for the first. A worker's error is raised here."""
        firsts = [member.starting or member.calls[0][1] for member in self._members if member.starting or member.calls]
        wait(firsts, seconds, FIRST_COMPLETED)
        return [reply for worker in range(self.size) for reply in self._replies(worker)]

    def map(self, method: str, items: Sequence[Any], poll: Callable[[], object] = bool) -> Iterator[tuple[int, Any]]:
        """Each item's index and result as it arrives. A lost call is made again. `poll` may raise, to stop."""
        waiting = deque(range(len(items)))
        while waiting or self.notes():
            poll()
            for worker in self.free()[: len(waiting)]:
                self.submit(worker, waiting[0], method, items[waiting.popleft()])
            for reply in self.collect():
                if reply.lost:
                    waiting.append(reply.note)
                else:
                    yield reply.note, reply.value

    def close(self) -> None:
        with ThreadPoolExecutor(min(self.size, 64)) as pool:
            list(pool.map(lambda member: member.link.close(patient=member.starting is None), self._members))

    def _hire(self, deaths: int) -> Member:
        link = self._cluster.start()
        return Member(link, deaths, link.call("start", self._commission, next(self._serials)))

    def _replies(self, worker: int) -> Iterator[Reply]:
        member = self._members[worker]
        try:
            if member.starting is not None and member.starting.done():
                member.starting = _result(member.starting)
            while member.calls and member.calls[0][1].done():
                value, member.deaths = _result(member.calls[0][1]), 0
                yield Reply(worker, member.calls.popleft()[0], value)
        except self._cluster.deaths as death:
            cause = str(death).strip().partition("\n")[0]
            if member.deaths + 1 == MAX_DEATHS:
                raise MiaiError(f"A worker died {MAX_DEATHS} times before it did any work. {cause}") from death
            log.warning("A worker is lost, and will be replaced. %s", cause)
            member.link.close(patient=False)
            self._members[worker] = self._hire(member.deaths + 1)
            yield from (Reply(worker, note, None, lost=True) for note, _ in member.calls)


def _result(future: "Future[Any]") -> Any:
    if isinstance(value := future.result(), MiaiError):
        raise value
    return value
