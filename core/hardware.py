"""Facts about this machine, and the process-wide settings that suit it."""

import os
import sys

import numpy as np
import psutil

from . import control_groups

# TensorFlow can use an array in place if it starts at a multiple of this.
ALIGNMENT = 64

_own_cores: int | None = None


def keep_to_cores(count: int) -> None:
    """For a worker, which shares the machine. What its parent chose for TensorFlow does not hold for it."""
    global _own_cores
    _own_cores = count
    os.environ.pop("TF_NUM_INTRAOP_THREADS", None)


def core_count() -> int:
    """The physical cores that this process may use."""
    physical = _own_cores or psutil.cpu_count(logical=False) or os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else physical
    return min(physical, allowed, *control_groups.cores())


def limit_threads(count: int) -> None:
    """Sets TensorFlow's threads, unless the user has. It reads them once, when it first runs."""
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(count))


def available_memory() -> int:
    return min([int(psutil.virtual_memory().available), *control_groups.free_bytes()])


def aligned_bytes(count: int) -> np.ndarray:
    block = np.empty(count + ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % ALIGNMENT :][:count]


def keep_freed_memory() -> None:
    """Stops the allocator from handing each batch's memory back to the system, to fault it in again.

    glibc keeps freed blocks up to the size of the largest that it has seen freed, below 32 MB (mallopt(3)).
    Other allocators are not affected.
    """
    np.empty(31 << 20, np.uint8)


def cpu_has_bfloat16() -> bool:
    """Whether oneDNN is on and multiplies bfloat16 in hardware; emulated, it is slower than float32."""
    # Left to itself, TensorFlow turns oneDNN on for such processors on Linux.
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1" if sys.platform == "linux" else "0") != "1":
        return False
    from llvmlite import binding

    return bool(binding.get_host_cpu_features().get("avx512bf16"))
