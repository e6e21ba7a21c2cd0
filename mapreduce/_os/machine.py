"""The cores and memory that this process may use, which in a container are not the machine's."""

import math
import os
from contextlib import suppress
from functools import cache

_CGROUPS = "/sys/fs/cgroup"


@cache
def _limits(controller: str, *names: str) -> list[list[int]]:
    """The numbers in the named files, for this process's control group and each one above it."""
    found = []
    with suppress(OSError), open("/proc/self/cgroup") as groups:
        for _, controllers, path in (line.strip().split(":", 2) for line in groups):
            if controllers and controller not in controllers.split(","):
                continue
            steps = path.strip("/").split("/")
            for depth in range(len(steps) + 1):
                directory = os.path.join(_CGROUPS, controllers, *steps[:depth])
                with suppress(OSError, ValueError):  # no such file, or "max"
                    found.append([int(word) for name in names for word in _words(os.path.join(directory, name))])
    return found


def _words(path: str) -> list[str]:
    with open(path) as file:
        return file.read().split()


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits("cpu", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def usable_memory() -> int:
    limits = [*_limits("memory", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *(limit for (limit,) in limits)])
