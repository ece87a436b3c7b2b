"""A container's limits, from files as the two versions of Linux's control groups write them."""

from pathlib import Path

import pytest
from helpers import quick_train

from miai import UserError
from miai.core import control_groups
from miai.core.hardware import available_memory, core_count

UNLIMITED = "9223372036854771712\n"
# The limit is on the job, and the process is in a step of it.
VERSION_2 = {
    "memberships": "0::/job/step\n",
    "job/memory.max": "500000000\n",
    "job/memory.stat": "anon 200000000\nfile 290000000\n",
    "job/cpu.max": "50000 100000\n",
    "job/step/memory.max": "max\n",
    "job/step/memory.stat": "anon 100\nfile 0\n",
    "job/step/cpu.max": "max 100000\n",
}
# Docker mounts the container's own group as the root.
VERSION_1 = {
    "memberships": "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f\n0::/\n",
    "memory/memory.limit_in_bytes": "500000000\n",
    "memory/memory.stat": "cache 290000000\nrss 5\ntotal_rss 200000000\n",
    "cpu/cpu.cfs_quota_us": "100000\n",
    "cpu/cpu.cfs_period_us": "100000\n",
}


@pytest.fixture
def within(monkeypatch, tmp_path):
    def enter(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        monkeypatch.setattr(control_groups, "ROOT", tmp_path)
        monkeypatch.setattr(control_groups, "MEMBERSHIPS", tmp_path / "memberships")
        monkeypatch.setattr(control_groups, "cores", control_groups.cores.__wrapped__)

    return enter


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_containers_limits_hold(within, files):
    within(files)
    assert (available_memory(), core_count()) == (300_000_000, 1)
    with pytest.raises(UserError, match=r"0\.3 GB of memory is free"):
        quick_train(settings={"agent.replay_size": 20_000_000})


@pytest.mark.parametrize(
    "files", [{}, VERSION_1 | {"memory/memory.limit_in_bytes": UNLIMITED, "cpu/cpu.cfs_quota_us": "-1\n"}]
)
def test_without_limits_the_machine_counts(within, files):
    within(files)
    assert 300_000_000 < available_memory() < 2**50 and not control_groups.cores()
