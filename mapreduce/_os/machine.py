"""Find the cores and memory that this process may use, which in a container or a Slurm job are not the machine's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from . import user_code

_CGROUPS = "/sys/fs/cgroup"
_MEMBERSHIP = "/proc/self/cgroup"
_MEMORY_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


@cache
def _cgroup_limits(controller: str, *names: str) -> list[list[int]]:
    """Read the numbers in the named files, for this process's control group and each one above it."""
    limits = []
    with suppress(OSError), user_code.suspended():
        for directory in _cgroup_directories(controller):
            with suppress(OSError, ValueError):  # no such file, or "max"
                limits.append([int(word) for name in names for word in _words(os.path.join(directory, name))])
    return limits


def _cgroup_directories(controller: str) -> Iterator[str]:
    """Yield the directories of this process's control group for a controller, and of each group above it."""
    with open(_MEMBERSHIP) as membership:
        groups = [line.strip().split(":", 2) for line in membership]
    for _, controllers, path in groups:
        if not controllers:  # cgroup v2
            mounts = [""]
        elif controller in controllers.split(","):  # v1, where "cpuacct,cpu" may be mounted as "cpu,cpuacct"
            mounts = [name for name in os.listdir(_CGROUPS) if controller in name.split(",")]
        else:
            continue
        steps = path.strip("/").split("/")
        for mount in mounts:
            for depth in range(len(steps) + 1):
                yield os.path.join(_CGROUPS, mount, *steps[:depth])


def _words(path: str) -> list[str]:
    with open(path) as file:
        return file.read().split()


def _number_in(variable: str) -> int:
    """Return an environment variable's number, or 0 if it has none. To Slurm, 0 also means no limit."""
    with user_code.suspended():  # a task's result does not depend on it, even where the user's code leads here
        text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def _slurm_cores() -> int:
    return _number_in("SLURM_CPUS_PER_TASK") or _number_in("SLURM_CPUS_ON_NODE")


def _slurm_memory() -> int:
    megabytes = _number_in("SLURM_MEM_PER_NODE") or _number_in("SLURM_MEM_PER_CPU") * _slurm_cores()
    return megabytes << 20


def usable_cores() -> int:
    """Return the lowest of the limits on cores. As in Python, PYTHON_CPU_COUNT replaces the system's own count."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [_number_in("PYTHON_CPU_COUNT") or visible, _slurm_cores()]
    quotas = _cgroup_limits("cpu", "cpu.max") + _cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    limits += [math.ceil(quota / period) for quota, period in quotas]
    return min(limit for limit in limits if limit > 0)


def usable_memory() -> int:
    """Return the lowest of the limits on memory, in bytes."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), _slurm_memory()]
    for name in _MEMORY_LIMIT_FILES:
        limits += [limit for (limit,) in _cgroup_limits("memory", name)]
    return min(limit for limit in limits if limit > 0)
