"""How much memory a worker uses."""

import contextlib
import ctypes
import re
import resource
import sys
from pathlib import Path

import psutil


def resident_bytes(pid: int) -> int:
    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.Error:
        return 0


def peak_bytes() -> int:
    """The most that this process has held since `restart_peak`, less its libraries' code.

    macOS gives only the peak since the process started, with that code.
    """
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    sizes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path("/proc/self/status").read_text()))
    return 1024 * (int(sizes.get("VmHWM", sizes["VmRSS"])) - int(sizes.get("RssFile", 0)))


def restart_peak() -> int:
    """Returns what this process holds now, once it has given back what it has freed."""
    with contextlib.suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return peak_bytes()
