"""How a network is best run on this machine."""

from dataclasses import dataclass
from typing import Annotated

import keras
import msgspec

from ..core.errors import UserError
from ..core.hardware import core_count, cpu_has_bfloat16, keep_freed_memory, limit_threads
from ..core.records import Count, Settings, Task
from ..networks.torsos import NetworkSettings
from .compiled import has_gpu

# Narrower layers finish before a second thread has woken.
WIDTH_WORTH_THREADS = 512


class HardwareSettings(Settings, frozen=True):
    """None lets miai choose."""

    xla: bool | None = None
    bfloat16: bool | None = None
    threads: Count | None = None
    devices: Annotated[int, msgspec.Meta(ge=1, le=64)] = 1

    def of_a_worker(self) -> "HardwareSettings":
        """Threads and devices are the learner's."""
        return HardwareSettings(self.xla, self.bfloat16)


@dataclass(frozen=True)
class Placement:
    backend: str
    device: str
    xla: bool
    bfloat16: bool
    threads: int
    # TensorFlow's names, where several share an update.
    devices: tuple[str, ...] = ()


def place(settings: HardwareSettings, task: Task, network: NetworkSettings, busy_cores: int) -> Placement:
    """Chooses, and sets the process up for the choice. `busy_cores` are taken by environments."""
    heavy = task.family != "flat" or max(network.hidden, default=0) >= WIDTH_WORTH_THREADS
    # Beside the Nature CNN the emulator is mostly idle, and its cores are better lent.
    spared = 0 if network.cnn == "nature" else busy_cores
    return _place(settings, task.family != "flat", max(1, core_count() - spared) if heavy else 1)


def self_play_threads() -> int:
    """More would only queue for Python's lock, and the sooner the faster the network is."""
    return min(core_count(), 8 if has_gpu() else 16)


def place_tower(settings: HardwareSettings, callers: int) -> Placement:
    """For a tower that this many threads call at once. They never wait for each other, as one call's threads do."""
    return _place(settings, True, max(1, core_count() // callers))


def _place(settings: HardwareSettings, convolves: bool, threads: int) -> Placement:
    backend, gpu = keras.backend.backend(), has_gpu()
    # On a CPU, oneDNN's convolutions beat XLA's, and only they gain from bfloat16. XLA wins elsewhere.
    onednn = convolves and backend == "tensorflow" and not gpu
    threads = settings.threads or threads
    if not gpu:
        limit_threads(threads)
    keep_freed_memory()
    return Placement(
        backend=backend,
        device="gpu" if gpu else "cpu",
        xla=not onednn if settings.xla is None else settings.xla,
        bfloat16=onednn and cpu_has_bfloat16() if settings.bfloat16 is None else settings.bfloat16,
        threads=threads,
        devices=_several_devices(settings.devices) if settings.devices > 1 else (),
    )


def _several_devices(most: int) -> tuple[str, ...]:
    if keras.backend.backend() != "tensorflow":
        raise UserError("hardware.devices uses tf.distribute, so it needs KERAS_BACKEND=tensorflow.")
    from .devices import find_devices

    return tuple(found) if len(found := find_devices(most)) > 1 else ()
