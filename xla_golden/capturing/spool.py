"""The temporary folder in which a capture's command leaves its programs, and a log of events."""

import enum
import functools
import hashlib
import itertools
import os
import pickle
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from xla_golden.capturing.imports import SPOOL
from xla_golden.cases.captures import Capture

REQUEST = "request"
_LOG = "log-"
_order = itertools.count()


@dataclass(frozen=True)
class Request:
    """What the command's processes are told."""

    capture: Capture
    root: Path
    #: The `Seen.stem` of each golden. Such a function is kept however few its ops have become.
    recorded: frozenset[str]
    #: Whether a golden may be made of these programs.
    records: bool
    #: The XLA_FLAGS that the command was started with.
    flags: tuple[str, ...]


class LeftOut(enum.Enum):
    """Why a program is no case."""

    JAX_OWN = "JAX's own functions and eager ops (jax-functions = true keeps them)"
    SMALL = "they have fewer than {min_ops} ops (the setting is min-ops)"
    LONG = "their scans run over {max_ops:,} ops, which is slow to record (the setting is max-ops)"
    EXCLUDED = "they are listed in exclude"
    WITHOUT_XLA = "Keras ran them without XLA (pass jit_compile=True to model.compile)"
    UNUSABLE = "they cannot be captured; write a case for each that matters"


@dataclass(frozen=True)
class Seen:
    """A program was run."""

    #: The place and the function: a case's id, without the capture's name and a variant's number.
    stem: str
    #: Equal for the same program.
    key: str
    left_out: LeftOut | None = None
    #: For an unusable program.
    problem: str = ""
    #: Rises within one process.
    order: int = 0
    thread: tuple[int, int] = field(default_factory=lambda: (os.getpid(), threading.get_ident()))
    #: Whether it has too few ops to become a new case.
    is_small: bool = False
    #: XLA's flags that the command had set for it.
    flags: tuple[str, ...] = ()

    @property
    def file(self) -> str:
        """Names the file with the values of its call."""
        return f"call-{digest(self.stem, self.key)}"


@dataclass(frozen=True)
class Collected:
    """pytest has listed all that there is in a folder, a file or a class."""

    place: str
    names: tuple[str, ...]


@dataclass(frozen=True)
class Ended:
    """A test, or one of its parts or subtests."""

    place: str
    passed: bool


@dataclass(frozen=True)
class Imported:
    """The project's files that a process had imported when it ran a program."""

    files: tuple[str, ...]


Event = Seen | Collected | Ended | Imported


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def next_order() -> int:
    return next(_order)


@functools.cache
def folder() -> Path:
    return Path(os.environ[SPOOL])


@functools.cache
def request() -> Request:
    found: Request = pickle.loads((folder() / REQUEST).read_bytes())
    return found


def log(event: Event) -> None:
    """Writes at once, since a process may end without cleaning up."""
    descriptor = os.open(folder() / f"{_LOG}{os.getpid()}", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    with os.fdopen(descriptor, "wb") as file:
        file.write(pickle.dumps(event))


def write(name: str, content: object) -> None:
    """Another process may write the same file, so it is replaced whole."""
    with tempfile.NamedTemporaryFile(dir=folder(), delete=False) as file:
        pickle.dump(content, file)
    Path(file.name).replace(folder() / name)


def events_in(spool: Path) -> Iterator[Event]:
    for path in sorted(spool.glob(f"{_LOG}*")):
        with path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)
