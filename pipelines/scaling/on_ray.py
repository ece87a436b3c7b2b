"""Workers as Ray actors."""

import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._private import ray_constants
from ray._private.node import Node

from ...core.errors import MiaiError, UserError
from ...core.hardware import core_count
from .cluster import Cluster, Link
from .host import Host

log = logging.getLogger("miai")

CLOSING_SECONDS = 5
# Where Ray finds a TPU, it asks a metadata address about it.
LOCAL_NODE: dict[str, Any] = {"resources": {"TPU": 0}, "include_dashboard": False}


@contextmanager
def ray_kept_private() -> Iterator[None]:
    """What Ray starts within this listens on loopback, and contacts no other machine.

    With clusters turned off, as they are on macOS, a node takes the loopback address for its own. Otherwise it
    looks for its address with a socket towards a public name server, and listens on every interface.
    """
    settings = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        mock.patch.dict(os.environ, settings),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage statistics off, Ray starts the dashboard's process, which asks the
        # clouds' metadata addresses where it is. No option prevents that.
        mock.patch.object(Node, "start_api_server"),
    ):
        yield


def _init(address: str, **options: Any) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    with ray_kept_private():
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    # Ray puts its own in, which would exit before the Trainer has checkpointed.
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


class RayHost(Host):
    def __init__(self, hidden_folder: str | None) -> None:
        sys.path[:] = [each for each in sys.path if each != hidden_folder]
        super().__init__(cores=1)


class RayLink(Link):
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def call(self, method: str, *arguments: Any) -> "Future[Any]":
        return self._actor.call.remote(method, *arguments).future()

    def close(self, patient: bool) -> None:
        if patient:
            wait([self._actor.close.remote().future()], CLOSING_SECONDS)
        ray.kill(self._actor)


class RayCluster(Cluster):
    """Ray neither restarts an actor nor repeats a call, so that the crew alone knows what was done."""

    deaths = (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError, ray.exceptions.OutOfMemoryError)

    def __init__(self, address: str, size: int | None, most: int) -> None:
        # A connection that the user's own program has made is used, and left open.
        self._ours = not ray.is_initialized()
        if self._ours and address == "local":
            _start_here(min(size or core_count(), most))
        elif self._ours:
            _connect(address)
        resources = ray.cluster_resources()
        cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        self.size = min(size or max(1, cores), most)
        if self.size > cores:
            log.warning("The cluster has %d cores for %d workers. The others wait for more nodes.", cores, self.size)
        gpu_share = math.floor(10_000 / math.ceil(self.size / gpus)) / 10_000 if gpus else 0
        self._actor = ray.remote(num_cpus=1, num_gpus=gpu_share, scheduling_strategy="SPREAD")(RayHost)
        # Ray has workers import from the working folder first, where they could find other files than the learner has.
        self._hidden_folder = None if Path.cwd() in {Path(each).resolve() for each in sys.path} else str(Path.cwd())

    def start(self) -> Link:
        return RayLink(self._actor.remote(self._hidden_folder))

    def share(self, value: Any) -> Any:
        return ray.put(value)

    def close(self) -> None:
        if self._ours:
            ray.shutdown(wait_for_processes=True)


def _start_here(cores: int) -> None:
    try:
        _init("local", num_cpus=cores, **LOCAL_NODE)
    except Exception as error:  # Ray raises that very class.
        raise MiaiError(f"Ray could not start, as happens on an overloaded machine. {error}") from error


def _connect(address: str) -> None:
    try:
        _init(address)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise UserError(
            f"Ray cannot connect to {address}: {error.__cause__ or error} Run miai on one of the cluster's nodes, "
            "with the same versions of Ray and Python."
        ) from error
