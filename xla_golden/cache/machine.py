"""What every job depends on, though it reads no file to learn it."""

import contextlib
import os
import re
import sys
from pathlib import Path

from xla_golden.workers import resources

_PACKAGE = Path(__file__).parents[1]
#: The lines of /proc/cpuinfo that say which processor it is, on x86-64 and on Arm.
_IDENTITY = re.compile(
    r"^(?:vendor_id|cpu family|model|stepping|flags|Features|CPU (?!MHz)).*", re.MULTILINE
)
#: The PCI classes of graphics cards, processing accelerators and TPUs.
_ACCELERATORS = ("0x03", "0x12", "0xff")


def processor() -> list[str]:
    """Names the processor, the cores that may be used, and the accelerators."""
    identity = sorted(set(_IDENTITY.findall(resources.processor_description())))
    cards = []
    for device in Path("/sys/bus/pci/devices").glob("*"):
        with contextlib.suppress(OSError):
            if (device / "class").read_text().startswith(_ACCELERATORS):
                cards.append((device / "vendor").read_text() + (device / "device").read_text())
    return [*identity, str(len(resources.allowed_cores())), *sorted(cards)]


def python() -> list[str]:
    return [sys.executable, sys.version]


def own_files() -> list[str]:
    """Lists xla-golden's code."""
    return sorted(
        f"{folder}/{name}"
        for folder, _, names in os.walk(_PACKAGE)
        for name in names
        if name.endswith((".py", ".c", ".cc", ".h"))
    )
