"""What the client, the server and the workers tell each other."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TypeAlias, TypeVar

from xla_golden.workers.reads import Logs

T = TypeVar("T")
#: A generator function with its arguments bound by `functools.partial`. It is pickled, run in a
#: worker, and all that it yields is sent back at once, so a later death loses none of it.
Job: TypeAlias = Callable[[], Iterable[T]]


@dataclass(frozen=True)
class StageEntered:
    name: str
    extra_seconds: float = 0.0


@dataclass(frozen=True)
class TimeoutSet:
    seconds: float


@dataclass(frozen=True)
class Paused:
    pass


@dataclass(frozen=True)
class Finished:
    """A worker's last message. Without it, the worker died."""

    #: The message of a `UsageError`, which stops the whole command.
    usage_error: str = ""
    #: The traceback of any other exception.
    traceback: str = ""
    #: None if the pool has no tracer.
    reads: Logs | None = None


#: A worker's line to its client. None in any other process.
channel: Connection | None = None
#: Whether this worker's job has already killed another.
is_retry = False


def retried(job: Job[T]) -> Iterable[T]:
    global is_retry
    is_retry = True
    return job()


def is_ctrl_c(error: BaseException) -> bool:
    """Ctrl-C never reaches a worker, so there a KeyboardInterrupt is an error like any other."""
    return isinstance(error, KeyboardInterrupt) and channel is None


def enter_stage(name: str, extra_seconds: float = 0.0) -> None:
    """Names the job's next step for a crash report, and restarts the clock of its timeout.

    `extra_seconds` are added to the timeout. Outside a worker, this does nothing.
    """
    if channel:
        channel.send(StageEntered(name, extra_seconds))


def set_timeout(seconds: float) -> None:
    """Gives this job's stages another timeout than the pool's."""
    if channel:
        channel.send(TimeoutSet(seconds))


def pause() -> None:
    """Waits until the client advances the job. Meanwhile the whole process is stopped."""
    assert channel is not None
    channel.send(Paused())
    channel.recv()
