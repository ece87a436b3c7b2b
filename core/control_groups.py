"""The limits that a container, Slurm or systemd sets on Linux. psutil reports the whole machine."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

MEMBERSHIPS, ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def free_bytes() -> Iterator[int]:
    """Under each limit. Cached files count as free, since the kernel drops them when it must."""
    for controller, limit, used in (("", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss")):
        for group in _groups(controller):
            with suppress(OSError, ValueError, KeyError):
                usage = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                yield max(0, int((group / limit).read_text()) - int(usage[used]))


@cache
def cores() -> list[int]:
    """What each quota of processor time amounts to, rounded up."""
    quotas = []
    for controller, files in (("", ["cpu.max"]), ("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])):
        for group in _groups(controller):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for file in files for word in (group / file).read_text().split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it. Version 2 names no controller, and writes "max" for no limit."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            path = Path(group.lstrip("/"))
            yield from (ROOT / controller / each for each in (path, *path.parents))
