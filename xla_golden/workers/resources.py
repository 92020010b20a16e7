"""The cores and the memory that this process may use, which a container can limit."""

import contextlib
import math
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: About what a worker needs for an ordinary model, and a server for its imports.
_BYTES_PER_PROCESS = 10**9


def workers() -> int:
    """Returns how many workers to run at once: one for each core, as far as the memory allows."""
    return max(1, min(cores(), memory_bytes() // _BYTES_PER_PROCESS - 1))


def cores() -> int:
    """Returns how many cores this process can keep busy."""
    count = len(allowed_cores())
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        for quota, period in _limits("cpu", *files):
            count = min(count, math.ceil(quota / period))
    return count


def memory_bytes() -> int:
    limits = [*_limits("memory", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def allowed_cores() -> list[int]:
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def pin_to(chosen: list[int]) -> None:
    """Keeps this thread, and those that it starts, on these cores. macOS has no way to."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, chosen)


def processor_description() -> str:
    """Returns the text of /proc/cpuinfo, or elsewhere a line in its form."""
    if sys.platform == "linux":
        return Path("/proc/cpuinfo").read_text()
    return f"model name : {platform.processor()}"


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """Yields the numbers in these files, for each control group that sets them."""
    for folder in _groups(controller):
        with contextlib.suppress(OSError, ValueError):  # no limit is "max", or else -1
            numbers = [int(word) for name in files for word in (folder / name).read_text().split()]
            if min(numbers) > 0:
                yield numbers


def _groups(controller: str) -> Iterator[Path]:
    """Yields the folder of this process's control group, and of each group that contains it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2, or version 1
            root, group = _CGROUPS / (controllers and controller), Path(name.lstrip("/"))
            yield from (root / each for each in (group, *group.parents))
