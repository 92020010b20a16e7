"""Watches one worker from the client's side, and says how its job ended."""

import contextlib
import enum
import pickle
import re
import signal
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Generic

from xla_golden.errors import UsageError
from xla_golden.workers import activity, memory
from xla_golden.workers.protocol import Finished, Job, Paused, StageEntered, T, TimeoutSet
from xla_golden.workers.reads import Logs

_WATCH_SECONDS = 0.2
_LOG_LINES = 12
#: The signals that no fault of a compiler's raises.
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_LOG_NOISE = re.compile(
    r"absl::InitializeLog|^I\d{4} |^\S+ \S+: I |cuInit|cuda_status|Source Location Trace|^\s*$"
)


class Cause(enum.Enum):
    CRASH = enum.auto()
    #: Another process, or the kernel, ended it.
    KILLED = enum.auto()
    TIMEOUT = enum.auto()
    #: The job raised a Python exception that nothing handled.
    EXCEPTION = enum.auto()


@dataclass(frozen=True)
class Death:
    """Why a job did not finish."""

    cause: Cause
    stage: str
    #: Such as "the worker died of SIGSEGV while compiling".
    message: str
    remedy: str
    #: A traceback, or the end of the worker's log.
    detail: str


@dataclass(frozen=True)
class Outcome(Generic[T]):
    #: All that the job has yielded.
    events: tuple[T, ...]
    #: The last stage that the job entered.
    stage: str = ""
    death: Death | None = None
    #: Whether the job waits to be advanced again.
    paused: bool = False
    #: Known only of a job that finished, in a pool that has the tracer.
    reads: Logs | None = None


@dataclass
class Worker(Generic[T]):
    pid: int
    channel: Connection
    #: To the server, which sends the worker each signal given here, and answers with its exit code.
    signals: Connection
    log: Path
    timeout: float
    memory_limit: float
    _events: list[T] = field(default_factory=list)
    _stage: StageEntered = field(default_factory=lambda: StageEntered("starting"))
    _paused: bool = False
    #: What set the timeout, as a remedy names it.
    _limit: str = "--timeout"

    def advance(self) -> Outcome[T]:
        """Lets the job run to its next pause, or to its end."""
        if self._paused:
            with contextlib.suppress(OSError):  # if it has died meanwhile, reading shows how
                self.signals.send(signal.SIGCONT)
                self.channel.send(None)
        outcome = self._watch()
        self._paused = outcome.paused
        if outcome.paused or outcome.death:
            with contextlib.suppress(OSError):
                self.signals.send(signal.SIGSTOP if outcome.paused else signal.SIGKILL)
        return outcome

    def take(self, job: Job[T]) -> Outcome[T]:
        """Runs a further job in a worker that has finished its last."""
        self._events, self._stage = [], StageEntered("starting")
        with contextlib.suppress(OSError):  # if it has died meanwhile, reading shows how
            self.log.write_bytes(b"")
            self.channel.send(pickle.dumps(job))
        return self.advance()

    def _watch(self) -> Outcome[T]:
        started = time.monotonic()
        while True:
            if self.channel.poll(_WATCH_SECONDS):
                try:
                    event = self.channel.recv()
                except (EOFError, OSError):
                    exit_code = self.signals.recv()
                    cause = Cause.KILLED if -exit_code in _FROM_OUTSIDE else Cause.CRASH
                    return self._death(cause, _how_it_ended(exit_code))
                if isinstance(event, StageEntered):
                    self._stage, started = event, time.monotonic()
                    activity.note_stage(event.name)
                elif isinstance(event, TimeoutSet):
                    self.timeout, self._limit = event.seconds, "the case's timeout="
                elif isinstance(event, Paused):
                    return Outcome(tuple(self._events), self._stage.name, paused=True)
                elif isinstance(event, Finished):
                    return self._finished(event)
                else:
                    self._events.append(event)
            elif time.monotonic() - started > self.timeout + self._stage.extra_seconds:
                remedy = f"If it is only slow, raise {self._limit} from {self.timeout:g}."
                return self._death(Cause.TIMEOUT, "hung", remedy)
            elif memory.resident_bytes(self.pid) > self.memory_limit:
                remedy = f"The setting memory-limit is {self.memory_limit / 1e9:.1f} GB."
                return self._death(Cause.CRASH, "ran out of memory", remedy)

    def _finished(self, event: Finished) -> Outcome[T]:
        if event.usage_error:
            raise UsageError(event.usage_error)
        if event.traceback:
            what = f"raised {event.traceback.splitlines()[-1][:200]}"
            return self._death(Cause.EXCEPTION, what, "Report this to xla-golden.", event.traceback)
        return Outcome(tuple(self._events), self._stage.name, reads=event.reads)

    def _death(self, cause: Cause, what: str, remedy: str = "", detail: str = "") -> Outcome[T]:
        stage = self._stage.name
        message = f"the worker {what} while {stage}"
        death = Death(cause, stage, message, remedy, detail or tail(self.log))
        return Outcome(tuple(self._events), stage, death)


def _how_it_ended(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with status {exit_code}"
    if exit_code == -signal.SIGKILL:
        return "was killed (SIGKILL), perhaps for lack of memory,"
    name = next((each.name for each in signal.Signals if each == -exit_code), -exit_code)
    return f"died of {name}"


def tail(log: Path) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 20_000))
            lines = file.read().decode(errors="replace").splitlines()
    except OSError:
        return ""
    telling = [line[:400] for line in lines if not _LOG_NOISE.search(line)]
    # After a failed CHECK, the cause is above a long native stack trace.
    fatal = next(
        (i for i, line in enumerate(telling) if re.match(r"F\d{4} |\S+ \S+: F ", line)), None
    )
    return "\n".join(telling[-_LOG_LINES:] if fatal is None else telling[fatal:][:_LOG_LINES])
