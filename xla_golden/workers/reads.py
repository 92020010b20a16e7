"""Finds out what a job reads: files, folders and environment variables.

The tracer, reads.c, logs what passes through the C library. This adds what Python hides from it.
"""

import contextlib
import ctypes
import enum
import importlib
import importlib.machinery
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

#: The tracer's source. Whoever starts a pool builds it.
TRACER = Path(__file__).with_suffix(".c")
#: Stands for a variable's name where a job went through all of them.
EVERY_VARIABLE = "="
#: The folders of Python and of the installed packages.
INSTALLED = tuple(
    f"{folder}/"
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
)
#: Variables that the C library reads for itself, past the tracer.
_READ_BY_LIBC = (
    *("LD_PRELOAD", "LD_LIBRARY_PATH", "GLIBC_TUNABLES"),
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ"),
)
#: What Linux puts behind the path of a mapped file that has been removed or replaced.
_GONE = " (deleted)"

_libc = ctypes.CDLL(None)
_TRACING = hasattr(_libc, "xla_golden_log")
#: A worker leaves out those that are in the server's log.
_logged_libraries: set[str] = set()


class Kind(enum.StrEnum):
    """The values are those of the tracer's log."""

    #: A path that was opened, whether or not anything is there.
    CONTENT = "c"
    #: A path that was only asked about.
    PRESENCE = "p"
    LISTING = "l"
    VARIABLE = "e"
    #: The name says what the job did, such as "starts another program".
    UNTRACEABLE = "x"


class Read(NamedTuple):
    kind: Kind
    name: str
    #: What `stamp` gave for the path at that moment.
    stamp: str


@dataclass(frozen=True)
class Logs:
    """What a finished job has read, as the tracer logged it."""

    #: By the imports that came before the fork. All of a pool's jobs share it.
    server: bytes
    worker: bytes
    #: The pool's temporary folder.
    scratch: str


def parse(log: bytes) -> Iterator[Read]:
    """Yields each different read once, in order."""
    for entry in dict.fromkeys(filter(None, os.fsdecode(log).split("\0"))):
        when, _, name = entry[1:].partition("|")
        yield Read(Kind(entry[0]), name, when)


def stamp(status: os.stat_result) -> str:
    """Returns a text that changes with every write to a file. No program can set it back."""
    seconds, nanoseconds = divmod(status.st_ctime_ns, 10**9)
    return f"{status.st_ino} {status.st_size} {seconds}.{nanoseconds:09}"


def start_in_server() -> None:
    """Makes Python's own reads show in the log. Does nothing without the tracer."""
    if not _TRACING:
        return
    # The tracer is last in the list, and is not for the programs that a job starts.
    if theirs := os.environ.pop("LD_PRELOAD").rpartition(":")[0]:
        os.environ["LD_PRELOAD"] = theirs
    _libc.xla_golden_ignore_listings(False)
    _trace_variables()
    _trace_imports()
    for name in _READ_BY_LIBC:
        os.getenv(name)


def take_log() -> bytes | None:
    """Returns what was read so far; None if that is not known."""
    if not _TRACING:
        return None
    # The dynamic linker opens shared libraries past the tracer.
    mapped = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    paths = {line[line.index("/") :] for line in mapped if "/" in line}
    replaced = b""
    for path in {"/etc/ld.so.cache", *paths, *_libraries_as_named()} - _logged_libraries:
        _logged_libraries.add(path)
        with contextlib.suppress(OSError):
            os.close(os.open(name := path.removesuffix(_GONE), os.O_PATH))
            if name != path and Path(name).is_file():  # logged with a stamp that no file has
                replaced += os.fsencode(f"{Kind.CONTENT}replaced|{name}\0")
    size = ctypes.c_size_t()
    _libc.xla_golden_log.restype = ctypes.c_void_p
    address = _libc.xla_golden_log(ctypes.byref(size))
    return replaced + ctypes.string_at(address, size.value) if address else None


def _libraries_as_named() -> list[str]:
    """Lists the paths by which shared libraries were loaded, which may lead through links."""
    names: list[str] = []

    # A `dl_phdr_info` starts with the library's address and its name.
    def add(info: Any) -> int:
        names.append(os.fsdecode(info[1] or b""))
        return 0

    callback = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_char_p))(add)
    ctypes.PyDLL(None).dl_iterate_phdr(callback, None)
    return [name for name in names if "/" in name]


def start_in_worker() -> None:
    """Gives a forked worker a log of its own."""
    if _TRACING:
        _libc.xla_golden_start_log()


def _trace_variables() -> None:
    """`os.environ` is a copy, so reading it would not reach the C library."""
    environ: Any = type(os.environ)
    get, iterate = environ.__getitem__, environ.__iter__

    def traced_get(self: Any, name: Any) -> Any:
        _libc.getenv(self.encodekey(name))
        return get(self, name)

    def traced_iterate(self: Any) -> Any:
        _libc.getenv(EVERY_VARIABLE.encode())
        return iterate(self)

    environ.__getitem__, environ.__iter__ = traced_get, traced_iterate


def _trace_imports() -> None:
    """Outside the installed packages, an import depends only on the names that it looks for.

    Python lists the whole folder, so a new case file or report there would count as a change.
    """
    finder: Any = importlib.machinery.FileFinder
    find_spec = finder.find_spec

    def traced_find_spec(self: Any, name: str, target: Any = None) -> Any:
        if f"{self.path}/".startswith(INSTALLED):
            return find_spec(self, name, target)
        _look_for(name, self.path)
        with _ignoring_listings():
            return find_spec(self, name, target)

    finder.find_spec = traced_find_spec
    # What Python looked for while it started is looked for again.
    importlib.invalidate_caches()
    for folder in (each for each in sys.path if not f"{each}/".startswith(INSTALLED)):
        for name in {"sitecustomize", *(each.partition(".")[0] for each in sys.modules)}:
            _look_for(name, folder)


def _look_for(module: str, folder: str) -> None:
    stem = f"{folder}/{module.rpartition('.')[2]}"
    for suffix in ("/", *importlib.machinery.all_suffixes()):
        os.access(stem + suffix, os.F_OK)


@contextlib.contextmanager
def _ignoring_listings() -> Iterator[None]:
    _libc.xla_golden_ignore_listings(True)
    try:
        yield
    finally:
        _libc.xla_golden_ignore_listings(False)
