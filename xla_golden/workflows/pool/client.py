"""Starts a server, hands it jobs from any number of threads, and watches their workers."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from xla_golden.errors import UsageError
from xla_golden.values.finding import Finding
from xla_golden.workflows.pool import memory
from xla_golden.workflows.pool.protocol import Finished, Job, Stage

_WATCH_SECONDS = 0.05
_LOG_LINES = 12
_LOG_NOISE = re.compile(
    r"absl::InitializeLog|^I\d{4} |^\S+ \S+: I |cuInit|cuda_status|Source Location Trace|^\s*$"
)
# By its path, since the package may be neither installed nor in the current folder.
_BOOTSTRAP = (
    f"import sys; sys.path.insert(0, {str(Path(__file__).parents[3])!r}); import xla_golden; "
    "del sys.path[0]; from xla_golden.workflows.pool.server import main; main()"
)


@dataclass(frozen=True)
class Outcome:
    events: tuple[Any, ...]
    #: The last stage that the job began.
    stage: str
    #: A `crash` or `timeout`: an error if the job did not finish, a warning if a second try did.
    death: Finding | None = None

    @property
    def died(self) -> bool:
        return self.death is not None and self.death.severity == "error"


class Pool:
    """Use it in a `with`: leaving that ends every process, and removes every temporary file."""

    def __init__(
        self,
        preload: Sequence[str],
        environment: Mapping[str, str],
        timeout: float,
        memory_limit: float | None = None,
    ) -> None:
        self._timeout = timeout
        self._memory_limit = memory_limit * 1e9 if memory_limit else 0.75 * memory.total_bytes()
        self._scratch = Path(tempfile.mkdtemp(prefix="xla-golden-"))
        self._control, theirs = socket.socketpair()
        self._sending = threading.Lock()
        self._closed = False
        command = [sys.executable, "-P", "-u", "-c", _BOOTSTRAP]
        with theirs, (self._scratch / "log").open("wb") as log:
            self._server = subprocess.Popen(
                [*command, str(theirs.fileno()), str(self._scratch), *preload],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **environment, "PYTHONHASHSEED": "0"},
                start_new_session=True,  # Ctrl-C is the client's to handle
            )

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        try:
            self._server.wait(1)
        except subprocess.TimeoutExpired:  # still importing
            self._server.kill()
            self._server.wait()
        self._control.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder in which a job can leave files for its caller."""
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def run(self, job: Job) -> Outcome:
        """Runs a job; if it dies, once more, since the cause may have been the machine's load."""
        first = self.run_once(job)
        if first.death is None:
            return first
        second = self.run_once(job)
        if second.death:
            return second
        message = f"{first.death.message}, but not when tried again in a fresh process"
        return replace(second, death=replace(first.death, severity="warning", message=message))

    def run_once(self, job: Job) -> Outcome:
        (channel, far_channel), (leash, far_leash) = Pipe(), Pipe()
        with channel, leash, self.scratch() as scratch:
            try:
                with far_channel, far_leash, self._sending:
                    socket.send_fds(
                        self._control, [b"j"], [far_channel.fileno(), far_leash.fileno()]
                    )
                pid = leash.recv()
                channel.send((str(scratch), job))
                outcome = self._watch(pid, channel, leash)
            except (EOFError, OSError) as error:
                log = "" if self._closed else _tail(self._scratch / "log")
                raise UsageError(
                    "The process that starts workers has ended. Check that the compiler's "
                    f"packages can be imported.\n{log}"
                ) from error
            if outcome.death and not outcome.death.detail:
                return replace(outcome, death=replace(outcome.death, detail=_tail(scratch / "log")))
            return outcome

    def _watch(self, pid: int, channel: Connection, leash: Connection) -> Outcome:
        events: list[Any] = []
        stage, started = Stage("starting"), time.monotonic()

        def death(kind: str, cause: str, remedy: str = "", detail: str = "") -> Outcome:
            message = f"the worker {cause} while {stage.name}"
            finding = Finding(kind, message, remedy=remedy, detail=detail)
            return Outcome(tuple(events), stage.name, finding)

        while True:
            if channel.poll(_WATCH_SECONDS):
                try:
                    event = channel.recv()
                except (EOFError, OSError):
                    return death("crash", _cause(leash.recv()))
                if isinstance(event, Stage):
                    stage, started = event, time.monotonic()
                elif not isinstance(event, Finished):
                    events.append(event)
                elif event.refusal:
                    raise UsageError(event.refusal)
                elif event.traceback:
                    cause = f"raised {event.traceback.splitlines()[-1][:200]}"
                    return death("crash", cause, "Report this to xla-golden.", event.traceback)
                else:
                    return Outcome(tuple(events), stage.name)
            elif time.monotonic() - started > self._timeout + stage.extra_seconds:
                return death(
                    "timeout",
                    "hung",
                    f"If it is only slow, raise --timeout from {self._timeout:g}.",
                )
            elif memory.resident_bytes(pid) > self._memory_limit:
                limit = f"{self._memory_limit / 1e9:.1f} GB"
                return death("crash", "ran out of memory", f"The setting memory-limit is {limit}.")


def _cause(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with status {exit_code}"
    if exit_code == -signal.SIGKILL:
        return "was killed (SIGKILL), perhaps for lack of memory,"
    name = next((each.name for each in signal.Signals if each == -exit_code), -exit_code)
    return f"died of {name}"


def _tail(log: Path) -> str:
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
