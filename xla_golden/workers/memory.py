"""How much memory a worker uses, and how much there is."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

_PAGE = os.sysconf("SC_PAGE_SIZE")
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def resident_bytes(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * _PAGE
    except (OSError, IndexError):
        return 0


def peak_bytes() -> int:
    """The most that this process has held since `restart_peak`, less its libraries' code."""
    sizes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path("/proc/self/status").read_text()))
    return 1024 * (int(sizes.get("VmHWM", sizes["VmRSS"])) - int(sizes.get("RssFile", 0)))


def restart_peak() -> int:
    """Returns what this process holds now, once it has given back what it has freed."""
    with contextlib.suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return peak_bytes()


def total_bytes() -> int:
    total = os.sysconf("SC_PHYS_PAGES") * _PAGE
    for limit in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            total = min(total, int(Path(limit).read_text()))
    return total
