"""Builds the library that logs what a job reads."""

import os
import platform
import shlex
import subprocess
import sys
from pathlib import Path

from xla_golden.cache import files
from xla_golden.workers import temporary
from xla_golden.workers.reads import TRACER

#: Why there is no tracer, and the remedy.
MISSING = (
    "seeing what a case reads needs a C compiler once. Install gcc, or point CC at one"
    if sys.platform == "linux"
    else "only Linux shows what a case reads. Run every case, or use a Linux container"
)


def built() -> bytes | None:
    """Returns the shared library's content; None if it cannot be built here."""
    if sys.platform != "linux":
        return None
    system = " ".join([os.uname().machine, *platform.libc_ver()])
    name = f"tracer-{files.digest(system.encode() + TRACER.read_bytes())}"
    if library := files.read(name):
        return library
    compiler = shlex.split(os.environ.get("CC") or "cc")
    try:
        with temporary.folder() as folder:
            output = Path(folder, "tracer.so")
            options = ["-O2", "-shared", "-fPIC", "-w", "-U_FORTIFY_SOURCE", "-o", str(output)]
            subprocess.run([*compiler, *options, TRACER, "-ldl"], capture_output=True, check=True)
            library = output.read_bytes()
    except (OSError, subprocess.CalledProcessError):
        return None
    files.write(name, library)
    return library
