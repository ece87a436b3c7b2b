"""The options `--workers` and `--ray-address`."""

import importlib.util
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from ...core.errors import UserError
from ...core.hardware import core_count
from ..user_inputs import whole_number
from .cluster import Cluster, Processes
from .crew import Crew
from .host import Site
from .parcels import UserCode

MAX_ON_ONE_MACHINE, MAX_ON_RAY = 256, 10_000
CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """They belong to a command, and are never stored: opening a run connects to nothing."""

    # None is one for each core.
    count: int | None = None
    ray_address: str | None = None
    code: UserCode | None = None

    @classmethod
    def given(cls, count: int | None, ray_address: str | None, module: ModuleType | None) -> "Workers":
        if count is not None:
            most = MAX_ON_ONE_MACHINE if ray_address in (None, "local") else MAX_ON_RAY
            count = whole_number("workers", count, 1, most)
        if ray_address is not None:
            _check_address(ray_address)
        return cls(count, ray_address, UserCode.of(module) if module else None)

    def or_else(self, count: int | None) -> "Workers":
        return replace(self, count=self.count or count)

    @property
    def options(self) -> str:
        given = {"workers": self.count, "ray-address": self.ray_address}
        return "".join(f" --{name} {value}" for name, value in given.items() if value)

    @property
    def asked_for(self) -> bool:
        return self.count is not None or self.on_ray

    @property
    def on_ray(self) -> bool:
        return self.ray_address is not None

    @property
    def elsewhere(self) -> bool:
        """Whether they leave this machine's cores to the learner."""
        return self.ray_address not in (None, "local")

    @contextmanager
    def cluster(self, most: int = MAX_ON_RAY) -> Iterator[Cluster]:
        """With no more workers than `most`, which is all that there is work for."""
        if self.ray_address is None:
            cluster: Cluster = Processes(min(self.count or core_count(), most))
        else:
            cluster = _open_ray(self.ray_address, self.count, most)
        with closing(cluster):
            yield cluster

    @contextmanager
    def crew(self, build: Callable[[Site], Any], most: int = MAX_ON_RAY, uses_keras: bool = False) -> Iterator[Crew]:
        with self.cluster(most) as cluster, closing(Crew(cluster, self.code, build, uses_keras)) as crew:
            yield crew


def _open_ray(address: str, count: int | None, most: int) -> Cluster:
    from .on_ray import RayCluster

    return RayCluster(address, count, most)


def _check_address(address: str) -> None:
    head = re.fullmatch(r"\[?([\w.:-]+?)\]?:([0-9]{1,5})", str(address))
    if address not in ("local", "auto") and (head is None or int(head[2]) > 65_535):
        raise UserError(f"--ray-address takes local, auto, or the head's HOST:PORT, not {address!r}.")
    if importlib.util.find_spec("ray") is None:
        raise UserError("--ray-address needs Ray. In miai's folder: pip install '.[ray]'")
    if head is not None:
        try:
            # Ray itself would go on trying for minutes.
            socket.create_connection((head[1], int(head[2])), CONNECT_SECONDS).close()
        except (OSError, UnicodeError) as error:
            raise UserError(
                f"No Ray cluster answers at {address} ({error}). --ray-address local starts one."
            ) from error
