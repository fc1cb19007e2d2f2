"""How much of the host this process may use: memory and cores, within its control group's limits."""

import math
import os
from collections.abc import Iterator
from functools import cache

CGROUP_ROOT = "/sys/fs/cgroup"
CGROUP_LIST = "/proc/self/cgroup"


def free_host_bytes() -> int:
    """Memory that can be had without swapping. File cache that can be dropped counts as free."""
    free = _entry("/proc/meminfo", "MemAvailable:") * 1024 or _physical_bytes()
    for folder in _groups("memory"):
        for limit_file, usage_file, cache_entry in (
            ("memory.max", "memory.current", "inactive_file"),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ):
            limit, usage = _numbers(f"{folder}/{limit_file}"), _numbers(f"{folder}/{usage_file}")
            if limit and usage:
                free = min(free, limit[0] - usage[0] + _entry(f"{folder}/memory.stat", cache_entry))
    return max(free, 0)


def usable_cores() -> int:
    """The cores that this thread may run on now, and no more than the CPU quota pays for."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _quota() or cores)


@cache
def _quota() -> int | None:
    shares = []
    for folder in _groups("cpu"):
        pair = _numbers(f"{folder}/cpu.max") or (
            _numbers(f"{folder}/cpu.cfs_quota_us") + _numbers(f"{folder}/cpu.cfs_period_us")
        )
        if len(pair) == 2:  # no quota reads "max" or -1, which leaves the period alone
            shares.append(math.ceil(pair[0] / pair[1]))
    return min(shares, default=None)


def _groups(controller: str) -> Iterator[str]:
    """The folders of this process's control group and of its ancestors, in version 2 or 1."""
    for line in _words(CGROUP_LIST):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            parts = path.rstrip("/").split("/")
            for depth in range(len(parts)):
                yield f"{CGROUP_ROOT}/{controllers}{'/'.join(parts[: depth + 1])}"


def _physical_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 1 << 62


def _entry(path: str, name: str) -> int:
    words = _words(path)
    return int(words[words.index(name) + 1]) if name in words else 0


def _numbers(path: str) -> list[int]:
    return [int(word) for word in _words(path) if word.isdigit()]


def _words(path: str) -> list[str]:
    try:
        with open(path) as file:
            return file.read().split()
    except OSError:
        return []
